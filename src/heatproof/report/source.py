"""A run as a report may see it. With `no_images` the names and pixels stop here."""

import shlex
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from heatproof.files import typed
from heatproof.report.overview import Overview
from heatproof.report.privacy import Anonymiser
from heatproof.store.albums import Album, Scans
from heatproof.store.folder import RunFolder, every_prediction, output_folder


@dataclass(frozen=True)
class Source:
    """A section that shows a table's ids, or a picture, asks `no_images` first."""

    summary: dict[str, Any]
    manifest: dict[str, Any]
    folder: RunFolder
    # Only for a page for sharing.
    anonymiser: Anonymiser | None = None

    @cached_property
    def overview(self) -> Overview:
        return typed(Overview, self.summary)

    @property
    def no_images(self) -> bool:
        return self.anonymiser is not None

    @property
    def of_volumes(self) -> bool:
        return len(self.manifest["settings"].get("model", {}).get("size", ())) == 3

    def command_with(self, flags: Collection[str]) -> list[str]:
        """The run's data and model as its command gave them, and these of its other `flags`."""
        kept, keeps = [], True
        for word in shlex.split(self.manifest.get("command") or "")[2:] or ["DATA"]:
            keeps = word == "--model" or word in flags if word.startswith("--") else keeps
            kept += [word] if keeps else []
        return kept if "--model" in kept else [*kept, "--model", "MODEL"]

    def has(self, table: str) -> bool:
        return table in self.folder.table_names()

    def table(self, name: str, columns: list[str] | None = None) -> pd.DataFrame:
        return self._shown(name, self.folder.table(name, columns))

    def predictions(self, columns: list[str] | None = None) -> pd.DataFrame:
        return self._shown("predictions", every_prediction(self.folder, columns))

    def class_names(self, stored: list[str]) -> list[str]:
        """For classes that stand in the headings of a table, which are not disguised."""
        return self._shown("predictions", pd.DataFrame({"label": stored}))["label"].tolist()

    def _shown(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        return self.anonymiser.table(name, table) if self.anonymiser else table

    def pictures(self, name: str) -> dict[str, np.ndarray]:
        assert not self.no_images, "a report for sharing must not read a picture"
        return self.folder.arrays(f"pictures/{name}")

    def album(self, name: str) -> Album:
        assert not self.no_images, "a report for sharing must not read a picture"
        return Album(self.folder, name)

    @cached_property
    def scans(self) -> Scans:
        assert not self.no_images, "a report for sharing must not read a picture"
        outputs = [output_folder(self.folder, name) for name in self.summary.get("outputs") or ()]
        return Scans([*map(RunFolder, outputs[:1]), self.folder])
