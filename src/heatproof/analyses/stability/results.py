"""What a reader calls the scores, the regions and the sources of variation."""

from heatproof.report.words import Entry

REGION_NAMES = {
    "variability_agree": "Variability, agreeing",
    "variability_dissent": "Variability, dissenting",
    "uncertainty_agree": "Uncertainty, agreeing",
    "uncertainty_dissent": "Uncertainty, dissenting",
    "variability_overlap": "Variability overlap",
    "uncertainty_overlap": "Uncertainty overlap",
    "total_overlap": "Total overlap",
}


def variation(entry: Entry) -> str:
    """What an entry's samples differ in, for after a verb. Release 0.1.0 knew only dropout."""
    if (source := entry.get("source", "dropout")) == "input":
        return "when the image is shifted a little"
    if source == "weights":
        return f"between {entry.get('samples') or entry['passes'] + 1} trainings"
    own = entry["dropout"] == "own"
    return "under the model's own dropout" if own else f"under dropout at rate {entry['dropout']}"


def shown_entry(summary: Entry) -> Entry:
    """The configuration that a page shows first: the advised method's, if that was sampled."""
    entries = summary["uncertainty"]
    return next((entry for entry in entries if entry.get("shown")), entries[0])


def by_source(summary: Entry) -> list[Entry]:
    """The summary's `stability`; for a run of release 0.1.0, what it knew of that."""
    distinct = {(entry["method"], entry["dropout"]): entry for entry in summary["uncertainty"]}
    return summary.get("stability") or [
        {**entry, "source": "dropout", "control": None}
        | {
            "holding": sum(entry["maps"]["stable"].values()),
            "unmeasured": sum(entry["maps"]["unmeasured"].values()),
        }
        for entry in distinct.values()
    ]
