"""Settings of the whole process, which the command may choose and a library may not.

They are made before torch is imported, and workers inherit those in the environment.
"""

import atexit
import ctypes
import gc
import os
import platform

# By name: mallopt's number for it, and its value.
_ALLOCATOR = {
    "MALLOC_TRIM_THRESHOLD_": (-1, 2**29),
    "MALLOC_MMAP_THRESHOLD_": (-3, 2**25),  # the most that glibc allows
    "MALLOC_ARENA_MAX": (-8, 1),  # or each reading thread would keep a heap of its own
}


def yield_to_other_work() -> None:
    """OpenMP's idle threads spin for milliseconds, which starves a second run on the same cores."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")
        os.environ.setdefault("KMP_BLOCKTIME", "1")


def keep_freed_memory() -> None:
    """glibc hands each batch's memory back to the system, and the next batch faults it in anew."""
    if platform.libc_ver()[0] == "glibc" and not _ALLOCATOR.keys() & os.environ.keys():
        for name, (number, value) in _ALLOCATOR.items():
            ctypes.CDLL(None).mallopt(number, value)
            os.environ[name] = str(value)


def collect_less() -> None:
    """A full collection walks all that the imports left: many times at the start, and at exit."""
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    atexit.register(gc.freeze)
