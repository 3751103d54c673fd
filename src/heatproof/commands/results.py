"""A finished run, as Python sees it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from heatproof.errors import UsageError
from heatproof.runs.folder import RunFolder, default_folder

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from heatproof.jobs.context import Findings

# Why an analysis is absent from a run that was about something else: with a model, and without.
UNASKED = ("it was not asked for.", "no model was given. Add --model.")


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
        from heatproof.report.figures import figure_names

        return figure_names(self._folder)

    def figure(self, name: str) -> "Figure":
        """One of the report's figures, to restyle or to save as PNG, SVG or PDF."""
        from heatproof.report.figures import draw_figure

        return draw_figure(self._folder, name)

    def write_report(self, path: str | Path | None = None, *, no_images: bool = False) -> Path:
        """Write the report anew, by default as report.html in the folder, and return its path."""
        from heatproof.report.page import write_report

        return write_report(self._folder, None if path is None else Path(path), no_images=no_images)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def _repr_html_(self) -> str:
        from heatproof.report.page import notebook_html

        return notebook_html(self._folder)


def open_run(path: str | Path) -> Run:
    """Open a run folder. No code in it is executed, and nothing outside it is read."""
    return Run(path)


def finish(folder: RunFolder, summary: Mapping[str, Any], *, report: bool, no_images: bool) -> Run:
    folder.write_summary(summary)
    run = Run(folder.path)
    if report:
        run.write_report(no_images=no_images)
    else:
        # One from an earlier command would no longer match the tables.
        for name in ("report.html", "summary.md"):
            folder.locate(name).unlink(missing_ok=True)
    return run


def open_audit_folder(run: Run | str | Path) -> RunFolder:
    """The folder of a finished run that has a model's predictions."""
    folder = RunFolder(run.path if isinstance(run, Run) else run)
    if not folder.summary().get("classification") or "model" not in folder.manifest["settings"]:
        raise UsageError(
            f"{folder.path} has no predictions. Give a folder from audit, uncertainty or focus."
        )
    return folder


def write_derived(
    kind: str,
    sources: Sequence[RunFolder],
    findings: "Findings",
    command: str,
    out: str | Path | None,
    report: bool,
    no_images: bool,
) -> Run:
    """Write what `compare` or `review` made of other runs. It is cheap, so never resumed."""
    path = default_folder([kind, sources[0].path.resolve().name], command) if out is None else out
    with RunFolder.write(Path(path), kind, {}) as folder:
        folder.note(command=command)
        findings.store(folder, kind)
        folder.keep_tables(list(findings.tables))
        summary = {"kind": kind, **findings.summary, "skipped": [], "not_run": findings.not_run}
        return finish(folder, summary, report=report, no_images=no_images)
