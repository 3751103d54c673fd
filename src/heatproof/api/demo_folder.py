"""The demo's folder, whose audit and repair link to each other."""

from pathlib import Path

from heatproof.store.folder import MANIFEST, REPORT

DESCRIPTION, AUDIT, REPAIR = "demo.json", "run", "repair"
_OTHER = {AUDIT: ("Repair", REPAIR), REPAIR: ("Audit", AUDIT)}


def related_reports(run: Path) -> dict[str, str]:
    """By name, their addresses from the run's own report."""
    run = run.resolve()
    if run.name not in _OTHER or not (run.parent / DESCRIPTION).is_file():
        return {}
    name, other = _OTHER[run.name]
    return {name: f"../{other}/{REPORT}"} if (run.parent / other / MANIFEST).is_file() else {}
