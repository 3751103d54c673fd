"""A picture of each of many images, in a few files. A table says which file has which image."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property, partial

import numpy as np
import pandas as pd

from heatproof.store.folder import RunFolder, npz
from heatproof.store.writer import Files

# What the model saw of every image that it predicted, and heatmaps of some of them.
SCANS, SCAN_MAPS = "scans", "scan_maps"
# Some heatmaps as they are, and where each source of variation moves them most.
MOVED_MAPS = "moved_maps"
# The images whose labels are most doubted, and their neighbours, of whichever split.
DOUBTED_SCANS = "doubted_scans"
# In a comparison, both models' maps of a few images.
PAIRED_MAPS = "paired_maps"

_PER_FILE = 256

# Encoded pictures by name.
Entry = Mapping[str, np.ndarray]


def album(
    name: str, analysis: str, ids: Sequence[str], entry: Callable[[int], Entry]
) -> tuple[pd.DataFrame, Files]:
    """The table and the files. `entry` is asked for each place in `ids` as its file is written."""
    homes = [f"pictures/{analysis}/{name}-{place // _PER_FILE}" for place in range(len(ids))]

    def bundle(start: int) -> bytes:
        places = range(start, min(start + _PER_FILE, len(ids)))
        return npz({f"{at}/{key}": value for at in places for key, value in entry(at).items()})

    files: Files = {f"{homes[at]}.npz": partial(bundle, at) for at in range(0, len(ids), _PER_FILE)}
    return pd.DataFrame({"id": list(ids), "file": homes, "place": range(len(ids))}), files


class Album:
    """Empty for a run that has none of this name."""

    def __init__(self, folder: RunFolder, name: str) -> None:
        self._folder, self._name = folder, name

    @cached_property
    def table(self) -> pd.DataFrame:
        if self._name not in self._folder.table_names():
            return pd.DataFrame({"id": [], "file": [], "place": []})
        return self._folder.table(self._name)

    def of(self, ids: Iterable[str]) -> dict[str, dict[str, np.ndarray]]:
        found: dict[str, dict[str, np.ndarray]] = {}
        for file, rows in self.table[self.table["id"].isin(list(ids))].groupby("file"):
            names = {
                f"{place}/": name for place, name in zip(rows["place"], rows["id"], strict=True)
            }
            found |= {name: {} for name in names.values()}
            for key, value in self._folder.arrays(str(file), tuple(names)).items():
                place, _, picture = key.partition("/")
                found[names[f"{place}/"]][picture] = value
        return found

    def files(self) -> Files:
        """For a copy in another run, which also takes `table`."""
        paths = (f"{file}.npz" for file in self.table["file"].unique())
        return {path: self._folder.locate(path).read_bytes for path in paths}


class Scans:
    """Every album of scans in some runs, as one. What the model saw goes before the rest."""

    def __init__(self, folders: Sequence[RunFolder]) -> None:
        self._albums = [
            *(Album(f, n) for f in folders for n in f.table_names() if n.endswith(f"_{SCANS}")),
            *(Album(folder, SCANS) for folder in folders),
        ]

    @cached_property
    def ids(self) -> set[str]:
        return {name for album in self._albums for name in album.table["id"]}

    def of(self, ids: Collection[str]) -> dict[str, np.ndarray]:
        """JPEG bytes, for those of `ids` that have a picture."""
        found = (pair for album in self._albums for pair in album.of(ids).items())
        return {name: entry["image"] for name, entry in found if entry}
