"""When an attribute that was inferred from pixels is dropped, suspected or confirmed."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import get_args

import numpy as np
import pandas as pd

from heatproof.analyses.shortcuts.attributes.blind import (
    TOO_WELL,
    Inferred,
    kept_as,
    propose,
    tells,
)
from heatproof.analyses.shortcuts.attributes.looks import looks_of
from heatproof.analyses.shortcuts.results import DESCRIPTIONS
from heatproof.data.masks.sources import Masks
from heatproof.evidence.analysis import Findings
from heatproof.evidence.attributes.attribute import Cases
from heatproof.evidence.attributes.links import LEAST
from heatproof.evidence.attributes.measures import Comparison
from heatproof.evidence.attributes.results import AttributeSearch, NotTried, Tried, Verdict
from heatproof.evidence.attributes.testing import TestedAttribute, put_to_test
from heatproof.evidence.attributes.wording import likeliness
from heatproof.evidence.bench import Bench
from heatproof.stats import correlation
from heatproof.store.folder import npz

# A model that follows a look at less cost than this, in AUROC, has learnt the disease too.
_LEAST_COST = 0.02
# The AUROC at which a score is another attribute: inside the classes, or else over all images.
_MATCHES, _MATCHES_OVERALL = 0.7, 0.9
# The user's own phrase gives up its row only for a closer match.
_MATCHES_ASKED = 0.8
# Scores with and without the masked pixels must correlate so well, in each class that has masks.
_UNCHANGED = 0.8
_FEWEST_MASKED = 12
# What surrounds a finding says a little of it, so even a sound model has some pull there.
_PULL_OFF_MASKS = 0.75


def with_inferred(
    bench: Bench,
    cases: Cases,
    tested: Sequence[TestedAttribute],
    guesses: Sequence[TestedAttribute],
    search: AttributeSearch,
    masks: Masks | None,
    expected: Collection[str],
    findings: Findings,
) -> tuple[list[TestedAttribute], AttributeSearch]:
    """Adds to what is `tested` already, whose names are not used again. The `guesses` are the
    built-in phrases, which are merged with the looks."""
    taken = {one.attribute for one in search.tested}
    names = [name for name in DESCRIPTIONS if name not in taken]
    if (proposals := propose(bench, cases)) is None:
        untried = [NotTried(name, "frame", "too_few") for name in names]
        kept = one_for_each_cause(tested, guesses, cases)
        return kept, replace(search, not_tested=[*search.not_tested, *untried])
    proposed = [one for one in proposals if one.name in names]
    enter_scores(proposed, cases, findings)
    own, own_search = put_to_test(proposed, cases, expected)
    suspicious = [
        one.changed(confirmed=True, suspected=False, confirmed_by="masks")
        if masks and one.row.suspected and _off_masks(one, bench, cases, masks)
        else one
        for one in filter(is_suspicious, own)
    ]
    followed = [one for one in guesses if one.row.verdict == "followed"]
    ranked = sorted([*followed, *suspicious], key=lambda one: -likeliness(one.row))
    kept = one_for_each_cause(tested, ranked, cases)
    # These come last, so that a name which fits in part hides no look that the model follows.
    kept = one_for_each_cause(kept, [o for o in guesses if o.row.verdict != "followed"], cases)
    tried = {one.attribute: one for one in own_search.tested}
    all_tried = [tried.get(name, Tried(name, "frame", "unlinked")) for name in names]
    kept.sort(key=lambda one: get_args(Verdict).index(one.row.verdict))
    return kept, replace(search, tested=[*search.tested, *all_tried])


def enter_scores(attributes: Sequence[object], cases: Cases, findings: Findings) -> None:
    """Of those that are inferred: the held-out images' scores, and the scorer for other images."""
    tables = [findings.tables["attributes"]] if "attributes" in findings.tables else []
    for one in (one for one in attributes if isinstance(one, Inferred)):
        scores = one.scores.reindex(cases.held_out.ids).dropna()
        columns = {"id": scores.index, "attribute": one.name, "value": scores.to_numpy()}
        tables.append(pd.DataFrame(columns))
        findings.files[f"{kept_as(one.name)}.npz"] = partial(npz, one.scorer.arrays())
    if tables:
        findings.tables["attributes"] = pd.concat(tables, ignore_index=True)


def is_suspicious(one: TestedAttribute) -> bool:
    row = one.row
    if row.verdict == "untestable":
        # The look is then the class itself, which is news only of the edge.
        return row.attribute == "edge"
    flatters = row.auroc_low > 0.5 and row.auroc - row.auroc_within >= _LEAST_COST
    # A sign of the disease would tell the class in the held-out images too. A look was fitted to
    # the training images, but a phrase was not, so for that a clearly weaker link there is enough.
    weaker = row.origin == "words" and row.auroc_alone_high < row.link_low
    only_in_training = row.link_in_training and (row.auroc_alone < LEAST or weaker)
    return row.verdict == "followed" and (flatters or only_in_training)


def one_for_each_cause(
    known: Sequence[TestedAttribute],
    inferred: Sequence[TestedAttribute],
    cases: Cases,
) -> list[TestedAttribute]:
    """Each of the `inferred` joins the earlier finding that it matches best, if there is one.

    A column that the model does not follow also says why the pixels told the class so well.
    """
    kept = list(known)
    for one in sorted(inferred, key=lambda one: not one.row.confirmed):
        assert isinstance(one.attribute, Inferred)
        matches = {
            place: _match(one.attribute.scores, earlier, cases)
            for place, earlier in enumerate(kept)
            if _may_join(one, earlier)
        }
        place = max(matches, key=matches.__getitem__, default=None)
        if place is None or matches[place] < (_MATCHES_ASKED if one.row.asked else _MATCHES):
            kept.append(one)
            continue
        earlier = kept[place]
        names = [*earlier.row.together_with, one.row.attribute, *one.row.together_with]
        together = (*earlier.together, one.attribute, *one.together)
        kept[place] = replace(earlier.changed(together_with=names), together=together)
    return kept


def _may_join(one: TestedAttribute, earlier: TestedAttribute) -> bool:
    """A name that may not fit takes part in no other finding."""
    if one.attribute.is_doubted or earlier.attribute.is_doubted:
        return False
    settled = earlier.row.verdict in ("followed", "untestable", "not_followed")
    return settled or (one.row.asked and one.row.verdict == earlier.row.verdict)


def _match(scores: pd.Series, other: TestedAttribute, cases: Cases) -> float:
    """How well the scores tell the other attribute, either way round. Any two things that go with
    the label are somewhat alike, so it is measured inside the classes where that can be done."""
    ids, inside = cases.held_out.ids, other.row.verdict != "untestable"
    has, own = other.has_value.astype(float).reindex(ids), scores.reindex(ids)
    classes = cases.true_classes(other.target) if inside else 0
    strata = np.where(has.notna() & own.notna(), classes, -1)
    area = Comparison.of((has == 1).to_numpy(), strata, cases.held_out.unit).auroc(own.to_numpy())
    match, surely = max(area.mean, 1 - area.mean), area.low > 0.5 or area.high < 0.5
    return match if surely and (inside or match >= _MATCHES_OVERALL) else 0.5


def _off_masks(one: TestedAttribute, bench: Bench, cases: Cases, masks: Masks) -> bool:
    """Whether the attribute is all there, and as suspicious, with the masked pixels left out.

    The scorer is not fitted again, or it could learn the masks' outlines.
    """
    ids, proposal = cases.held_out.ids, one.attribute
    assert isinstance(proposal, Inferred)
    rows = pd.DataFrame({"truth": cases.true_classes(one.target)}, ids)
    rows = rows.assign(masked=[name in masks for name in ids], before=proposal.scores).dropna()
    # A class with no mask at all is taken to have no finding.
    rows = rows[rows["masked"] | ~rows.groupby("truth")["masked"].transform("any")]
    read, looks = looks_of(bench, rows.index.to_series(), masks)
    if read.empty:
        return False
    after = pd.Series(proposal.scorer.scores(looks[proposal.name]), read)
    rows = rows.assign(after=after).dropna()
    classes = [
        own for _, own in rows[rows["masked"]].groupby("truth") if len(own) >= _FEWEST_MASKED
    ]
    alike = [correlation(own["before"].to_numpy(), own["after"].to_numpy()) for own in classes]
    is_target = (rows["truth"] == one.target).to_numpy()
    strength = tells(rows["after"].to_numpy(), is_target, proposal.origin)
    if min(alike, default=0) < _UNCHANGED or not strength >= TOO_WELL[proposal.origin]:
        return False
    again, _ = put_to_test([Inferred.of(proposal.scorer, proposal.origin, after)], cases)
    followed = (own for own in again if own.row.verdict == "followed" and is_suspicious(own))
    return any(own.row.pull >= _PULL_OFF_MASKS for own in followed)
