"""Tuning of the whole process. Only a command line may do this; importing the library must not."""

import contextlib
import ctypes
import os
import platform
import sys
from collections.abc import Iterator

from fundus_jax.errors import InputError

# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8


@contextlib.contextmanager
def command_line() -> Iterator[None]:
    """Sets the process up, and turns what a user can fix into one message and a non-zero exit."""
    os.umask(0o077)  # run folders hold patient data
    _keep_heap()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        yield
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        print("\nStopped. The same command resumes.", file=sys.stderr)
        sys.exit(130)


def _keep_heap() -> None:
    """By default glibc maps each step's scratch memory afresh, at a page fault for every 4 kB."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, -1)
        mallopt(M_ARENA_MAX, 1)
