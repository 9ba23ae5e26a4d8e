"""When glibc's allocator hands freed memory back to the system. Other allocators are left alone."""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """It would hand back each layer's output, and faulting that in again slows a network."""
    trim_threshold, mmap_threshold = -1, -3
    if _GLIBC:
        for option, megabytes in ((trim_threshold, 96), (mmap_threshold, 32)):
            _GLIBC.mallopt(option, megabytes * 2**20)


def release_freed_memory() -> None:
    """It never hands back the holes in its heap unasked, so a worker would grow from block to block."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
