"""Through what does an attribute act? Inside one class, images without it get one property of
images with it. The class is the same on both sides, so what is handed on goes with the attribute.
"""

import pandas as pd
import torch

from heatproof.analyses.shortcuts.cohort import Cohort, Contrast, divided
from heatproof.analyses.shortcuts.cues.cue import Groups, Property, Side
from heatproof.analyses.shortcuts.cues.thin_marks import ThinMarks
from heatproof.analyses.shortcuts.search import marks_of, properties
from heatproof.analyses.shortcuts.testing import Candidate, Effort, Tested, put_to_test
from heatproof.data.masks.sources import Masks

# Two donors for each of the four blocks that an interval takes.
_FEWEST = 8
_SCREENED, _MARK_DONORS = 7, 8
_LEAST_EFFECT = 0.05
# A mark shows in the margin too, and a tint as well. The narrower kind is named if it comes close.
_CLOSE = 0.75


def _swaps(effort: Effort) -> tuple[int, int]:
    """To screen one kind, and to test the strongest."""
    return 3 * effort.screening // 5, 3 * effort.confirming // 4


def forwards(effort: Effort) -> int:
    """For one attribute, at most."""
    screening, confirming = _swaps(effort)
    return 2 * (_SCREENED * screening + confirming) + 1


def acts_through(
    cohort: Cohort,
    has: pd.Series,
    target: int,
    effort: Effort,
    masks: Masks | None,
    thin_marks: bool = False,
) -> Tested | None:
    """The property that moves the model most, if one clearly does.

    `has` says by id which images have the side of the attribute that goes with `target`.
    With `thin_marks`, those are tested first, as one more test.
    """
    rows = cohort.rows.assign(has=cohort.rows["id"].map(has)).dropna(subset="has")
    rows = rows[rows["truth"] >= 0].astype({"has": bool})
    counts = pd.crosstab(rows["truth"], rows["has"]).reindex(columns=[True, False], fill_value=0)
    counts = counts[counts.min(axis=1) >= _FEWEST]
    if counts.empty:
        return None
    screening, confirming = _swaps(effort)
    # One donor's marks go far, so the class with the most images to receive them is taken.
    within = int(counts[False].idxmax())
    if thin_marks and (side := _side(cohort, rows, within)):
        [marks] = _properties([ThinMarks], side, target, within)
        if found := _if_clear(put_to_test(cohort, marks, confirming, 1)):
            return found
    within = int(counts.min(axis=1).idxmax())
    if not (side := _side(cohort, rows, within)):
        return None
    candidates = _marks(cohort, side, target, within, masks)
    # A mark may as well be what the other side has, and stand for that side's class.
    if rivals := rows["truth"][~rows["has"] & (rows["truth"] != target)].mode().tolist():
        candidates += _marks(cohort, Side(side.sources, side.targets), rivals[0], within, masks)
    candidates = [*candidates, *_properties(properties(), side, target, within)][:_SCREENED]
    effects = pd.Series([put_to_test(cohort, one, screening, 1).effect.mean for one in candidates])
    if not effects.max() >= _LEAST_EFFECT / 2:
        return None
    close = effects[effects >= _CLOSE * effects.max()].sort_values(ascending=False)
    best = min((candidates[place] for place in close.index), key=lambda one: one.cue.order)
    # The few donors serve the screening too, so the interval allows for the choice.
    return _if_clear(put_to_test(cohort, best, confirming, len(candidates)))


def _side(cohort: Cohort, rows: pd.DataFrame, within: int) -> Side | None:
    own = rows[rows["truth"] == within]
    side = Side(*(cohort.readable(own["id"][own["has"] == value]) for value in (True, False)))
    return side if min(len(side.targets), len(side.sources)) >= _FEWEST else None


def _if_clear(tested: Tested) -> Tested | None:
    return tested if tested.effect.low > 0 and tested.effect.mean >= _LEAST_EFFECT else None


def _properties(
    kinds: list[type[Property]], side: Side, target: int, within: int
) -> list[Candidate]:
    """Those that tell the two sides apart best come first."""
    cues = [kind(side.targets, side.sources) for kind in kinds]
    # The attribute alone chooses the donors.
    groups = Groups(side.targets, side.sources, side.sources, (1, 0), 1)
    cues.sort(key=lambda cue: -cue.separation)
    return [Candidate(cue, target, within, groups) for cue in cues]


def _marks(
    cohort: Cohort, side: Side, target: int, within: int, masks: Masks | None
) -> list[Candidate]:
    """At most one. It must recur on one side only, so the model need not say where to look."""
    contrast = Contrast(target, within, *map(Side, divided(side.targets), divided(side.sources)))
    seen = contrast.screening.targets[:_MARK_DONORS]
    anywhere = {scan.name: torch.ones(1, *[2] * len(scan.size)) for scan in seen}
    return [
        Candidate(mark, target, within, mark.groups(side.targets, side.sources))
        for mark in marks_of(cohort, contrast, anywhere, masks)[:1]
    ]
