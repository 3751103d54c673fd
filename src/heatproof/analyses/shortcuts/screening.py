"""What a search may spend, and the steps that spend it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import nan

from torch import Tensor

from heatproof.analyses.shortcuts.cohort import Cohort, Contrast
from heatproof.analyses.shortcuts.cues.cue import Cue, Property, Scan, Side
from heatproof.analyses.shortcuts.cues.marks import Spots
from heatproof.analyses.shortcuts.relevance import FORWARDS_PER_DONOR, relevance
from heatproof.analyses.shortcuts.swaps import effect_of, plan_swaps, run_swaps
from heatproof.analyses.shortcuts.testing import (
    Candidate,
    Effort,
    Tested,
    add_accuracy_cost,
    put_to_test,
)

MOST_DONORS = 24
_WORTH_A_TEST = 0.08


@dataclass(frozen=True)
class Lead:
    """`fit` makes the cue from a screening side, which may have lost other cues meanwhile."""

    contrast: Contrast
    fit: Callable[[Side], Cue]
    cue: Cue
    effect: float = 0.0

    @classmethod
    def of(cls, contrast: Contrast, kind: type[Property]) -> "Lead":
        def fit(side: Side) -> Cue:
            return kind(side.targets, side.sources)

        return cls(contrast, fit, fit(contrast.screening))

    @classmethod
    def fixed(cls, contrast: Contrast, cue: Cue) -> "Lead":
        return cls(contrast, lambda side: cue, cue)


class Tester:
    """Counts its `forwards`. `tests` is the number that an interval is corrected for."""

    def __init__(self, cohort: Cohort, effort: Effort) -> None:
        self.cohort, self.effort = cohort, effort
        self.forwards = self.tests = 0
        self.maps: dict[str, Tensor] = {}

    def look_at(self, donors: Sequence[Scan]) -> None:
        self.maps |= relevance(self.cohort, donors)
        self.forwards += FORWARDS_PER_DONOR * len(donors)

    def screen(self, leads: Sequence[Lead], title: str) -> list[Lead]:
        """Those that are worth a test, with their rough effects."""
        tests = []
        for lead in leads:
            side, target = lead.contrast.screening, lead.contrast.target
            groups = lead.cue.groups(side.targets, side.sources)
            tests.append(plan_swaps(self.cohort, lead.cue, groups, target, self.effort.screening))
        self.forwards += 2 * sum(map(len, tests))
        effects = (effect_of(results).mean for results in run_swaps(self.cohort, tests, title))
        screened = [replace(lead, effect=e) for lead, e in zip(leads, effects, strict=True)]
        return [lead for lead in screened if lead.effect >= _WORTH_A_TEST]

    def affords(self, forwards: int) -> bool:
        return self.forwards + forwards <= self.effort.forwards

    def test(self, lead: Lead, count: int | None = None) -> Tested:
        contrast, side = lead.contrast, lead.contrast.confirming
        groups = lead.cue.groups(side.targets, side.sources)
        if isinstance(lead.cue, Spots):
            # Every donor has a peak, so their share says nothing of how common the thing is.
            groups = replace(groups, prevalence=(nan, nan), share=1)
        candidate = Candidate(lead.cue, contrast.target, contrast.source, groups)
        tested = put_to_test(self.cohort, candidate, count or self.effort.confirming, self.tests)
        self.forwards += 2 * len(tested.swaps)
        return tested

    def add_cost(self, tested: Tested) -> None:
        groups = tested.candidate.groups
        self.forwards += add_accuracy_cost(self.cohort, tested, groups, self.effort.reversed)
