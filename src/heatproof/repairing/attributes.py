"""The attributes to repair, with this data's values, and whether the model follows each."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from heatproof.analyses.shortcuts.attributes.stored import (
    as_stated,
    for_model,
    of_other_classes,
    with_values,
)
from heatproof.analyses.shortcuts.results import Shortcut
from heatproof.errors import UsageError
from heatproof.evidence.attributes.attribute import Cases
from heatproof.evidence.attributes.cases import declared_attributes
from heatproof.evidence.attributes.links import LEAST
from heatproof.evidence.attributes.measures import Comparison
from heatproof.evidence.attributes.results import AttributeShortcut, Prevalence
from heatproof.evidence.attributes.testing import FEWEST, TestedAttribute, tested_as_stated
from heatproof.evidence.bench import Bench
from heatproof.repairing.choosing import Wanted, left_alone
from heatproof.repairing.results import LeftAlone


@dataclass(frozen=True, eq=False)
class Followed:
    """`before` is its test on the model as it is, and `in_training` has its `sides` there. A
    cure goes by the training images' `groups`.

    One that only `stands_for_cue` gives a head something to go by, and the cue's proof is its own.
    """

    before: TestedAttribute
    in_training: np.ndarray
    groups: np.ndarray
    # Whether enough training images break the link.
    is_curable: bool
    stands_for_cue: bool


def sides(tested: TestedAttribute, ids: pd.Index | pd.Series) -> np.ndarray:
    """1 for an image in the groups that go with the target, 0 in the others, -1 if unknown."""
    return tested.has_value.astype(int).reindex(ids, fill_value=-1).to_numpy()


def choose_attributes(
    wanted: Wanted,
    cured_cues: Sequence[Shortcut],
    bench: Bench,
    cases: Cases,
    training: pd.DataFrame,
    words_model: str | None,
) -> tuple[list[Followed], list[LeftAlone]]:
    """Whether the model follows one is asked of the held-out `cases`, since a network that has
    learnt its training images by heart shows no pull there."""
    numbers = {row.finding for row in wanted.attributes}
    absorbing = [cue for cue in cured_cues if cue.attribute and cue.finding not in numbers]
    rows = for_model(wanted.attributes, bench)
    if wanted.attributes and not rows:
        raise UsageError(of_other_classes(wanted.attributes))
    declared = declared_attributes(bench, cases) if rows or absorbing else []
    ids = cases.held_out.ids.union(pd.Index(training["id"]))

    def followed(row: AttributeShortcut, stands_for_cue: bool) -> Followed:
        attribute = with_values(row, wanted.run, bench, declared, words_model, ids)
        if (tested := tested_as_stated(as_stated(row, attribute), cases)) is None:
            raise UsageError("the images of one class have no value for it. Give them one.")
        tested = tested.changed(finding=row.finding, guess=row.guess)
        tested = tested.changed(together_with=row.together_with)
        own = sides(tested, training["id"])
        strata, unit = np.where(own >= 0, training["truth"], -1), pd.factorize(training["unit"])[0]
        crossed = Comparison.of(own == 1, strata, unit).crossed
        groups = own if attribute.groups.cat.ordered else attribute.codes(training["id"])
        return Followed(tested, own, groups, crossed >= FEWEST, stands_for_cue)

    found, others = [], []
    for row in rows:
        by_swap = row.confirmed_by == "swap"
        try:
            one = followed(row, by_swap and any(c.finding == row.finding for c in cured_cues))
        except UsageError as error:
            raise UsageError(f"{row.attribute!r} cannot be repaired: {error}") from error
        if one.stands_for_cue or _may_follow(one.before.row, by_swap):
            found.append(one)
        else:
            others.append(left_alone(one.before.row, "this model does not follow it."))
    for row in for_model([_absorbed(cue, wanted.origins) for cue in absorbing], bench):
        with suppress(UsageError):  # The cue has a cure of its own.
            found.append(followed(row, stands_for_cue=True))
    return found, others


def _may_follow(row: AttributeShortcut, by_swap: bool) -> bool:
    """The disease can hide a pull that a swap has shown."""
    return row.crossed < FEWEST or row.pull >= (0.5 if by_swap else LEAST)


def _absorbed(cue: Shortcut, origins: dict[str, str]) -> AttributeShortcut:
    """A row for the attribute that gave way to the cue. The run does not keep its groups."""
    name = str(cue.attribute)
    return AttributeShortcut(
        finding=cue.finding,
        attribute=name,
        origin=origins.get(name, "file"),
        description=name,
        value="",
        groups=[],
        target=cue.target,
        source=cue.source,
        verdict="followed",
        link_in_training=True,
        prevalence=Prevalence(np.nan, np.nan),
        images=0,
    )
