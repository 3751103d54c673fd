"""The proposer of every kind of cue: through a cheap screening, to one test for each cause."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from math import nan, prod

import numpy as np
from torch import Tensor

from heatproof.analyses.shortcuts.cohort import Cohort, Contrast, available, large_classes
from heatproof.analyses.shortcuts.cues import KINDS, registered
from heatproof.analyses.shortcuts.cues.cue import Cue, Property, Scan, Side
from heatproof.analyses.shortcuts.cues.framing import Framing
from heatproof.analyses.shortcuts.cues.margin import Margin
from heatproof.analyses.shortcuts.cues.mark_search import find_marks
from heatproof.analyses.shortcuts.cues.marks import Mark, Spots
from heatproof.analyses.shortcuts.cues.sameness import kept_edges, working_grid
from heatproof.analyses.shortcuts.relevance import (
    FORWARDS_PER_DONOR,
    lesion_masks,
    relevance,
    spots_at_peaks,
)
from heatproof.analyses.shortcuts.swaps import effects_from, plan_swaps
from heatproof.analyses.shortcuts.testing import (
    EFFORTS,
    Candidate,
    Effort,
    Tested,
    add_accuracy_cost,
    put_to_test,
)
from heatproof.data.masks.sources import Masks
from heatproof.evidence.analysis import Plan
from heatproof.evidence.bench import Bench
from heatproof.report.words import listed

# A cue is the echo of an earlier one if less than this share of its effect is left without that.
_ECHO = 0.4
# Two classes differ from the others in one way if their differences have this cosine, or its
# opposite: where one class is brighter than the rest, the rest are darker than it.
_ONE_AXIS = 0.7
# A pattern with this share of its area on the masks is the lesion.
_ON_LESIONS = 0.3
_MOST_DONORS = 24
_WORTH_A_TEST = 0.08
# For the plan: how many leads are tested, and the pace of seeking one class's marks.
_USUAL_TESTS, _CELLS_PER_SECOND = 2, 25_000


def properties() -> list[type[Property]]:
    return [cue for cue in registered() if issubclass(cue, Property)]


def kinds_plan(bench: Bench, aimed: bool) -> Plan:
    """What a search is likely to take; one that is `aimed` has one target."""
    effort = EFFORTS[bench.scope.preset]
    classes = min(len(large_classes(available(bench))), effort.classes)
    if classes < 2:
        return Plan(listed(KINDS), 0)
    targets = 1 if aimed else classes
    contrasts = targets + effort.pairs * (classes > 2)
    leads = min(contrasts * len(properties()), effort.leads) + targets
    forwards = FORWARDS_PER_DONOR * min(targets * _MOST_DONORS, effort.donors)
    forwards += leads * effort.screening + _USUAL_TESTS * 2 * effort.confirming
    cells = targets * prod(working_grid(bench.loader.preprocessing.size))
    return Plan(listed(KINDS), forwards, cells / _CELLS_PER_SECOND)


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


class Search:
    """`causes` are the cues known so far: each is taken out of the donors of every later test."""

    def __init__(
        self, cohort: Cohort, effort: Effort, masks: Masks | None, causes: Collection[Cue] = ()
    ) -> None:
        self._cohort, self._effort, self._masks = cohort, effort, masks
        self.causes = list(causes)
        # `tests` is the number that an interval is corrected for.
        self.forwards = self.tests = 0
        self._maps: dict[str, Tensor] = {}
        self.tested: list[Tested] = []
        self.unsettled: list[Tested] = []
        self.screened = self.unscreened = self.untested = 0
        self._held: dict[Tested, Lead] = {}

    def run(self, contrasts: Sequence[Contrast]) -> "Search":
        effort = self._effort
        each_class = list({c.target: c for c in reversed(contrasts)}.values())[::-1]
        # Seeking a window in a volume costs as much as many forwards.
        most = _MOST_DONORS // (2 if self._cohort.bench.loader.preprocessing.volumes else 1)
        count = min(most, effort.donors // len(each_class))
        self._look_at([scan for c in each_class for scan in c.screening.targets[:count]])
        _survey(contrasts)
        leads = [
            Lead.fixed(contrast, mark)
            for contrast in each_class
            for mark in marks_of(self._cohort, contrast, self._maps, self._masks)
        ]
        fitted = [Lead.of(contrast, kind) for contrast in contrasts for kind in properties()]
        leads += sorted(fitted, key=lambda lead: -lead.cue.separation)
        self.screened = min(len(leads), effort.leads)
        self.unscreened = len(leads) - self.screened
        leads = self._distinct(self._screen(leads[: effort.leads], "Screening cues"))
        leads.sort(key=lambda lead: lead.cue.order)
        # One more for the patches at the peaks.
        self.tests = min(len(leads), effort.tests) + 1
        for lead in leads:
            self._follow(lead)
        self._drop_echoes_of_margins()
        self._try_peaks(each_class)
        return self

    def _distinct(self, leads: list[Lead]) -> list[Lead]:
        """The strongest first, and of those that tell one difference from either end, one."""
        task = self._cohort.bench.model.task

        def rank(lead: Lead) -> float:
            # Where both ends are as strong, it is told from the side of the finding.
            target = lead.contrast.target
            weight = 0.6 if task.seems_absent(target) else 1.2 if target == task.positive else 1
            return -lead.effect * weight

        kept: list[Lead] = []
        for lead in sorted(leads, key=rank):
            if not any(one_axis(lead.cue, other.cue) for other in kept):
                kept.append(lead)
        return kept

    def _follow(self, lead: Lead) -> None:
        effort, unlevelled = self._effort, lead
        cost = 2 * (effort.screening + effort.confirming + effort.reversed) + 1
        if len(self.tested) == effort.tests or not self._affords(cost):
            self.untested += 1
            return
        if causes := [c for c in self.causes if c.kind != lead.cue.kind or isinstance(c, Mark)]:
            left = self._without(causes, lead)
            if left is None:
                return
            lead = left
        tested = self._test(lead)
        if tested.results.empty:
            return
        self.tested.append(tested)
        if tested.holds:
            self.causes.append(lead.cue)
            self._held[tested] = unlevelled
            self.forwards += 1  # for its picture
            self._add_cost(tested)

    def _without(self, causes: Sequence[Cue], lead: Lead) -> Lead | None:
        """The lead with these causes taken out of its donors; None if it was only their echo."""
        contrast = self._cohort.levelled(causes, lead.contrast)
        again = replace(lead, contrast=contrast, cue=lead.fit(contrast.screening))
        left = self._screen([again], f"Is it a cue of its own: {lead.cue.kind}")
        return left[0] if left and left[0].effect >= _ECHO * lead.effect else None

    def _drop_echoes_of_margins(self) -> None:
        """A margin is tested last, so one that holds all the same may be behind an earlier cue."""
        margins = [cue for one in self._held if isinstance(cue := one.candidate.cue, Margin)]
        for one, lead in self._held.items() if margins else ():
            earlier = isinstance(lead.cue, Property) and not isinstance(lead.cue, Margin)
            if (
                earlier
                and self._affords(2 * self._effort.screening)
                and not self._without(margins, lead)
            ):
                self.tested.remove(one)

    def _try_peaks(self, contrasts: Sequence[Contrast]) -> None:
        """What the model looks at in the strongest class, when all known cues are taken out."""
        effort, cohort = self._effort, self._cohort
        donors = min(_MOST_DONORS, effort.confirming // 2)
        room = effort.forwards - self.forwards - (FORWARDS_PER_DONOR + 2) * donors - 1
        room -= 2 * effort.reversed
        task = cohort.bench.model.task
        contrasts = sorted(contrasts, key=lambda contrast: task.seems_absent(contrast.target))
        # Maps and masks are of the images as they are framed.
        causes = [cause for cause in self.causes if not isinstance(cause, Framing)]
        leads, masked = [], set()
        for original in contrasts[: max(0, room // (2 * effort.screening))]:
            contrast = cohort.levelled(causes, original)
            targets = contrast.screening.targets
            if lesions := lesion_masks(cohort, targets, self._masks):
                masked.add(contrast.target)
            leads.append(Lead.fixed(contrast, spots_at_peaks(targets, self._maps, lesions)))
        if not (leads := self._screen(leads, "Screening patches")):
            return
        lead = max(leads, key=lambda lead: (lead.contrast.target in masked, lead.effect))
        # Off the masks, it is a mark.
        targets, is_mark = lead.contrast.confirming.targets, lead.contrast.target in masked
        lesions = lesion_masks(cohort, targets, self._masks) if is_mark else {}
        self._look_at([scan for scan in targets if scan.name in lesions or not is_mark][:donors])
        tested = self._test(replace(lead, cue=spots_at_peaks(targets, self._maps, lesions)), donors)
        if is_mark and not tested.results.empty:
            self.tested.append(tested)
        if tested.holds:
            self.forwards += 1  # for its picture
            if is_mark:
                self._add_cost(tested)
            else:
                self.unsettled.append(tested)

    def _look_at(self, donors: Sequence[Scan]) -> None:
        self._maps |= relevance(self._cohort, donors)
        self.forwards += FORWARDS_PER_DONOR * len(donors)

    def _screen(self, leads: Sequence[Lead], title: str) -> list[Lead]:
        """Those that are worth a test, with their rough effects."""
        tests = []
        for lead in leads:
            side, target = lead.contrast.screening, lead.contrast.target
            groups = lead.cue.groups(side.targets, side.sources)
            tests.append(plan_swaps(self._cohort, lead.cue, groups, target, self._effort.screening))
        effects, forwards = effects_from(_WORTH_A_TEST, self._cohort, tests, title)
        self.forwards += forwards
        return [replace(leads[at], effect=effect) for at, effect in effects.items()]

    def _affords(self, forwards: int) -> bool:
        return self.forwards + forwards <= self._effort.forwards

    def _test(self, lead: Lead, count: int | None = None) -> Tested:
        contrast, side = lead.contrast, lead.contrast.confirming
        groups = lead.cue.groups(side.targets, side.sources)
        if isinstance(lead.cue, Spots):
            # Every donor has a peak, so their share says nothing of how common the thing is.
            groups = replace(groups, prevalence=(nan, nan), share=1)
        candidate = Candidate(lead.cue, contrast.target, contrast.source, groups)
        tested = put_to_test(self._cohort, candidate, count or self._effort.confirming, self.tests)
        self.forwards += 2 * len(tested.swaps)
        return tested

    def _add_cost(self, tested: Tested) -> None:
        groups = tested.candidate.groups
        self.forwards += add_accuracy_cost(self._cohort, tested, groups, self._effort.reversed)


def marks_of(
    cohort: Cohort, contrast: Contrast, maps: Mapping[str, Tensor], masks: Masks | None
) -> list[Mark]:
    """Those that recur among its targets, and lie off the `masks`."""
    side = contrast.screening
    marks = find_marks(side, contrast.confirming, maps)
    lesions = lesion_masks(cohort, side.targets, masks) if marks else {}

    def on_lesions(mark: Mark) -> bool:
        masked = [s for s in mark.groups(side.targets, side.sources).carriers if s.name in lesions]
        shares = [float(lesions[scan.name][mark.region(scan)].float().mean()) for scan in masked]
        return bool(shares and np.median(shares) > _ON_LESIONS)

    return [mark for mark in marks if not on_lesions(mark)]


def _survey(contrasts: Sequence[Contrast]) -> None:
    """All measures of one image, and then of the next: few volumes stay in memory at once."""
    for side in (contrast.screening for contrast in contrasts):
        for scan in (*side.targets, *side.sources):
            kept_edges(scan, working_grid(scan.size))
            for kind in properties():
                kind.survey(scan)


def one_axis(first: Cue, second: Cue) -> bool:
    if first.kind != second.kind or not isinstance(first, Property):
        return False
    assert isinstance(second, Property)
    lengths = np.linalg.norm(first.direction) * np.linalg.norm(second.direction)
    return bool(abs(first.direction @ second.direction) >= _ONE_AXIS * lengths)
