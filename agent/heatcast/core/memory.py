"""Tunes the memory management of a process that holds a whole fleet."""

import ctypes
import gc
import platform

_OBJECTS_BETWEEN_COLLECTIONS = 200_000  # more than a large fleet's overview keeps at once
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h
_LARGEST_REUSED_BYTES = 2**25  # the most that glibc's manual allows


def collect_garbage_rarely() -> None:
    """Spare the garbage collector from searching a fleet's objects again and again."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def share_one_heap() -> None:
    """Let each thread use the memory that another has freed, which glibc would keep apart."""
    _set_malloc_option(_M_ARENA_MAX, 1)


def reuse_freed_memory() -> None:
    """Keep the memory of large arrays for the next ones, since fresh pages are slow to get."""
    _set_malloc_option(_M_MMAP_THRESHOLD, _LARGEST_REUSED_BYTES)
    _set_malloc_option(_M_TRIM_THRESHOLD, 4 * _LARGEST_REUSED_BYTES)


def _set_malloc_option(option: int, value: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(option, value)
