"""Keep the process small. glibc holds on to what was freed, which adds up on a very large store."""

import ctypes
import sys
from contextlib import suppress

# From malloc.h.
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8

_LARGE_BLOCK = 500_000  # bytes


def keep_heap_small() -> None:
    """Threads share one heap, and a large block goes back to the system when it is freed."""
    _call_glibc("mallopt", _M_ARENA_MAX, 1)
    _call_glibc("mallopt", _M_MMAP_THRESHOLD, _LARGE_BLOCK)


def return_free_memory() -> None:
    _call_glibc("malloc_trim", 0)


def _call_glibc(function: str, *arguments: int) -> None:
    if sys.platform == "linux":
        with suppress(AttributeError):  # another C library
            getattr(ctypes.CDLL(None), function)(*arguments)
