"""What the pages of cues and of content both read and say."""

from heatproof.analyses.shortcuts.results import (
    CandidateResult,
    ShortcutResults,
)
from heatproof.evidence.attributes.results import (
    KIND,
)
from heatproof.files import typed
from heatproof.report.words import (
    Entry,
    listed,
)


def cue_results(summary: Entry) -> ShortcutResults:
    """Without the rows of attributes. `shortcuts` is None where no cue was sought."""
    rows = summary.get("shortcuts")
    cues = [row for row in rows or () if row["kind"] != KIND]
    sought = cues or summary.get("shortcut_search") or not summary.get("attribute_search")
    return typed(
        ShortcutResults, {**summary, "shortcuts": cues if sought and rows is not None else None}
    )


def effect_in_words(finding: CandidateResult, subject: str = "it") -> str:
    into = f"images labelled {finding.source}" if finding.source else "images of other classes"
    return f"{into}, {subject} changes the probability of {finding.target} by {finding.in_words}"


def table_cells(finding: CandidateResult, label: str) -> list[str]:
    return [finding.source or "other classes", label.lower(), finding.in_words]


def sharing_in_words(models: list[str] | None) -> str | None:
    if models is None:
        return None
    return (
        f"Also relied on by {listed(models)}."
        if models
        else "No other model was found to share it."
    )
