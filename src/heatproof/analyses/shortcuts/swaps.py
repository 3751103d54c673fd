"""The transfer test: an image gets a donor's property, and as the control its own class's.

Images are dealt into blocks that share none, so that receivers and donors both vary between them.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, chain, pairwise

import numpy as np
import pandas as pd
import torch
from scipy import special
from torch import Tensor

from heatproof.analyses.shortcuts.cohort import Cohort
from heatproof.analyses.shortcuts.cues.cue import PILE_BYTES, Cue, Edit, Groups, Scan
from heatproof.analyses.shortcuts.input_scale import InputScale
from heatproof.evidence.indexing import Indexed, Loader
from heatproof.evidence.predicting import probabilities
from heatproof.limits import LEAST_SHORTCUT
from heatproof.models.network import Network
from heatproof.runner.keys import unkeyed
from heatproof.runner.stage import NOT_FINITE, Outcome, Stage
from heatproof.seeds import derive_seed
from heatproof.stats import Estimate, t_quantile

FEWEST_BLOCKS = 4
ERROR_RATE = 0.05
MOST_BLOCKS, _MOST_POOLED = 24, 8
_POOLED = 4
COLUMNS = ["id", "block", "with_cue", "control", "right_with_cue", "right_control"]
# The two images of a swap.
_ARMS = ("with_cue", "control")


@dataclass(frozen=True)
class Swap:
    receiver: Indexed
    # What gives it the cue, and what gives it the control.
    edits: tuple[tuple[Edit, ...], tuple[Edit, ...]]
    target: int
    truth: int
    block: int
    # The name of the first carrier that gives it the cue.
    donor: str | None = unkeyed(default=None)

    @property
    def name(self) -> str:
        return self.receiver.name

    @property
    def nbytes(self) -> int:
        held = (value for edit in chain(*self.edits) for value in vars(edit).values())
        return sum(value.nbytes for value in held if isinstance(value, np.ndarray))

    def images(self, image: Tensor, arms: Sequence[str] = _ARMS) -> list[Tensor]:
        views = []
        for arm in arms:
            views.append(image)
            for edit in self.edits[_ARMS.index(arm)]:
                views[-1] = edit(views[-1])
        return views


# A swap may hold half a volume, so it is made only when it is needed.
Planned = Callable[[], Swap]


@dataclass(frozen=True)
class _SwapStage(Stage):
    loader: Loader
    scale: InputScale
    arms: tuple[str, ...]

    name = "shortcut-swaps"

    @property
    def forwards(self) -> float:
        return len(self.arms)

    @property
    def inputs(self) -> int:
        return len(self.arms)

    def cases(self, subject: Swap) -> Sequence[Indexed]:
        return [subject.receiver]

    def load(self, subject: Swap) -> Tensor:
        views = subject.images(self.scale.image(self.loader.input(subject.receiver)), self.arms)
        return torch.stack([self.scale.input(view) for view in views])

    def compute(
        self, network: Network, subjects: list[Swap], loaded: list[Tensor]
    ) -> list[Outcome]:
        outcomes: list[Outcome] = []
        columns = ["id", "block", *self.arms, *(f"right_{arm}" for arm in self.arms)]
        found = probabilities(network, torch.cat(loaded)).split(len(self.arms))
        for swap, rows in zip(subjects, found, strict=True):
            values = [*rows[:, swap.target].tolist(), *(rows.argmax(1) == swap.truth).tolist()]
            record = dict(zip(columns, [swap.name, swap.block, *values], strict=True))
            outcomes.append(record if rows.isfinite().all() else NOT_FINITE)
        return outcomes


def plan_swaps(
    cohort: Cohort, cue: Cue, groups: Groups, target: int, count: int, reverse: bool = False
) -> list[Planned]:
    """At most `count`. In `reverse` the receivers are the carriers, which lose their own cue."""
    sources = list(dict.fromkeys([*groups.controls, *groups.receivers]))
    sizes = len(groups.carriers), len(groups.controls)
    blocks = min(*sizes, len(sources) // 2, MOST_BLOCKS, count)
    if cue.pools:
        blocks = min(blocks, max(min(sizes) // _POOLED, 2 * FEWEST_BLOCKS))
    home, swaps = groups.carriers if reverse else groups.receivers, []
    for block in range(blocks):
        donors, controls = groups.carriers[block::blocks], groups.controls[block::blocks]
        own = donors if reverse else [s for s in sources[block::blocks] if s in groups.receivers]
        for turn, receiver in enumerate(own):
            givers = [_others(scans, receiver, turn) for scans in (donors, controls)]
            if givers[1] and (givers[0] or reverse):
                swaps.append((turn, block, receiver, givers[0] or [receiver], givers[1]))

    def made(block: int, receiver: Scan, donors: list[Scan], controls: list[Scan]) -> Swap:
        image = cohort.indexed(receiver.name)
        seed = derive_seed(cohort.bench.scope.seed, "swap", image.pixel_hash)
        given, control = cue.edits(home, donors, controls, seed)
        first = cue.removal(receiver) if reverse else ()
        edits = (*first, given), (*first, control)
        return Swap(image, edits, target, cohort.truth(receiver), block, donors[0].name)

    return [partial(made, *swap[1:]) for swap in sorted(swaps, key=lambda swap: swap[:2])[:count]]


def _others(scans: list[Scan], receiver: Scan, turn: int) -> list[Scan]:
    """Each turn of a block has another one first."""
    turned = scans[(turn + 1) % len(scans) :] + scans[: (turn + 1) % len(scans)]
    return [scan for scan in turned if scan.name != receiver.name][:_MOST_POOLED]


def on_mean_colour(cohort: Cohort, swap: Swap) -> Swap:
    """The same with nothing left of the receiver."""
    zeros = torch.zeros(cohort.bench.loader.preprocessing.spec.channels, 1)
    blank = _Fill(cohort.scale.image(zeros).numpy())
    return replace(swap, edits=((blank, *swap.edits[0]), (blank, *swap.edits[1])))


@dataclass(frozen=True)
class _Fill:
    colour: np.ndarray

    def __call__(self, image: Tensor) -> Tensor:
        return torch.from_numpy(self.colour).expand_as(image.flatten(1)).reshape(image.shape)


def run_swaps(
    cohort: Cohort, tests: Sequence[Sequence[Planned]], title: str, arms: tuple[str, ...] = _ARMS
) -> list[pd.DataFrame]:
    """For each list of swaps, the `COLUMNS` and `donor` of those that ran, by position."""
    stage = _SwapStage(cohort.bench.loader, cohort.scale, arms)
    tables, done = [], 0
    for swaps in _piles(chain(*tests)):
        table = cohort.bench.run(stage, swaps, title).table()
        table["donor"] = [swaps[place].donor for place in table.index]
        tables.append(table.set_axis(table.index + done))
        done += len(swaps)
    whole = pd.concat([table for table in tables if len(table)] or tables)
    whole = whole.reindex(columns=[*COLUMNS, "donor"])
    starts = pairwise(accumulate(map(len, tests), initial=0))
    return [whole.set_axis(whole.index - start).loc[0 : end - start - 1] for start, end in starts]


def effects_from(
    least: float, cohort: Cohort, tests: Sequence[Sequence[Planned]], title: str
) -> tuple[dict[int, float], int]:
    """The mean effects that are `least` or more, by their test's position; and the forwards.

    No control has a probability under 0, so a test that falls short even then needs none.
    """
    given = run_swaps(cohort, tests, title, ("with_cue",))
    hopeful = [at for at, own in enumerate(given) if _gaps(own.assign(control=0)).mean() >= least]
    again = [tests[at] for at in hopeful]
    controls = run_swaps(cohort, again, f"{title}, controls", ("control",)) if again else []
    effects = {
        at: float(_gaps(own.assign(with_cue=given[at]["with_cue"])).mean())
        for at, own in zip(hopeful, controls, strict=True)
    }
    forwards = sum(map(len, [*tests, *again]))
    return {at: effect for at, effect in effects.items() if effect >= least}, forwards


def _piles(planned: Iterable[Planned]) -> Iterator[list[Swap]]:
    """At least one. Each is emptied when the next is asked for."""
    swaps: list[Swap] = []
    held = 0
    for make in planned:
        if held > PILE_BYTES // 12:  # the images that they are made of take a pile too
            yield swaps
            swaps.clear()
            held = 0
        swaps.append(make())
        held += swaps[-1].nbytes
    yield swaps


def effect_of(results: pd.DataFrame, tests: int = 1) -> Estimate:
    """A t-interval over the blocks, corrected for the number of `tests` as Bonferroni does."""
    gaps = _gaps(results)
    if len(gaps) < FEWEST_BLOCKS:
        return Estimate(float(gaps.mean()))
    reach = t_quantile(len(gaps), ERROR_RATE / tests) * float(gaps.sem())
    mean = float(gaps.mean())
    return Estimate(mean, mean - reach, mean + reach).within(-1, 1)


def p_value_of(results: pd.DataFrame, tests: int) -> float:
    """Two-sided, and corrected as the interval is."""
    gaps = _gaps(results)
    students = 2 * special.stdtr(len(gaps) - 1, -abs(gaps.mean()) / max(gaps.sem(), 1e-12))
    return float(np.clip(tests * students, least_p_value(results, tests), 1))


def least_p_value(results: pd.DataFrame, tests: int) -> float:
    """The chance that all blocks lean one way. On a few that do, Student's test is too sure."""
    return min(1.0, tests * 2 * 0.5 ** results["block"].nunique())


def _gaps(results: pd.DataFrame) -> pd.Series:
    return (results["with_cue"] - results["control"]).groupby(results["block"]).mean()


def smallest_visible(swaps: int, tests: int) -> float:
    """The least effect that would be confirmed if it took each image all the way or not at all."""
    effects = np.arange(LEAST_SHORTCUT, 1.001, 0.01)
    quantile = t_quantile(min(swaps // 2, MOST_BLOCKS), ERROR_RATE / tests)
    lows = effects - quantile * np.sqrt((effects * (1 - effects)).clip(0) / max(swaps, 1))
    return round(float(effects[lows > LEAST_SHORTCUT].min(initial=1)), 2) if swaps else math.nan
