"""Tunes the memory management of a process that holds a whole fleet."""

import ctypes
import gc
import platform

_OBJECTS_BETWEEN_COLLECTIONS = 200_000  # more than a large fleet's overview keeps at once
_M_ARENA_MAX = -8  # from glibc's malloc.h


def collect_garbage_rarely() -> None:
    """Spare the garbage collector from searching a fleet's objects again and again."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def share_one_heap() -> None:
    """Let each thread use the memory that another has freed, which glibc would keep apart."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
