"""All that is known of earlier formats: what their folders hold, as today's readers expect it.

Format 1 is that of release 0.1.0, and format 2 that of 0.2.0. Nothing here writes. Each step adds
only what is absent, so it leaves alone what is in today's shape already. A key that old runs merely
lack needs no step, only a default where it is read.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from heatproof.errors import HeatproofError
from heatproof.files import checksum, plain
from heatproof.pictures import decode, display_map, encode

# Their pages end with no checksum, so they are known by their shape.
OLD_PAGE = re.compile(
    rb"<!DOCTYPE html>.{,2000}heatproof</title>.*</html>\s*"
    rb"|### heatproof: [^\n]*\n\n(- \*\*[^\n]*\n)*\nRanges in brackets are 95% intervals\.\n",
    re.DOTALL,
)

# Options that they took without always recording them.
_UNRECORDED = ["classes", "further_models", "layer", "negative_class", "threshold"]
# The least that a float32 of 1.0 can stand for.
_SUREST = 1 - 2**-24
_STABILITY = (
    "method source dropout images samples map_correlation low high control holding unmeasured "
    "flipped"
)

_LABELS = "labels-without-leaks.csv"
# By kind of run and analysis: the tables that format 1 could hold, and its other files.
_FORMAT_1 = {
    "audit": {
        "index": ("index", ""),
        "check": ("check copies", _LABELS),
        "classification": ("predictions confusion classes", ""),
        "explain": ("overlays", ""),
        "focus": (
            "mosaics focus focus_classes faithfulness localisation",
            f"mosaics/{'[0-9]' * 6}.png",
        ),
        "uncertainty": (
            "uncertainty risk_coverage consensus_confusion consensus_classes study study_pairs "
            "cases",
            "samples/*/**/*.npz",
        ),
        "bias": ("bias bias_patches bias_trials bias_images", ""),
    },
    "compare": {"compare": ("study study_pairs changes class_changes focus_changes", "")},
    "review": {"review": ("review risk_coverage", "")},
}

Json = dict[str, Any]


@dataclass(frozen=True)
class OldFolder:
    """`locate` gives the path of one of its files, and `read` a table as it is stored."""

    version: int
    locate: Callable[[str], Path]
    read: Callable[[str], pd.DataFrame]

    def manifest(self, manifest: Json) -> Json:
        return manifest | {"unrecorded": _UNRECORDED}

    def summary(self, summary: Json) -> Json:
        if summary.get("kind") == "audit":
            _upgrade_audit(summary)
            if summary.get("check") and "leaked_images" not in summary["check"]:
                with suppress(HeatproofError):  # A damaged table must not hide the summary.
                    _count_leaks(summary["check"], self.read("check"))
        if review := summary.get("review"):
            review.setdefault("calibration_worth", review["calibration_images"])
        return plain(summary)

    def table(self, name: str) -> pd.DataFrame:
        table = self.read(name)
        added: dict[str, Any] = {}
        if name in ("predictions", "other_predictions"):
            added["log_odds"] = logit(table["confidence"].astype(float).clip(upper=_SUREST))
        elif name == "probabilities":
            own = table.filter(regex="^probability:").items()
            added = {str(n).replace("probability", "log_odds", 1): logit(p) for n, p in own}
        elif name == "review":
            added = {"sampled": True, "skipped": pd.Series(index=table.index, dtype="str")}
        table = table.assign(**{key: value for key, value in added.items() if key not in table})
        if self.version == 1 and name == "predictions" and self._has("tables/check.parquet"):
            return _with_near_copies(table, self.read("check").set_index("id"))
        return table

    def results(self, manifest: Json, summary: Json) -> dict[str, Json]:
        """The files that each analysis wrote. Format 1 did not list them."""
        if self.version > 1 or "results" in manifest:
            return manifest.get("results", {})
        results, home = {}, self.locate("")
        for analysis, (tables, others) in _FORMAT_1[manifest["kind"]].items():
            patterns = [f"tables/{n}.{end}" for n in tables.split() for end in ("parquet", "csv")]
            patterns += [f"pictures/{analysis}/*.npz", *others.split()]
            found = (path for pattern in patterns for path in home.glob(pattern))
            files = [path.relative_to(home).as_posix() for path in found]
            files += self._overlays() if analysis == "explain" else []
            results[analysis] = {"files": {f: self._checksum(f) for f in files}, "skipped": {}}
            if analysis in summary.get("timing", {}):
                # What it rested on was not recorded, beyond the settings and the index.
                results[analysis]["basis"] = {}
        return results

    def _has(self, file: str) -> bool:
        return self.locate(file).exists()

    def _checksum(self, file: str) -> str:
        """Files are taken as they are found, but for the one that is there to be edited."""
        path, summary = self.locate(file), self.locate("summary.json")
        # The summary was written last. A copy of the folder may be a moment out of order.
        is_newer = summary.exists() and path.stat().st_mtime > summary.stat().st_mtime + 1
        return "unknown" if file == _LABELS and is_newer else checksum(path.read_bytes())

    def _overlays(self) -> list[str]:
        files = []
        with suppress(HeatproofError):
            for file in self.read("overlays")["file"]:
                files += [file, f"maps/{file.removeprefix('overlays/').removesuffix('.png')}.npz"]
        return list(filter(self._has, files))


def upgraded_sample(record: Json) -> Json:
    """A record of format 1 has its heatmaps, but no picture of the first."""
    if "thumbnail_map" in record or not {"maps", "thumbnail"} <= record.keys():
        return record
    import torch

    from heatproof.spatial import resize

    size = decode(record["thumbnail"]).shape[:2]
    heat = resize(torch.from_numpy(record["maps"][:1]), size)[0].clamp(min=0).numpy()
    return record | {"thumbnail_map": encode(display_map(heat - heat.min(), max(size)), "PNG")}


def _upgrade_audit(summary: Json) -> None:
    # A limit or the quick preset drew evenly over the classes, which loses their prevalence.
    whole = summary["data"]["in_split"]
    if found := summary.get("classification"):
        found.setdefault("at_random", summary["data"]["images"] >= whole)
    for entry in (entries := summary.get("uncertainty") or []):
        entry.setdefault("at_random", entry["images"] >= whole)
        entry.setdefault("source", "dropout")
        entry.setdefault("samples", entry["passes"] + 1)
        for name, kind in (("holding", "stable"), ("unmeasured", "unmeasured")):
            entry.setdefault(name, sum(entry["maps"][kind].values()))
    if entries and not summary.get("stability"):
        distinct = {(entry["method"], entry["dropout"]): entry for entry in entries}.values()
        summary["stability"] = [{key: e.get(key) for key in _STABILITY.split()} for e in distinct]
    if summary.get("evaluate"):
        _upgrade_evaluation(summary)
    for output in (summary.get("outputs") or {}).values():
        _upgrade_audit(output)


def _upgrade_evaluation(summary: Json) -> None:
    about = summary["evaluate"]
    about.setdefault("threshold_log_odds", logit(np.array(about["thresholds"], float)))
    for counts in about["splits"]:
        if lost := counts.pop("patients_left_out", 0):
            split = counts["split"]
            if "by_patient" in summary["performance"][split]:
                counts["patients"] -= lost
            reason = (
                f"the figures by patient of {split} leave out {lost:,} patients with several "
                "classes."
            )
            summary["not_run"].append({"analysis": "evaluate", "reason": reason})


def _count_leaks(check: Json, table: pd.DataFrame) -> None:
    leaked = None if check["leaked"]["exact"] is None else int(table["leak"].count())
    check |= {"leaked_images": leaked, "exact_copies": check["images"] - check["distinct"]}
    leaks = [finding for finding in check["findings"] if finding["kind"].endswith("_leak")]
    if len(leaks) > 1:
        leaks[0]["text"] = f"{leaked:,} held-out images are leaked. {leaks[0]['text']}"


def _with_near_copies(predictions: pd.DataFrame, check: pd.DataFrame) -> pd.DataFrame:
    """In format 1, only the table `check` knew of them."""
    ids, leak = predictions["id"], predictions["leak"]
    units = predictions.groupby(ids.map(check["copy_set"]))["unit"].transform("min")
    return predictions.assign(
        leak=leak.where(leak.notna(), ids.map(check["leak"])),
        unit=units.where(units.notna(), predictions["unit"]),
    )
