"""A finished run, as Python sees it."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from heatproof.api import reporting
from heatproof.errors import UsageError, nearest
from heatproof.evidence.analysis import Findings
from heatproof.session.summary import RunResults
from heatproof.store.folder import RunFolder, default_folder
from heatproof.store.writer import write_run

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Run:
    """The folder that `audit`, `compare` or `review` wrote. It needs neither model nor data."""

    def __init__(self, path: str | Path) -> None:
        self._folder = RunFolder(path)
        self.path: Path = self._folder.path
        self.summary: dict[str, Any] = self._folder.summary()

    @property
    def tables(self) -> list[str]:
        """The names that `table` takes."""
        return self._folder.table_names()

    def table(self, name: str) -> pd.DataFrame:
        return self._folder.table(name)

    @property
    def figures(self) -> list[str]:
        """The names that `figure` takes."""
        with self._folder.reading():
            return list(reporting.figures(self._folder))

    def figure(self, name: str) -> "Figure":
        """One of the report's figures, to restyle or to save as PNG, SVG or PDF."""
        with self._folder.reading():
            figures = reporting.figures(self._folder)
            if name not in figures:
                near = nearest(str(name), figures)
                hint = f"The nearest are: {near}." if figures else "It has none."
                raise UsageError(f"{self.path} has no figure {name!r}. {hint}")
            return figures[name]()

    def write_report(
        self,
        path: str | Path | None = None,
        *,
        no_images: bool = False,
        keep_class_names: bool = False,
        pages: bool = False,
    ) -> Path:
        """Write the report anew, by default as report.html in the folder, and return its path.

        `no_images` leaves out pictures and names, those of classes too unless `keep_class_names`.
        `pages` adds a folder of pages beside it, with every case and its pictures.
        """
        return reporting.write_report(
            self._folder, path, no_images=no_images, keep_class_names=keep_class_names, pages=pages
        )

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def _repr_html_(self) -> str:
        return reporting.notebook_html(self._folder)


def open_run(path: str | Path) -> Run:
    """Open a run folder. No code in it is executed, and nothing outside it is read.

    >>> run = hp.open_run("runs/scans")
    >>> run.summary["classification"]["images"] == len(run.table("predictions"))
    True
    """
    return Run(path)


def finished(path: Path, report: bool, no_images: bool) -> Run:
    run = Run(path)
    if report:
        run.write_report(no_images=no_images)
    return run


def open_audit_folder(run: Run | str | Path, or_performance: bool = False) -> RunFolder:
    """The folder of a finished run that has a model's predictions."""
    folder = RunFolder(run.path if isinstance(run, Run) else run)
    if (
        or_performance
        and folder.summary().get("kind") == "audit"
        and folder.summary().get("evaluate")
    ):
        return folder
    if folder.summary().get("outputs"):
        raise UsageError(f"{folder.path} is of several outputs. Give one under its outputs folder.")
    if not folder.summary().get("classification") or "model" not in folder.manifest["settings"]:
        raise UsageError(
            f"{folder.path} has no predictions. Give a folder from audit, uncertainty or focus."
        )
    return folder


def write_derived(
    kind: str,
    sources: Sequence[RunFolder],
    findings: Findings,
    command: str,
    out: str | Path | None,
    report: bool,
    no_images: bool,
) -> Run:
    """Write what `compare` or `review` made of other runs. It is cheap, so never resumed."""
    path = default_folder([kind, sources[0].path.resolve().name], command) if out is None else out
    with write_run(Path(path), kind, {}) as writing:
        writing.require_sources(source.path for source in sources)
        results = RunResults(writing)
        results.add(kind, findings)
        return finished(results.write(command), report, no_images)
