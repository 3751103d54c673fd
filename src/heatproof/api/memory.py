"""Running out of memory, said in words."""

from collections.abc import Iterator
from contextlib import contextmanager

from heatproof.errors import OUT_OF_MEMORY, HeatproofError, is_out_of_memory


@contextmanager
def memory_named() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise HeatproofError(OUT_OF_MEMORY) from error
