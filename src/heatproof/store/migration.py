"""From a folder of an earlier format to today's. Reading needs no change; only writing does."""

from contextlib import suppress
from typing import Any

from heatproof.errors import HeatproofError
from heatproof.files import checksum
from heatproof.store.folder import SUMMARY, RunFolder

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


def results_of_format_1(folder: RunFolder, summary: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The manifest's `results`, which format 1 lacks: the files that each analysis wrote."""
    results = {}
    for analysis, (tables, others) in _FORMAT_1[folder.manifest["kind"]].items():
        patterns = [f"tables/{name}.{end}" for name in tables.split() for end in ("parquet", "csv")]
        patterns += [f"pictures/{analysis}/*.npz", *others.split()]
        found = (path for pattern in patterns for path in folder.path.glob(pattern))
        files = [path.relative_to(folder.path).as_posix() for path in found]
        files += _overlays(folder) if analysis == "explain" else []
        results[analysis] = {"files": {f: _checksum(folder, f) for f in files}, "skipped": {}}
        if analysis in summary.get("timing", {}):
            # What it rested on was not recorded, beyond the settings and the index.
            results[analysis]["basis"] = {}
    return results


def _checksum(folder: RunFolder, file: str) -> str:
    """Files are taken as they are found, but for the one that is there to be edited."""
    path, summary = folder.locate(file), folder.locate(SUMMARY)
    # The summary was written last. A copy of the folder may be a moment out of order.
    if file == _LABELS and summary.exists() and path.stat().st_mtime > summary.stat().st_mtime + 1:
        return "unknown"
    return checksum(path.read_bytes())


def _overlays(folder: RunFolder) -> list[str]:
    files = []
    with suppress(HeatproofError):
        for file in folder.table("overlays")["file"]:
            files += [file, f"maps/{file.removeprefix('overlays/').removesuffix('.png')}.npz"]
    return [file for file in files if folder.locate(file).exists()]
