"""What the parts of the section on shortcuts share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from heatproof.analyses.shortcuts.cues.kinds import KINDS, Kind
from heatproof.analyses.shortcuts.results import CandidateResult, ShortcutResults
from heatproof.evidence.attributes.results import KIND, Through
from heatproof.files import typed
from heatproof.report.blocks import Block
from heatproof.report.page import Action
from heatproof.report.quantity import Quantity
from heatproof.report.source import Source
from heatproof.report.words import Entry, counted, listed

Standing = Literal["untestable", "confirmed", "suspected"]
CAN_REPAIR = "`heatproof repair` with --cues can try to train it out."


@dataclass(frozen=True)
class Suspect:
    """A shortcut to act on. `name` has at most three words, and follows "relies on". `proof`
    begins with the picture that the action names, and `detail` is folded away."""

    name: str
    standing: Standing
    action: Action
    proof: Callable[[Source], list[Block]]
    detail: Callable[[Source], list[Block]]


def cue_results(summary: Entry) -> ShortcutResults:
    """Without the rows of attributes. `shortcuts` is None where no cue was sought."""
    rows = summary.get("shortcuts")
    cues = [row for row in rows or () if row["kind"] != KIND]
    sought = cues or summary.get("shortcut_search") or not summary.get("attribute_search")
    return typed(
        ShortcutResults, {**summary, "shortcuts": cues if sought and rows is not None else None}
    )


def kind_named(name: str) -> Kind:
    """A run may have a kind that was never registered here."""
    return KINDS.get(name, Kind())


def noun(kind: str) -> str:
    return kind_named(kind).noun or kind


def rise(finding: CandidateResult | Through) -> Quantity:
    """The one figure of anything that was pasted or swapped into other images."""
    labels = f"labelled {finding.source}" if finding.source else "of other classes"
    measure = f"rise in the probability of {finding.target}"
    sample = f"{counted(finding.images, 'image')} {labels}"
    return Quantity.of(measure, vars(finding), sample, key="effect")


def list_name(finding: int) -> str:
    return f"shortcut-{finding}"


def sharing_in_words(models: list[str] | None) -> str | None:
    if models is None:
        return None
    return f"Also relied on by {listed(models)}." if models else "No other model shared it."
