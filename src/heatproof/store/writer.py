"""Writing a run folder. It is unfinished from the start of a command until all is published."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from heatproof.errors import HeatproofError, UsageError, some
from heatproof.files import UNFINISHED, checksum, write_file, write_json
from heatproof.store.claiming import claim
from heatproof.store.differences import require_same
from heatproof.store.folder import (
    FIRST_SCREEN,
    FORMAT,
    MANIFEST,
    REPORT,
    SUMMARY,
    VERSION,
    RunFolder,
    npz,
    output_runs,
    parquet,
    spreadsheet,
    versions,
)
from heatproof.store.ownership import (
    CHANGED,
    Written,
    forget_reports,
    pages_in,
    refuse,
    why_page_stays,
)

Files = dict[str, Callable[[], bytes | None]]

# What says that a run has finished waits here while a command works.
_ASIDE = "parts/earlier"
_FINISHED = (SUMMARY, REPORT, FIRST_SCREEN)
# Names that a user's own file may well have. Any other clash is met before the first write.
_LIKELY_CLASHES = {
    "check": ["labels-without-leaks.csv"],
    "evaluate": [f"paper/performance.{kind}" for kind in ("csv", "md", "tex")],
    "cohort": [
        f"paper/{name}.{kind}" for name in ("cases", "flow") for kind in ("csv", "md", "tex")
    ],
    "repair": ["weights.safetensors"],
}


@dataclass(frozen=True)
class Result:
    """One analysis's files, the fingerprints of what they rest on, and what it had to skip."""

    files: Files
    basis: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    # Files of its last run that are not made again, and are still right.
    carried: Collection[str] = ()


def files_of(
    analysis: str, tables: Mapping[str, pd.DataFrame], pictures: Mapping[str, Any]
) -> Files:
    files: Files = {}
    for name, table in tables.items():
        files[f"tables/{name}.parquet"] = partial(parquet, table)
        files[f"tables/{name}.csv"] = partial(spreadsheet, table)
    return files | {f"pictures/{analysis}/{n}.npz": partial(npz, a) for n, a in pictures.items()}


class RunWriter:
    """`earlier` is the summary that the folder had, and `results` what its manifest lists."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self._manifest = folder.locate(MANIFEST).read_bytes()
        self.earlier_settings: dict[str, Any] = folder.manifest["settings"]
        self._was_finished = (folder.path / SUMMARY).exists()
        self._publishing = False
        self._inputs: list[Path] = []
        self.earlier: dict[str, Any] = {}
        with suppress(HeatproofError):
            self.earlier = folder.summary(SUMMARY if self._was_finished else f"{_ASIDE}/{SUMMARY}")
        self.results = folder.results(self.earlier)

    @property
    def holds_results(self) -> bool:
        """Records alone do not count: each has a key that holds all its settings."""
        return bool(self.earlier)

    def make_way(self, analyses: Collection[str], inputs: Iterable[Path] = ()) -> None:
        """Stop before any work if a file that must stay lies where these `analyses` write."""
        self._inputs += inputs
        if self._written().why_it_stays(SUMMARY):  # Without it, the other results would be lost.
            raise UsageError(
                f"{self.folder.path / SUMMARY} {CHANGED}. Undo that, or give --out another folder."
            )
        files: list[str] = []
        for name in analyses:
            files += [*self.results.get(name, {}).get("files", ()), *_LIKELY_CLASHES.get(name, ())]
        self._require_free(files)

    def require_sources(self, paths: Iterable[Path]) -> None:
        """Results of some runs, or of a predictions file, are not replaced by those of others."""
        home, before = self.folder.path.resolve(), set(self.folder.manifest.get("sources", ()))
        now = {_seen_from(home, path.resolve()) for path in paths}
        if self.holds_results and before - now and now - before:
            raise UsageError(
                f"{self.folder.path} holds the results for {some(sorted(before - now))}, which "
                "this command would replace. Give --out another folder."
            )
        self.folder.note(sources=sorted(now))

    def _require_free(self, files: Iterable[str]) -> None:
        written = self._written()
        refuse(
            {self.folder.locate(file): written.why_it_stays(file) for file in files}
            | {page: why_page_stays(page) for page in pages_in(self.folder)}
        )

    def _written(self) -> Written:
        checksums = {SUMMARY: self.folder.manifest.get("summary_checksum")}
        for result in self.results.values():
            checksums |= result["files"]
        return Written(self.folder, checksums, self._inputs)

    def staying(self, analysis: str) -> dict[str, str]:
        """The files of `analysis` that outlast its results, each with the reason."""
        written, files = self._written(), self.results[analysis]["files"]
        return {file: why for file in files if (why := written.why_it_stays(file))}

    def _begin(self, settings: Mapping[str, Any]) -> None:
        self._move("", _ASIDE)
        self.folder.note(settings=settings, results=self.results)

    def _abandon(self) -> None:
        """A command that failed leaves a finished folder as it found it."""
        if self._was_finished and not self._publishing:
            write_file(self.folder.locate(MANIFEST), self._manifest)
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
        **notes: Any,
    ) -> None:
        """Write what was `made`, and remove all else that we wrote before, but for the `kept`."""
        self._replace(made, kept)
        self.folder.note(format_version=VERSION, versions=versions(), **notes)
        self.folder.write_summary(summary)
        for output in output_runs(self.folder):
            if output.is_old and (output.path / SUMMARY).exists():
                RunWriter(output)._upgrade()

    def _upgrade(self) -> None:
        """Raise a finished folder to today's format, with its pages as they are."""
        self._upgrade_tables(self.results)
        self.folder.note(summary_checksum=None)
        write_json(self.folder.locate(SUMMARY), self.earlier)
        self.folder.note(format_version=VERSION, results=self.results)
        self.folder.write_summary(self.earlier)

    def _upgrade_tables(self, analyses: Collection[str]) -> None:
        """Store the tables of these kept results as they are read. An edited file stays."""
        folder, written = self.folder, self._written()
        for name in folder.table_names() if folder.is_old else ():
            for sums in (self.results[analysis]["files"] for analysis in analyses):
                file = f"tables/{name}.parquet"
                if file not in sums or checksum(folder.locate(file).read_bytes()) != sums[file]:
                    continue
                if (table := folder.table(name)).equals(folder.stored_table(name)):
                    continue
                for path, make in ((file, parquet), (f"tables/{name}.csv", spreadsheet)):
                    if not written.why_it_stays(path):
                        sums[path] = None  # So that it is ours after a kill, old or new.
                        folder.note(results=self.results)
                        write_file(folder.locate(path), content := make(table))
                        sums[path] = checksum(content)

    def withdraw(self) -> None:
        """Remove every result and page, and leave the folder unfinished."""
        self._replace({}, ())

    def _replace(self, made: Mapping[str, Result], kept: Collection[str]) -> None:
        folder, new = self.folder, {file for result in made.values() for file in result.files}
        self._require_free(sorted(new))
        results, old = {name: self.results[name] for name in kept}, set()
        for name in self.results.keys() - set(kept):
            files = self.results[name]["files"]
            spared = {*self.staying(name), *(made[name].carried if name in made else ())}
            old |= files.keys() - spared
            if spared:  # Listed still, so that a later command knows of them before it starts.
                results[name] = {"files": {file: files[file] for file in sorted(spared)}}
        self._publishing = True
        self._upgrade_tables(kept)
        # Listed first, so that after a kill these files are still known to be ours, and stale.
        folder.note(results=results | {"unfinished": {"files": dict.fromkeys(sorted(old | new))}})
        for name, result in made.items():
            sums = dict(results.get(name, {}).get("files", {}))
            for file, make in result.files.items():
                if (content := make()) is None:
                    new.remove(file)
                else:
                    write_file(folder.locate(file), content)
                    sums[file] = checksum(content)
            results[name] = {"basis": result.basis, "skipped": result.skipped, "files": sums}
        earlier = [*(old - new), *(f"{_ASIDE}/{name}" for name in _FINISHED)]
        for path in [*map(folder.locate, earlier), *pages_in(folder)]:
            _remove(path)
        forget_reports(folder)
        folder.note(results=results)


def _seen_from(home: Path, path: Path) -> str:
    """The same after both have moved together. On Windows, two drives have no way between them."""
    return os.path.relpath(path, home) if path.anchor == home.anchor else str(path)


def _remove(path: Path) -> None:
    for file in (path, path.with_name(path.name + UNFINISHED)):
        file.unlink(missing_ok=True)
    with suppress(OSError):  # It ends at the first folder that holds something.
        for parent in path.parents:
            parent.rmdir()


@contextmanager
def write_run(
    path: Path, kind: str, settings: Mapping[str, Mapping[str, Any]], free: Collection[str] = ()
) -> Iterator[RunWriter]:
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
        writing = RunWriter(folder)
        # Settings bind from the first summary on, so a command that failed can be corrected.
        stored = folder.manifest["settings"] if writing.holds_results else {}
        for section, values in settings.items():
            binding = {name: value for name, value in values.items() if name not in free}
            unknown = folder.manifest.get("unrecorded", ())
            require_same(path, stored.get(section, {}), binding, unknown)
        writing.make_way([kind])
        try:
            writing._begin({**stored, **settings})
            yield writing
        except HeatproofError:
            writing._abandon()
            raise
