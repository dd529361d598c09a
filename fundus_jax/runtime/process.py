"""Tuning of the whole process. Only a command line may do this; importing the library must not."""

import atexit
import contextlib
import ctypes
import gc
import logging
import os
import platform
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

from absl import logging as absl_logging

from fundus_jax.errors import Stopped, explained
from fundus_jax.runtime.cache import cache_folder

# By default glibc maps each step's scratch memory afresh, at a page fault for every 4 kB. Blocks
# under 2 GB now stay on the heap. Larger ones would fragment it, so they are mapped in huge pages.
ALLOCATOR = {"mmap_threshold": 2 * 10**9, "trim_threshold": 10**12, "arena_max": 1, "hugetlb": 1}
# On a CPU, handing the step to another thread costs time and gains none. Nor does sharing out one
# photograph's work, when each core has a photograph of its own.
THREADS = {"JAX_CPU_ENABLE_ASYNC_DISPATCH": "0", "OPENCV_FOR_THREADS_NUM": "1"}
CACHE_BYTES = 2 * 10**9


@contextlib.contextmanager
def command_line() -> Iterator[None]:
    """Sets the process up, and turns what a user can fix into one message and a non-zero exit."""
    _restart_with_allocator()
    os.umask(0o077)  # run folders hold patient data
    for name, value in THREADS.items():
        os.environ.setdefault(name, value)
    if "cpu" not in (platforms := os.environ.get("JAX_PLATFORMS") or "cpu").split(","):
        os.environ["JAX_PLATFORMS"] = f"{platforms},cpu"  # for the locator and the statistics
    _keep_compiled_programs()
    # Searching the libraries' objects for cycles would take a fifth of a short command's time.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, _stop)
    # After one of Orbax's writes fails, each of the others would print a traceback as it ends.
    sys.unraisablehook = _unless_abandoned
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)
    absl_logging.set_verbosity("fatal")  # TFDS and Orbax log every step, and each error twice
    try:
        yield
    except KeyboardInterrupt as stop:
        print("\nStopped. The same command resumes.", file=sys.stderr)
        sys.exit(128 + Stopped.signal_of(stop))
    except Exception as error:
        if message := explained(error):
            sys.exit(f"Error: {message}")
        raise


def _unless_abandoned(unraisable: "sys.UnraisableHookArgs") -> None:
    if str(unraisable.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(unraisable)


def _stop(number: int, _: object) -> None:
    raise Stopped(number)


def release_memory() -> None:
    """Returns the heap's free pages, so that its holes do not add up over a study's models."""
    if os.environ.get("GLIBC_TUNABLES") == tunables():
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)


def tunables() -> str:
    return ":".join(f"glibc.malloc.{name}={value}" for name, value in ALLOCATOR.items())


def _restart_with_allocator() -> None:
    """glibc reads its settings only as a process starts. The user's own settings stay."""
    arguments = sys.argv[1:]
    # Not so under a notebook's %run, where a restart would end the kernel.
    owns_process = bool(arguments) and sys.orig_argv[-len(arguments) :] == arguments
    if owns_process and platform.libc_ver()[0] == "glibc" and "GLIBC_TUNABLES" not in os.environ:
        environment = os.environ | {"GLIBC_TUNABLES": tunables()}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)


def _keep_compiled_programs() -> None:
    """JAX reads these as it is imported. The programs hold shapes, and no data."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    with contextlib.suppress(OSError):  # with a read-only home, each run compiles
        (folder := cache_folder() / "programs").mkdir(parents=True, exist_ok=True)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(CACHE_BYTES))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
        _drop_half_written(folder)


def _drop_half_written(programs: Path) -> None:
    """JAX writes a program, then its time of use. Killed in between, it could store no other."""
    for program in programs.glob("*-cache"):
        if not (used := Path(f"{str(program).removesuffix('-cache')}-atime")).exists():
            import filelock

            with filelock.FileLock(programs / ".lockfile", timeout=10):  # JAX's own
                if not used.exists():
                    program.unlink(missing_ok=True)
