"""What the model looks at in a class when all known cues are taken out."""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from heatproof.analyses.shortcuts.cohort import Contrast
from heatproof.analyses.shortcuts.cues.cue import Cue, Side
from heatproof.analyses.shortcuts.cues.framing import Framing
from heatproof.analyses.shortcuts.relevance import (
    FORWARDS_PER_DONOR,
    lesion_masks,
    spots_at_peaks,
)
from heatproof.analyses.shortcuts.screening import MOST_DONORS, Lead, Tester
from heatproof.analyses.shortcuts.testing import Tested
from heatproof.data.masks.sources import Masks


def try_peaks(
    tester: Tester, contrasts: Sequence[Contrast], causes: Sequence[Cue], masks: Masks | None
) -> tuple[Tested, bool] | None:
    """The test of the strongest class's patches, and whether masks make them marks."""
    effort, cohort = tester.effort, tester.cohort
    donors = min(MOST_DONORS, effort.confirming // 2)
    room = effort.forwards - tester.forwards - (FORWARDS_PER_DONOR + 2) * donors - 1
    room -= 2 * effort.reversed
    task = cohort.bench.model.task
    contrasts = sorted(contrasts, key=lambda contrast: task.seems_absent(contrast.target))
    # Maps and masks are of the images as they are framed.
    causes = [cause for cause in causes if not isinstance(cause, Framing)]

    def spots(side: Side, lesions: dict[str, Tensor]) -> Cue:
        return spots_at_peaks(side.targets, tester.maps, lesions)

    leads, masked = [], set()
    for original in contrasts[: max(0, room // (2 * effort.screening))]:
        contrast = cohort.levelled(causes, original)
        lesions = lesion_masks(cohort, contrast.screening.targets, masks)
        masked |= {contrast.target} if lesions else set()
        leads.append(Lead.fixed(contrast, spots(contrast.screening, lesions)))
    leads = tester.screen(leads, "Screening patches")
    if not leads:
        return None
    lead = max(leads, key=lambda lead: (lead.contrast.target in masked, lead.effect))
    side, is_mark = lead.contrast.confirming, lead.contrast.target in masked
    lesions = lesion_masks(cohort, side.targets, masks) if is_mark else {}
    tester.look_at([scan for scan in side.targets if scan.name in lesions or not is_mark][:donors])
    tested = tester.test(replace(lead, cue=spots(side, lesions)), donors)
    tester.forwards += int(tested.holds)  # for its picture
    if is_mark and tested.holds:
        tester.add_cost(tested)
    return tested, is_mark
