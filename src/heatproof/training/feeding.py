"""Framed images in batches: kept in memory up to a bound, and read ahead of the model."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import psutil
import torch
from torch import Tensor
from torch.nn import functional

from heatproof.data.frames import KeptFrames
from heatproof.spatial import crop

READERS = min(8, os.cpu_count() or 1)
_MOST_CACHED_BYTES = 4 * 2**30


class Frames(KeptFrames):
    """Images by id. Those that were not kept are read again."""

    def __init__(self, read: Callable[[str], Tensor], room: int | None = None) -> None:
        spare = min(_MOST_CACHED_BYTES, psutil.virtual_memory().available // 4)
        super().__init__(spare if room is None else room)
        self._read = read

    def __getitem__(self, name: str) -> Tensor:
        framed = self.get(name)
        return self._read(name) if framed is None else framed

    def batches(self, batches: Sequence[Sequence[str]]) -> Iterator[Tensor]:
        """Each batch as (N, C, *grid). Files of the next are read while this one is in use."""
        with ThreadPoolExecutor(READERS) as pool:

            def start(position: int) -> dict[str, Future[Tensor]]:
                names = batches[position] if position < len(batches) else ()
                return {n: pool.submit(self._read, n) for n in names if n not in self}

            coming = start(0)
            for position, names in enumerate(batches):
                files, coming = coming, start(position + 1)
                yield torch.stack([files[n].result() if n in files else self[n] for n in names])


def shifted(batch: Tensor, share: float, generator: torch.Generator) -> Tensor:
    """Each image moved by whole pixels, up to `share` of its side, with its edge repeated.

    Nothing is mirrored or resampled: left and right, and fine texture, may be what is to be learnt.
    """
    reach = [round(side * share) for side in batch.shape[2:]]
    padded = functional.pad(batch, [most for most in reach[::-1] for _ in range(2)], "replicate")
    starts = [torch.randint(2 * most + 1, (len(batch),), generator=generator) for most in reach]
    moves = zip(padded, torch.stack(starts, 1).tolist(), strict=True)
    return torch.stack([crop(image, start, tuple(batch.shape[2:])) for image, start in moves])
