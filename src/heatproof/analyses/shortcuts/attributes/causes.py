"""One cause is one finding: a cue and an attribute that are the same thing share a row."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd

from heatproof.analyses.shortcuts.attributes.naming import name_for
from heatproof.analyses.shortcuts.attributes.phrases import Phrases
from heatproof.analyses.shortcuts.attributes.through import acts_through
from heatproof.analyses.shortcuts.cohort import Cohort
from heatproof.analyses.shortcuts.cues.cue import Property
from heatproof.analyses.shortcuts.cues.marks import Mark, Spots
from heatproof.analyses.shortcuts.findings import kept_shortcut, shortcut_of
from heatproof.analyses.shortcuts.pictures import pictures_of
from heatproof.analyses.shortcuts.results import Shortcut
from heatproof.analyses.shortcuts.search import one_axis
from heatproof.analyses.shortcuts.testing import EFFORTS, Tested
from heatproof.data.masks.sources import Masks
from heatproof.evidence.analysis import Findings
from heatproof.evidence.attributes.measures import Comparison
from heatproof.evidence.attributes.results import Through
from heatproof.evidence.attributes.testing import TestedAttribute
from heatproof.files import typed
from heatproof.report.words import Entry
from heatproof.stats import correlation

# Inside a class, a cue tells an attribute at this AUROC: if it shows it, and if it is all but it.
_SHOWS, _IS = 0.75, 0.9
# An attribute is more than a cue whose swap gives less than this share of its effect.
_MOST_OF_IT = 0.5
_NO_WORSE, _MORE_OFTEN = 0.05, 0.15


def one_row_each(
    cohort: Cohort,
    attributes: Sequence[TestedAttribute],
    cues: Sequence[Tested],
    masks: Masks | None,
    expected: Collection[str],
    check: Entry | None,
    findings: Findings,
) -> tuple[list[TestedAttribute], list[Tested]]:
    """Those that keep a row of their own, the attributes with what they act through.

    A guess or a fact of the file that says no more than a cue gives way to it. A cue gives way to
    a declared attribute that it shows, whose row then keeps the cue.
    """
    effort, readings = EFFORTS[cohort.bench.scope.preset], cache(partial(_readings, cohort))
    # Patches that differ between patients cannot be looked for in other images.
    held = [one for one in cues if one.holds and not isinstance(one.candidate.cue, Spots)]
    held.sort(key=lambda one: -one.effect.mean)
    kept: list[TestedAttribute] = []
    merged: list[Tested] = []
    absorbed: dict[str | None, Tested] = {}
    turns = effort.attributes
    for one in attributes:
        row, picture, swapped = one.row, f"through-{len(kept) + 1}", None
        free = [cue for cue in held if cue not in merged]
        whole = [cue for cue in free if _restates(one, cue, readings(cue))]
        whole += [absorbed[row.explained_by]] if row.explained_by in absorbed else []
        shown = [cue for cue in free if _shows(one, readings(cue))]
        named = _is_named_by_user(one)
        # The disease can hide a pull: calipers lie on tumours, which draw the model the other way.
        open_question = named and row.verdict in ("unclear", "not_followed") and row.pull > 0.5
        if not (whole or shown) and turns and (row.confirmed or row.suspected or open_question):
            turns -= 1
            if swapped := acts_through(cohort, one.has_value, one.target, effort, masks, named):
                shown = [cue for cue in free if _is_again(swapped, cue)]
                whole = [cue for cue in shown if _accounts_for(cue, one)]
        if whole:
            whole[0].restated_by.append(row)
            absorbed[row.attribute] = whole[0]
            continue
        given = [cue for cue in shown if cue.candidate.cue.kind not in expected]
        if given and one.attribute.is_vouched_for:
            merged.append(given[0])
            one = _with_cue(one, kept_shortcut(cohort, given[0], picture, (), check, findings))
        elif swapped:
            findings.pictures[picture] = pictures_of(cohort, swapped)
            entry = replace(shortcut_of(cohort, swapped, ()), picture=picture)
            # Tone, texture and framing can be the disease: among nevi, the darker alarm more.
            # Where the user says what it is, a clear effect need only stand in for the pull.
            enough = (swapped.holds or open_question) and not one.attribute.is_doubted
            if enough and swapped.candidate.cue.serious and not shown:
                one = _confirmed(one)
            one = one.changed(through=replace(_through(entry), within=entry.source))
        kept.append(one)
    return kept, [cue for cue in cues if cue not in merged]


def name_cues(naming: Phrases, cohort: Cohort, cues: Sequence[Tested]) -> None:
    for one in cues:
        if one.holds and not isinstance(one.candidate.cue, Spots):
            one.guess = name_for(naming, _readings(cohort, one)["carried"])


def _is_named_by_user(one: TestedAttribute) -> bool:
    return any(own.asked and not own.is_doubted for own in (one.attribute, *one.together))


def _with_cue(one: TestedAttribute, entry: Shortcut) -> TestedAttribute:
    shared = ("cue", "accuracy_cost", "shared_with", "check_feature")
    own = {name: getattr(entry, name) for name in shared}
    return _confirmed(one).changed(through=_through(entry), **own)


def _confirmed(one: TestedAttribute) -> TestedAttribute:
    if one.row.confirmed or one.row.expected:
        return one
    return one.changed(verdict="followed", confirmed=True, suspected=False, confirmed_by="swap")


def _through(entry: Shortcut) -> Through:
    return typed(Through, vars(entry))


def _readings(cohort: Cohort, tested: Tested) -> pd.DataFrame:
    """By id: each image's class, whether it has the cue, and how much of it."""
    cue, target = tested.candidate.cue, tested.candidate.target
    scans = [*cohort.members(target), *cohort.sources(target, tested.candidate.source)]
    carried = cue.carried(scans)
    readings = {
        "truth": [cohort.truth(scan) for scan in scans],
        "carried": carried.astype(float),
        "amount": cue.scores(scans) if isinstance(cue, Property) else carried.astype(float),
    }
    rows = pd.DataFrame(readings, [scan.name for scan in scans])
    return rows.assign(is_target=(rows["truth"] == target).astype(float))


def _beside(one: TestedAttribute, readings: pd.DataFrame) -> pd.DataFrame:
    """With `has`, for the side of the attribute that goes with the cue's class."""
    rows = readings.join(one.has_value.rename("has"), how="inner")
    leans = len(rows) < 2 or _correlation(rows, "is_target") >= 0
    return rows if leans else rows.assign(has=~rows["has"])


def _correlation(rows: pd.DataFrame, column: str) -> float:
    return correlation(rows["has"].to_numpy(float), rows[column].to_numpy())


def _agreement(rows: pd.DataFrame) -> float:
    """Inside a class, since any two things that go with the label are somewhat alike."""
    within = Comparison.of(rows["has"].to_numpy(), rows["truth"].to_numpy(), np.arange(len(rows)))
    area = within.auroc(rows["amount"].to_numpy())
    return area.mean if area.low > 0.5 else 0.5


def _shows(one: TestedAttribute, readings: pd.DataFrame) -> bool:
    """Where the cases are too few for a pull, the cue's swaps stand in, if it is the attribute."""
    least = {"followed": _SHOWS, "unclear": _IS, "untestable": _IS}.get(one.row.verdict)
    if least is None or not one.attribute.is_vouched_for:
        return False
    return _agreement(_beside(one, readings)) >= least


def _is_again(swapped: Tested, known: Tested) -> bool:
    """Whether an attribute's donors handed on a cue that is known. A mark shows in the margin."""
    cue, other, groups = swapped.candidate.cue, known.candidate.cue, swapped.candidate.groups
    if not isinstance(other, Mark):
        return one_axis(cue, other)
    ours, theirs = (other.carried(scans).mean() for scans in (groups.carriers, groups.controls))
    return bool(cue.serious and abs(ours - theirs) >= _MORE_OFTEN)


def _accounts_for(cue: Tested, one: TestedAttribute) -> bool:
    """Never for a column or the user's own phrase, which the user knows by name."""
    groups, effect = cue.candidate.groups, cue.effect.mean
    if isinstance(cue.candidate.cue, Property):
        # Its controls are the far end of their class, so some of them have it too.
        effect /= 1 - np.fmin(groups.prevalence[1] / groups.share, 0.5)
    known = one.row.origin == "column" or one.row.asked
    return not known and not effect < _MOST_OF_IT * one.row.effect


def _restates(one: TestedAttribute, cue: Tested, readings: pd.DataFrame) -> bool:
    rows = _beside(one, readings)
    if len(rows) < 2 or not _accounts_for(cue, one):
        return False
    # A cue on a whole class does not vary inside it.
    as_well = _correlation(rows, "carried") >= _correlation(rows, "is_target") - _NO_WORSE
    return as_well or _agreement(rows) >= _SHOWS
