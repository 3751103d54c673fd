"""The one test. A proposer hands it a `Candidate`, and gets that back `Tested`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from heatproof.analyses.shortcuts.boxes import Box
from heatproof.analyses.shortcuts.cohort import Cohort
from heatproof.analyses.shortcuts.cues.cue import Cue, Groups
from heatproof.analyses.shortcuts.swaps import COLUMNS, Planned, effect_of, plan_swaps, run_swaps
from heatproof.evidence.attributes.results import AttributeShortcut
from heatproof.limits import LEAST_SHORTCUT
from heatproof.stats import Estimate


@dataclass(frozen=True)
class Effort:
    """How far a preset goes. `images` are of one class. `screening`, `confirming` and `reversed`
    count swaps of one cue. So many `attributes` get swaps, and so many images are `painted`."""

    forwards: int
    classes: int
    pairs: int
    images: int
    donors: int
    leads: int
    tests: int
    screening: int
    confirming: int
    reversed: int
    attributes: int
    painted: int


EFFORTS = {
    "quick": Effort(2_000, 10, 1, 100, 80, 30, 6, 10, 48, 16, 2, 120),
    "full": Effort(14_000, 30, 4, 200, 480, 170, 14, 20, 120, 80, 5, 600),
}


@dataclass(frozen=True)
class Patch:
    """A box of the image of that name, or a user's whole file."""

    name: str
    box: Box | None = None


@dataclass(frozen=True, eq=False)
class Candidate:
    """A cue that may stand for `target`. Its receivers took no part in finding it."""

    cue: Cue
    target: int
    source: int | None
    groups: Groups
    origin: Literal["search", "content", "patches", "cues"] = "search"
    # In place of the cue's own words.
    description: str | None = None
    placement: Literal["found", "random"] | None = None
    # Its groups among the data's own images, if it has a cost in accuracy there.
    in_data: Groups | None = None
    # If it is made of patches: each carrier's, by the carrier's name.
    patches: Mapping[str, Patch] = field(default_factory=dict)
    # The name and the arrays of a cue that an earlier run kept.
    stored: tuple[str, Mapping[str, np.ndarray]] | None = None


@dataclass(eq=False)
class Tested:
    """`results` has a row for each swap that could be run, under its position in `swaps`."""

    candidate: Candidate
    swaps: list[Planned]
    results: pd.DataFrame
    # The number that its interval is corrected for.
    tests: int
    accuracy_cost: float = np.nan
    # The results of taking the cue from its carriers.
    reversed: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=COLUMNS))
    # The same test on each other model, by its name; None if there was none to try.
    elsewhere: "dict[str, Tested] | None" = None
    # The attributes that say no more than its cue, and a name for that from the vocabulary.
    restated_by: list[AttributeShortcut] = field(default_factory=list)
    guess: str | None = None

    @cached_property
    def effect(self) -> Estimate:
        return effect_of(self.results, self.tests)

    @property
    def holds(self) -> bool:
        return self.effect.low > LEAST_SHORTCUT


def put_to_test(cohort: Cohort, candidate: Candidate, count: int, tests: int) -> Tested:
    """In at most `count` swaps."""
    swaps = plan_swaps(cohort, candidate.cue, candidate.groups, candidate.target, count)
    title = "Testing patches" if candidate.patches else f"Testing a cue: {candidate.cue.kind}"
    (results,) = run_swaps(cohort, [swaps], title)
    return Tested(candidate, swaps, results, tests)


def put_all_to_test(
    cohort: Cohort, candidates: Sequence[Candidate], effort: Effort
) -> list[Tested]:
    """One proposer's, each corrected for their number."""
    tested = [put_to_test(cohort, one, effort.confirming, len(candidates)) for one in candidates]
    for one in tested:
        if one.candidate.in_data and not one.results.empty:
            add_accuracy_cost(cohort, one, one.candidate.in_data, effort.reversed)
    return tested


def add_accuracy_cost(cohort: Cohort, tested: Tested, own: Groups, count: int) -> int:
    """Over both classes; `own` has the carriers among the cohort's images. Returns the forwards."""
    swaps = plan_swaps(
        cohort, tested.candidate.cue, own, tested.candidate.target, count, reverse=True
    )
    (back,) = run_swaps(cohort, [swaps], "Its cost in accuracy")
    lost = tested.results["right_control"].mean() - tested.results["right_with_cue"].mean()
    lost_back = back["right_with_cue"].mean() - back["right_control"].mean()
    tested.reversed = back
    tested.accuracy_cost = own.share * (lost + lost_back) / 2
    return 2 * len(swaps)
