"""The one builder of a run's summary and files, whatever the command."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from heatproof.analyses import ANALYSES
from heatproof.evidence.analysis import Findings
from heatproof.files import plain
from heatproof.store.writer import Result, RunWriter, files_of

NO_MODEL = "no model was given. Add --model."


def _shortcuts_of_evaluation(summary: Mapping[str, Any]) -> dict[str, Any]:
    """`evaluate` tests the declared attributes too. They are the run's, where `bias` has none.

    It may lead with another split, and what shows only there is a finding as well.
    """
    evaluation = summary.get("evaluate") or {}
    if not (search := evaluation.get("attribute_search")):
        return {}
    is_same_split = summary["data"]["split"] in (None, evaluation["splits"][0]["split"])
    if summary.get("shortcuts") is None:
        # With nothing tested, an empty list would read as a clean result.
        rows = [
            row | {"only_on_leading_split": not is_same_split} for row in evaluation["shortcuts"]
        ]
        return {"shortcuts": rows if search["tested"] else None, "attribute_search": search}
    if is_same_split:
        return {}
    own = [row for row in summary["shortcuts"] if not row.get("only_on_leading_split")]
    told = {name for row in own if _is_raised(row) for name in _names(row)}
    more = [row for row in evaluation["shortcuts"] if _is_raised(row) and not _names(row) & told]
    own = [row for row in own if all(row.get("attribute") != one["attribute"] for one in more)]
    first = max((row["finding"] for row in own), default=0) + 1
    more = [r | {"finding": at, "only_on_leading_split": True} for at, r in enumerate(more, first)]
    return {"shortcuts": own + more}


def _is_raised(row: Mapping[str, Any]) -> bool:
    return row["confirmed"] or row.get("verdict") in ("followed", "untestable")


def _names(row: Mapping[str, Any]) -> set[str | None]:
    return {row.get("attribute"), *row.get("together_with", ()), *(row.get("restated_by") or ())}


class RunResults:
    """`opening` is what the summary says of the data and the model."""

    def __init__(self, writing: RunWriter, opening: Mapping[str, Any] | None = None) -> None:
        self._writing, kind = writing, writing.folder.manifest["kind"]
        self._made: dict[str, Result] = {}
        self._not_run: dict[str, list[dict[str, str]]] = {}
        self.summary: dict[str, Any] = {"kind": kind, **(opening or {})}
        if kind == "audit":
            self.summary |= {"timing": {}, "tables": {}, "outdated": []}
            for analysis in ANALYSES:
                self.summary |= {key: self.summary.get(key) for key in analysis.keys}

    def add(self, name: str, findings: Findings, seconds: float = 0) -> None:
        self.add_unlisted(name, findings)
        if "timing" in self.summary:
            self.summary["timing"][name] = seconds
            self.summary["tables"][name] = list(findings.tables)
        self._not_run[name] = findings.not_run

    def add_unlisted(self, name: str, findings: Findings) -> None:
        """What every run has, and no analysis is asked for."""
        self.summary |= plain(findings.summary)
        self._made[name] = Result(
            files_of(name, findings.tables, findings.pictures) | findings.files
        )

    def omit(self, name: str, reason: str) -> None:
        self._not_run[name] = [{"analysis": name, "reason": reason}]

    def so_far(self, skipped: Sequence[Any] = ()) -> dict[str, Any]:
        """The summary as it would be written now."""
        not_run = [entry for entries in self._not_run.values() for entry in entries]
        summary: dict[str, Any] = self.summary | {"skipped": skipped, "not_run": not_run}
        summary |= _shortcuts_of_evaluation(summary)
        if check := summary.get("check"):
            # Either result may be an earlier command's.
            doubted = (summary.get("labels") or {}).get("doubted")
            summary["check"] = check | {"doubted_labels": doubted}
        return summary

    def write(
        self, command: str, skipped: Sequence[Any] = (), kept: Collection[str] = (), **notes: Any
    ) -> Path:
        """`kept` are the earlier results that stay, and `notes` go into the manifest."""
        self._writing.publish(self.so_far(skipped), self._made, kept, command=command, **notes)
        return self._writing.folder.path
