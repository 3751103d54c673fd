"""A finished run's doubted images, each with its picture and its nearest neighbours."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from heatproof.report.source import Source
from heatproof.store.albums import DOUBTED_SCANS


class Neighbour(NamedTuple):
    id: str
    label: str
    scan: np.ndarray


def with_neighbours(
    source: Source, ids: Iterable[str]
) -> Iterator[tuple[str, np.ndarray, list[Neighbour]]]:
    """Those of `ids` whose pictures the run kept, the most doubted first. Scans are JPEG bytes."""
    if not source.has("doubted_neighbours"):
        return
    pairs = source.table("doubted_neighbours")
    pairs = pairs[pairs["id"].isin(list(ids))]
    scans = source.album(DOUBTED_SCANS).of({*pairs["id"], *pairs["neighbour"]})
    for name, rows in pairs.groupby("id", sort=False):
        near = zip(rows["neighbour"], rows["label"], strict=True)
        neighbours = [Neighbour(other, label, scans[other]["image"]) for other, label in near]
        yield str(name), scans[str(name)]["image"], neighbours
