"""Entering each analysis's findings in the run folder, and the summary that they add up to."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from heatproof.commands.results import UNASKED
from heatproof.errors import HeatproofError
from heatproof.jobs.context import Analysis, Context, Findings
from heatproof.jobs.opening import Opening
from heatproof.seeds import digest


class Ledger:
    """Analyses that an earlier command left in the folder stay, unless the data has changed."""

    def __init__(self, context: Context, opening: Opening, analyses: Sequence[Analysis]) -> None:
        self._context, self._folder = context, context.runner.folder
        earlier: dict[str, Any] = {}
        with suppress(HeatproofError):
            earlier = self._folder.summary()
        if earlier and earlier.get("listing") != opening.listing:
            context.runner.voice.say("The data has changed: this run replaces earlier results.")
            earlier = {}
        described = {"data": opening.data, "model": opening.model, "notes": opening.notes}
        if opening.model is None and earlier.get("model"):
            described = {key: earlier.get(key) for key in described}
        self._summary = context.summary
        self._summary |= {"kind": "audit", "listing": opening.listing, **described}
        self._summary |= {"timing": earlier.get("timing", {}), "tables": earlier.get("tables", {})}
        self._earlier_skipped = {s["path"]: s["reason"] for s in earlier.get("skipped", [])}
        self._not_run: dict[str, list[dict[str, str]]] = {}
        why = UNASKED[context.model is None]
        for analysis in analyses:
            self._summary |= {key: earlier.get(key) for key in analysis.keys}
            kept = [e for e in earlier.get("not_run", []) if e["analysis"] in analysis.keys]
            # Overlay files are an export, not evidence that a report would miss.
            absent = self._summary[analysis.name] is None and analysis.name != "explain"
            unasked = [{"analysis": analysis.name, "reason": why}] if absent else []
            self._not_run[analysis.name] = kept or unasked
        index = context.index.drop(columns=["thumbnail", "detail"], errors="ignore")
        self._folder.write_table("index", index)
        self._folder.note(data_fingerprint=digest(*index["id"], *index["pixel_hash"]))

    def enter(self, analysis: Analysis, findings: Findings, seconds: float = 0) -> None:
        self._summary |= {key: findings.summary.get(key) for key in analysis.keys}
        self._summary["timing"][analysis.name] = seconds
        self._summary["tables"][analysis.name] = list(findings.tables)
        self._not_run[analysis.name] = findings.not_run
        findings.store(self._folder, analysis.name)

    def close(self) -> dict[str, Any]:
        self._folder.keep_tables(["index", *chain(*self._summary["tables"].values())])
        read = set(self._context.index["id"])
        # An earlier failure stands only where this command did not look at the file again.
        skipped = {
            path: reason
            for path, reason in self._earlier_skipped.items()
            if path in self._context.items and path not in read
        } | self._context.runner.skipped
        return self._summary | {
            "skipped": [{"path": path, "reason": skipped[path]} for path in sorted(skipped)],
            "not_run": [entry for entries in self._not_run.values() for entry in entries],
        }
