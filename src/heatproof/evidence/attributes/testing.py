"""The one test of an attribute: does it go with the label, does the model follow it, and what
does that cost?"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from heatproof.data.labels.tables import column_key
from heatproof.errors import some
from heatproof.evidence.attributes.attribute import DECLARED, Attribute, Cases, Origin
from heatproof.evidence.attributes.cells import cells_of
from heatproof.evidence.attributes.links import LEAST, Link, holds, links_of
from heatproof.evidence.attributes.measures import Comparison
from heatproof.evidence.attributes.results import (
    AttributeSearch,
    AttributeShortcut,
    Cell,
    NotTried,
    Tried,
    Verdict,
)
from heatproof.stats import Estimate, correlation

# With fewer unrelated cases than this against the link, or in a cell, nothing is concluded.
FEWEST = 5
# Where so small a share of the cases goes against the link, more of the same data would not help.
_HARDLY_ANY = 0.03
# A model is said not to follow an attribute if the pull is surely below the least that counts, or
# else is estimated below the first of these and is surely below the second.
_WEAK, _SURELY_WEAK = 0.55, 0.7
# Two attributes whose divisions of the images correlate so well are one finding.
_ALIKE = 0.7
_GRAVEST_FIRST = get_args(Verdict)


@dataclass(frozen=True)
class TestedAttribute:
    """`target` is the place of the row's class among the cases' classes."""

    attribute: Attribute
    target: int
    row: AttributeShortcut
    # The attributes that the row names as `together_with`.
    together: tuple[Attribute, ...] = ()

    @property
    def has_value(self) -> pd.Series:
        """By id, for each image whose group is known: whether that goes with the target."""
        return self.attribute.groups.dropna().isin(self.row.groups)

    def changed(self, **fields: Any) -> "TestedAttribute":
        return replace(self, row=replace(self.row, **fields))


def expected_name(attribute: str) -> str:
    """How `expected` lists an attribute, apart from the kinds of cue."""
    return f"attribute:{column_key(attribute)}"


def put_to_test(
    proposed: Sequence[Attribute | NotTried], cases: Cases, expected: Collection[str] = ()
) -> tuple[list[TestedAttribute], AttributeSearch]:
    """The attributes that go with a class or were asked for, gravest first; and what was tested.

    Of several classes, an attribute is reported for the one that it bears on most. Of findings,
    it is reported for each.
    """
    attributes = [one for one in proposed if isinstance(one, Attribute)]
    varied = [one for one in attributes if len(set(one.codes(cases.held_out.ids)) - {-1}) > 1]
    tests = len(varied) * len(cases.targets)
    links = {one: links_of(one, cases, tests) for one in varied}
    tested = _pulled(links, cases)
    if cases.exclusive:
        tested = list({one.attribute: one for one in reversed(tested)}.values())[::-1]
    verdicts = {one.attribute: one.row.verdict for one in reversed(tested)}
    tested = sorted(
        (_judged(one, expected) for one in _one_for_each_cause(tested, cases)), key=_rank
    )
    verdicts |= {one.attribute: one.row.verdict for one in reversed(tested)}
    search = AttributeSearch(
        images=len(cases.held_out.ids),
        units=len(np.unique(cases.held_out.unit)),
        tested=[
            Tried(a.name, a.origin, verdicts.get(a, "unlinked"), a.asked)
            for a in varied
            if links[a]
        ],
        not_tested=[one for one in proposed if isinstance(one, NotTried)]
        + [NotTried(a.name, a.origin, "constant") for a in attributes if not links.get(a)],
    )
    return tested, search


def tested_as_stated(attribute: Attribute, cases: Cases) -> TestedAttribute | None:
    """Alone, and whatever the held-out images have of it. None if it has but one value."""
    links = links_of(attribute, cases, 1)
    return _test(attribute, links[0][0], cases, 1) if links else None


def _pulled(links: dict[Attribute, list[list[Link]]], cases: Cases) -> list[TestedAttribute]:
    """Links rest on no prediction, so only those that hold count as tests of a pull. The inferred
    attributes are counted apart, or looking for them would hide a column."""
    linked = [
        (attribute, held or own[:1])
        for attribute, by_target in links.items()
        for own in by_target
        if (held := [link for link in own if holds(link.strength)]) or attribute.stated
    ]
    declared = [attribute.origin in DECLARED for attribute, _ in linked]
    found = []
    for attribute, own in linked:
        tests = declared.count(attribute.origin in DECLARED) * len(own)
        found.append(min((_test(attribute, link, cases, tests) for link in own), key=_rank))
    for attribute in (one for one in links if one.asked and links[one]):
        if not any(one.attribute is attribute for one in found):
            link = max((own[0] for own in links[attribute]), key=lambda link: link.strength.mean)
            found.append(_test(attribute, link, cases, 1).changed(verdict="unlinked"))
    return sorted(found, key=_rank)


def _rank(one: TestedAttribute) -> tuple[int, int, float]:
    """A column is named before a fact of the file, and that before a guess from the pixels."""
    row, origin = one.row, get_args(Origin).index(one.attribute.origin)
    return _GRAVEST_FIRST.index(row.verdict), min(origin, 2), -np.nan_to_num(row.pull_low)


def _test(attribute: Attribute, link: Link, cases: Cases, tests: int) -> TestedAttribute:
    target, held_out = link.target, cases.held_out
    codes, scores = attribute.codes(held_out.ids), cases.scores(target)
    truth, classes = cases.true_classes(target), cases.class_names(target)
    known, marked = (codes >= 0) & (truth >= 0), link.chosen[codes]
    is_target = held_out.truth[:, target] == 1
    in_class = Comparison.of(marked, np.where(known, cases.strata(target), -1), held_out.unit)
    in_group = Comparison.of(is_target, np.where(known, codes, -1), held_out.unit)
    pull, within = in_class.auroc(cases.pulled(target), tests), in_group.auroc(scores)
    with_cue, control, effect = in_class.means(cases.outputs(target), tests)
    effect = effect if cases.scale else effect.within(-1, 1)
    names = attribute.groups.cat.categories
    cells = cells_of(attribute, link, cases)
    filled = (cell for cell in cells if cell.images)
    worst = min(filled, key=_worst_first, default=None)
    whole = Comparison.of(is_target, np.where(truth >= 0, 0, -1), held_out.unit)
    valued = Comparison.of(is_target, np.where(known, 0, -1), held_out.unit)
    sides = [len(np.unique(held_out.unit[known & side])) for side in (marked, ~marked)]
    row = AttributeShortcut(
        attribute=attribute.name,
        origin=attribute.origin,
        description=attribute.description or attribute.name,
        asked=attribute.asked,
        caveats=list(attribute.caveats),
        value=_in_words(attribute, link.chosen),
        groups=list(names[link.chosen]),
        target=cases.classes[target],
        source=classes[1 - target] if cases.exclusive and len(classes) == 2 else None,
        scale=cases.scale,
        verdict=_verdict(pull, in_class.crossed, sides),
        crossed=in_class.crossed,
        link_images=link.images,
        **_named("link", link.strength),
        link_in_training=link.in_training,
        prevalence=link.prevalence,
        **_named("pull", pull),
        effect=effect.mean,
        low=effect.low,
        high=effect.high,
        with_cue=with_cue,
        control=control,
        images=int(known.sum()),
        **_named("auroc", whole.auroc(scores)),
        **_named("auroc_within", within),
        **_named("auroc_alone", valued.auroc(link.rates[codes])),
        worst_group=worst.accuracy if worst else np.nan,
        worst_cell=worst,
        cells=cells,
    )
    return TestedAttribute(attribute, target, row)


def _worst_first(cell: Cell) -> tuple[bool, float]:
    return cell.images < FEWEST, -cell.error if np.isnan(cell.accuracy) else cell.accuracy


def _named(name: str, figure: Estimate) -> dict[str, Any]:
    return {name: figure.mean, f"{name}_low": figure.low, f"{name}_high": figure.high}


def _verdict(pull: Estimate, crossed: int, sides: list[int]) -> Verdict:
    """`sides` counts the unrelated cases with the value and without, and `crossed` those of them
    that go against the link."""
    if crossed < FEWEST:
        return (
            "untestable"
            if min(sides) >= FEWEST and crossed <= _HARDLY_ANY * sum(sides)
            else "unclear"
        )
    if holds(pull):
        return "followed"
    weak = pull.high < LEAST or (pull.mean < _WEAK and pull.high < _SURELY_WEAK)
    return "not_followed" if weak else "unclear"


def _in_words(attribute: Attribute, chosen: np.ndarray) -> str:
    kinds = attribute.groups.cat
    ours, others = list(kinds.categories[chosen]), list(kinds.categories[~chosen])
    if kinds.ordered and len(ours) > 1:
        return f"{ours[0].partition(' to ')[0]} to {ours[-1].rpartition(' to ')[2]}"
    return f"not {some(others)}" if len(others) < len(ours) else some(ours)


def _one_for_each_cause(tested: Iterable[TestedAttribute], cases: Cases) -> list[TestedAttribute]:
    """`tested` come gravest first, and each is held against the findings before it."""
    kept: list[TestedAttribute] = []
    for one in tested:
        for at, earlier in enumerate(kept):
            if not cases.exclusive and earlier.target != one.target:
                continue
            if earlier.row.verdict != one.row.verdict or one.attribute.stated:
                continue
            if one.attribute.asked:  # It joins another by its scores, later.
                continue
            if _go_together(earlier, one, cases):
                names = [*earlier.row.together_with, one.attribute.name]
                together = (*earlier.together, one.attribute)
                kept[at] = replace(earlier.changed(together_with=names), together=together)
                break
            if one.row.verdict == "followed" and _explains(earlier, one, cases):
                kept.append(one.changed(verdict="explained", explained_by=earlier.attribute.name))
                break
        else:
            kept.append(one)
    return kept


def _go_together(first: TestedAttribute, second: TestedAttribute, cases: Cases) -> bool:
    """Any two that go with the label are somewhat alike, so the label's part is taken out."""
    sides = pd.DataFrame({0: first.has_value, 1: second.has_value}, dtype=float)
    sides = sides.reindex(cases.held_out.ids).assign(truth=cases.true_classes(first.target))
    sides = sides.dropna()
    if first.row.verdict != "untestable":
        sides = sides - sides.groupby("truth")[[0, 1]].transform("mean")
    return len(sides) > 1 and abs(correlation(sides[0].to_numpy(), sides[1].to_numpy())) >= _ALIKE


def _explains(cause: TestedAttribute, one: TestedAttribute, cases: Cases) -> bool:
    """Whether the pull of `one` is gone between cases of one class and one group of `cause`."""
    ids, truth = cases.held_out.ids, cases.true_classes(one.target)
    marked, groups = one.has_value.astype(float).reindex(ids), cause.attribute.codes(ids) + 1
    strata = np.where(marked.notna() & (truth >= 0), truth * (groups.max() + 1) + groups, -1)
    alike = Comparison.of((marked == 1).to_numpy(), strata, cases.held_out.unit)
    left = alike.auroc(cases.pulled(one.target))
    # Many small groups widen the interval, which alone explains nothing.
    return not (holds(left) or left.mean >= one.row.pull)


def _judged(one: TestedAttribute, expected: Collection[str]) -> TestedAttribute:
    row, vouched = one.row, one.attribute.is_vouched_for
    if any(expected_name(name) in expected for name in (row.attribute, *row.together_with)):
        return one.changed(expected=True)
    if row.verdict == "followed":
        return one.changed(confirmed=vouched, suspected=not vouched)
    return one.changed(suspected=row.verdict == "untestable")
