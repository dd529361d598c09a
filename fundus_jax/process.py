"""Tuning of the whole process. Only a command line may do this; importing the library must not."""

import contextlib
import ctypes
import os
import platform
import sys
from collections.abc import Iterator

from fundus_jax.errors import InputError

LARGEST_KEPT_SCRATCH = 2e9
# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8


@contextlib.contextmanager
def command_line() -> Iterator[None]:
    """Sets the process up, and turns what a user can fix into one message and a non-zero exit."""
    os.umask(0o077)  # run folders hold patient data
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        yield
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        print("\nStopped. The same command resumes.", file=sys.stderr)
        sys.exit(130)


def keep_heap(scratch_bytes: float = 0) -> None:
    """By default glibc maps each step's scratch memory afresh, at a page fault for every 4 kB.

    A kept heap fragments and comes to hold the scratch several times, so a large one stays mapped.
    """
    if platform.libc_ver()[0] == "glibc" and scratch_bytes < LARGEST_KEPT_SCRATCH:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, -1)
        mallopt(M_ARENA_MAX, 1)
