"""Writing a run folder. It is unfinished from the start of a command until all is published."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from heatproof.errors import HeatproofError, UsageError
from heatproof.files import checksum, read_json, write_file, write_json
from heatproof.runs.claiming import claim
from heatproof.runs.differences import require_same
from heatproof.runs.folder import (
    FORMAT,
    MANIFEST,
    REPORT,
    SUMMARY,
    VERSION,
    RunFolder,
    keep_if_full,
    npz,
    parquet,
    spreadsheet,
    versions,
)
from heatproof.runs.migration import results_of_format_1

Files = dict[str, Callable[[], bytes | None]]

# What says that a run has finished waits here while a command works.
_ASIDE = "parts/earlier"
_FINISHED = (SUMMARY, REPORT, "summary.md")


@dataclass(frozen=True)
class Result:
    """One analysis's files, the fingerprints of what they rest on, and what it had to skip."""

    files: Files
    basis: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)


def files_of(
    analysis: str, tables: Mapping[str, pd.DataFrame], pictures: Mapping[str, Any]
) -> Files:
    files: Files = {}
    for name, table in tables.items():
        files[f"tables/{name}.parquet"] = partial(parquet, table)
        files[f"tables/{name}.csv"] = partial(spreadsheet, table)
    return files | {f"pictures/{analysis}/{n}.npz": partial(npz, a) for n, a in pictures.items()}


class Draft:
    """`earlier` is the summary that the folder had, and `results` what its manifest lists."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self._manifest = dict(folder.manifest)
        self._was_finished = (folder.path / SUMMARY).exists()
        self._publishing = False
        self.earlier: dict[str, Any] = {}
        with suppress(HeatproofError):
            place = SUMMARY if self._was_finished else f"{_ASIDE}/{SUMMARY}"
            self.earlier = read_json(folder.locate(place))
        self.results: dict[str, dict[str, Any]] = (
            results_of_format_1(folder, self.earlier)
            if folder.manifest["format_version"] == 1
            else folder.manifest.get("results", {})
        )

    @property
    def holds_results(self) -> bool:
        """Records alone do not count: each has a key that holds all its settings."""
        return bool(self.earlier)

    def _begin(self, settings: Mapping[str, Any]) -> None:
        self._move("", _ASIDE)
        self.folder.note(format_version=VERSION, settings=settings, results=self.results)

    def _abandon(self) -> None:
        """A command that failed leaves a finished folder as it found it."""
        if self._was_finished and not self._publishing:
            write_json(self.folder.locate(MANIFEST), self._manifest)
            self._move(_ASIDE, "")

    def _move(self, old: str, new: str) -> None:
        # The summary is the first to go and the last to come back.
        for name in _FINISHED if new else _FINISHED[::-1]:
            source, target = (self.folder.locate(place) / name for place in (old, new))
            if source.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                source.replace(target)

    def publish(
        self,
        summary: Mapping[str, Any],
        made: Mapping[str, Result],
        kept: Collection[str] = (),
        no_images: bool = False,
        **notes: Any,
    ) -> None:
        """Write what was `made`, and remove all else that we wrote before, but for the `kept`."""
        self._publishing, folder = True, self.folder
        results = {name: self.results[name] for name in kept}
        old = {
            file for n, entry in self.results.items() if n not in kept for file in entry["files"]
        }
        new = {file for result in made.values() for file in result.files}
        # Listed first, so that after a kill these files are still known to be ours, and stale.
        folder.note(results=results | {"unfinished": {"files": dict.fromkeys(sorted(old | new))}})
        for name, result in made.items():
            sums = {}
            for file, make in result.files.items():
                if (content := make()) is not None:
                    write_file(folder.locate(file), content)
                    sums[file] = checksum(content)
            new -= result.files.keys() - sums.keys()
            results[name] = {"basis": result.basis, "skipped": result.skipped, "files": sums}
        if no_images:
            keep_if_full(folder.locate(f"{_ASIDE}/{REPORT}"), folder.locate(REPORT))
        for file in [*(old - new), *(f"{_ASIDE}/{name}" for name in _FINISHED)]:
            self._remove(file)
        folder.note(results=results, versions=versions(), **notes)
        folder.write_summary(summary)

    def _remove(self, file: str) -> None:
        path = self.folder.locate(file)
        with suppress(FileNotFoundError, IsADirectoryError):
            path.unlink()
        with suppress(OSError):  # It ends at the first folder that holds something.
            for parent in path.parents:
                parent.rmdir()


@contextmanager
def draft(
    path: Path, kind: str, settings: Mapping[str, Mapping[str, Any]], free: Collection[str] = ()
) -> Iterator[Draft]:
    """Begin or resume a folder. Each setting but the `free` ones must equal the stored one."""
    with claim(path, MANIFEST, FORMAT):
        if not (path / MANIFEST).exists():
            begun = {"format": FORMAT, "format_version": VERSION, "kind": kind, "settings": {}}
            write_json(path / MANIFEST, begun)
        folder = RunFolder(path)
        if folder.manifest.get("kind") != kind:
            raise UsageError(
                f"{path} holds the results of `{folder.manifest.get('kind')}`. "
                "Give --out another folder."
            )
        writing = Draft(folder)
        # Settings bind from the first summary on, so a command that failed can be corrected.
        stored = folder.manifest["settings"] if writing.holds_results else {}
        for section, values in settings.items():
            binding = {name: value for name, value in values.items() if name not in free}
            require_same(path, stored.get(section, {}), binding)
        try:
            writing._begin({**stored, **settings})
            yield writing
        except HeatproofError:
            writing._abandon()
            raise
