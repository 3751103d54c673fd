"""What became of a cue or an attribute, in the one shape that the page reads."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from heatproof.report.blocks import Block
from heatproof.report.page import Action
from heatproof.report.quantity import Quantity
from heatproof.report.source import Source

SIDES = ("before", "after")


@dataclass(frozen=True)
class Outcome:
    """What is not `repaired` has an `action`. The `evidence` opens with its picture."""

    finding: int
    name: str
    repaired: bool | None
    label: str
    text: str
    action: Action | None
    to_collect: str
    evidence: Callable[[Source], Iterable[Block]]


def changed(before: Quantity, after: Quantity) -> Quantity:
    return replace(after, baseline=replace(before, measure="before the repair"))


def verdict_word(repaired: bool | None) -> str:
    return {False: "Not repaired", None: "Unverified", True: "Repaired"}[repaired]
