"""The proposer of every kind of cue: through a cheap screening, to one test for each cause."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from heatproof.analyses.shortcuts.cohort import Cohort, Contrast
from heatproof.analyses.shortcuts.cues import registered
from heatproof.analyses.shortcuts.cues.cue import Cue, Property
from heatproof.analyses.shortcuts.cues.margin import Margin
from heatproof.analyses.shortcuts.cues.mark_search import find_marks
from heatproof.analyses.shortcuts.cues.marks import Mark
from heatproof.analyses.shortcuts.cues.sameness import kept_edges, working_grid
from heatproof.analyses.shortcuts.peaks import try_peaks
from heatproof.analyses.shortcuts.relevance import lesion_masks
from heatproof.analyses.shortcuts.screening import MOST_DONORS, Lead, Tester
from heatproof.analyses.shortcuts.testing import Effort, Tested
from heatproof.data.masks.sources import Masks

# A cue is the echo of an earlier one if less than this share of its effect is left without that.
_ECHO = 0.4
# Two classes differ from the others in one way if their differences have this cosine, or its
# opposite: where one class is brighter than the rest, the rest are darker than it.
_ONE_AXIS = 0.7
# A pattern with this share of its area on the masks is the lesion.
_ON_LESIONS = 0.3


def properties() -> list[type[Property]]:
    return [cue for cue in registered() if issubclass(cue, Property)]


class Search:
    """`causes` are the cues known so far: each is taken out of the donors of every later test."""

    def __init__(
        self, cohort: Cohort, effort: Effort, masks: Masks | None, causes: Collection[Cue] = ()
    ) -> None:
        self._cohort, self._effort, self._masks = cohort, effort, masks
        self.tester, self.causes = Tester(cohort, effort), list(causes)
        self.tested: list[Tested] = []
        # Patches that move the prediction and do not repeat: the finding itself, or an artefact.
        self.unsettled: list[Tested] = []
        self.screened = self.unscreened = self.untested = 0
        self._held: dict[Tested, Lead] = {}

    def run(self, contrasts: Sequence[Contrast]) -> "Search":
        effort = self._effort
        each_class = list({c.target: c for c in reversed(contrasts)}.values())[::-1]
        # Seeking a window in a volume costs as much as many forwards.
        most = MOST_DONORS // (2 if self._cohort.bench.loader.preprocessing.volumes else 1)
        count = min(most, effort.donors // len(each_class))
        self.tester.look_at([scan for c in each_class for scan in c.screening.targets[:count]])
        _survey(contrasts)
        leads = [lead for contrast in each_class for lead in self._marks(contrast)]
        fitted = [Lead.of(contrast, kind) for contrast in contrasts for kind in properties()]
        leads += sorted(fitted, key=lambda lead: -lead.cue.separation)
        self.screened = min(len(leads), effort.leads)
        self.unscreened = len(leads) - self.screened
        leads = self._distinct(self.tester.screen(leads[: effort.leads], "Screening cues"))
        leads.sort(key=lambda lead: lead.cue.order)
        # One more for the patches at the peaks.
        self.tester.tests = min(len(leads), effort.tests) + 1
        for lead in leads:
            self._follow(lead)
        self._drop_echoes_of_margins()
        if found := try_peaks(self.tester, each_class, self.causes, self._masks):
            patches, are_marks = found
            if are_marks and not patches.results.empty:
                self.tested.append(patches)
            elif patches.holds:
                self.unsettled.append(patches)
        return self

    def _marks(self, contrast: Contrast) -> list[Lead]:
        side = contrast.screening
        marks = find_marks(side, contrast.confirming, self.tester.maps)
        lesions = lesion_masks(self._cohort, side.targets, self._masks) if marks else {}

        def on_lesions(mark: Mark) -> bool:
            masked = [
                s for s in mark.groups(side.targets, side.sources).carriers if s.name in lesions
            ]
            shares = [
                float(lesions[scan.name][mark.region(scan)].float().mean()) for scan in masked
            ]
            return bool(shares and np.median(shares) > _ON_LESIONS)

        return [Lead.fixed(contrast, mark) for mark in marks if not on_lesions(mark)]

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
            if not any(_one_axis(lead.cue, other.cue) for other in kept):
                kept.append(lead)
        return kept

    def _follow(self, lead: Lead) -> None:
        effort, unlevelled = self._effort, lead
        cost = 2 * (effort.screening + effort.confirming + effort.reversed) + 1
        if len(self.tested) == effort.tests or not self.tester.affords(cost):
            self.untested += 1
            return
        if causes := [c for c in self.causes if c.kind != lead.cue.kind or isinstance(c, Mark)]:
            left = self._without(causes, lead)
            if left is None:
                return
            lead = left
        tested = self.tester.test(lead)
        if tested.results.empty:
            return
        self.tested.append(tested)
        if tested.holds:
            self.causes.append(lead.cue)
            self._held[tested] = unlevelled
            self.tester.forwards += 1  # for its picture
            self.tester.add_cost(tested)

    def _without(self, causes: Sequence[Cue], lead: Lead) -> Lead | None:
        """The lead with these causes taken out of its donors; None if it was only their echo."""
        contrast = self._cohort.levelled(causes, lead.contrast)
        again = replace(lead, contrast=contrast, cue=lead.fit(contrast.screening))
        left = self.tester.screen([again], f"Is it a cue of its own: {lead.cue.kind}")
        return left[0] if left and left[0].effect >= _ECHO * lead.effect else None

    def _drop_echoes_of_margins(self) -> None:
        """A margin is tested last, so one that holds all the same may be behind an earlier cue."""
        margins = [cue for one in self._held if isinstance(cue := one.candidate.cue, Margin)]
        for one, lead in self._held.items() if margins else ():
            earlier = isinstance(lead.cue, Property) and not isinstance(lead.cue, Margin)
            if (
                earlier
                and self.tester.affords(2 * self._effort.screening)
                and not self._without(margins, lead)
            ):
                self.tested.remove(one)


def _survey(contrasts: Sequence[Contrast]) -> None:
    """All measures of one image, and then of the next: few volumes stay in memory at once."""
    for side in (contrast.screening for contrast in contrasts):
        for scan in (*side.targets, *side.sources):
            kept_edges(scan, working_grid(scan.size))
            for kind in properties():
                kind.survey(scan)


def _one_axis(first: Cue, second: Cue) -> bool:
    if first.kind != second.kind or not isinstance(first, Property):
        return False
    assert isinstance(second, Property)
    lengths = np.linalg.norm(first.direction) * np.linalg.norm(second.direction)
    return bool(abs(first.direction @ second.direction) >= _ONE_AXIS * lengths)
