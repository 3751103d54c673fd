"""Errors whose message is one line for the user: the cause, then the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches

OUT_OF_MEMORY = (
    "the machine ran out of memory. Finished work is kept: free some, or lower --batch-size, "
    "--size or --limit, and run the command again."
)


class HeatproofError(Exception):
    """heatproof could not do what was asked; the message says why."""


class UsageError(HeatproofError, ValueError):
    """An argument is wrong, so trying again unchanged cannot help."""


class ImageError(HeatproofError):
    """One image cannot be used. A run lists it and goes on."""


class MethodError(HeatproofError):
    """One method cannot serve this model. A run lists it and goes on with the others."""


def nearest(name: str, known: Iterable[str], count: int = 3) -> str:
    """The known names most like `name`, ready for a message."""
    return ", ".join(get_close_matches(name, list(known), n=count, cutoff=0))


def some(names: Iterable[object], count: int = 5) -> str:
    """The first few names and how many are left, ready for a message."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - count:,} more" if len(listed) > count else ""
    return ", ".join(listed[:count]) + rest


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote."""
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__


def is_out_of_memory(error: BaseException) -> bool:
    # Only CUDA's allocator has an error type of its own, which torch defines.
    signs = ("out of memory", "can't allocate memory", "not enough memory", "ALLOC_FAILED")
    if isinstance(error, RuntimeError):
        return type(error).__name__ == "OutOfMemoryError" or any(s in str(error) for s in signs)
    return isinstance(error, MemoryError)
