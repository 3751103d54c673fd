"""Evidence of a cure that training cannot have learnt to see through.

A network can pass the very test that it was trained on and keep its shortcut. So the cue is put on
and taken off in other ways than the cure's, and real images that break the link are looked at.
Evidence counts only if it shows the shortcut in the model as it was.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from heatproof.analyses.shortcuts.cohort import Cohort
from heatproof.analyses.shortcuts.cues.cue import Cue, Edit, Groups, Scan
from heatproof.analyses.shortcuts.cues.margin import Margin, border_of
from heatproof.analyses.shortcuts.cues.marks import Erase, Mark, ink
from heatproof.analyses.shortcuts.results import Effect
from heatproof.analyses.shortcuts.swaps import FEWEST_BLOCKS, Planned, Swap, effect_of, run_swaps
from heatproof.limits import LEAST_SHORTCUT
from heatproof.repairing.results import Evidence
from heatproof.spatial import grown
from heatproof.stats import Estimate

# Real images come in no pairs, so it takes this many of each kind to tell anything.
FEWEST_REAL = 10
_MOST_SWAPS, _MOST_BLOCKS = 96, 32


def clearly_reacts(effect: Effect) -> bool:
    """Or has turned the cue into a sign of the other class.

    That takes more, since a control that hides the lesion or adds a seam leans the same way.
    """
    lean = effect.effect if effect.effect > 0 else -effect.effect / 2
    sure = effect.low if effect.effect > 0 else -effect.high / 2
    return lean > LEAST_SHORTCUT and sure > LEAST_SHORTCUT / 2


def settles(pair: Sequence[Evidence]) -> bool:
    """Both agree, and the first, in which the cue is on the other class, could have failed."""
    after = [one.after for one in pair]
    agree = all(abs(one.effect) < LEAST_SHORTCUT and one.high < 2 * LEAST_SHORTCUT for one in after)
    return len(pair) == 2 and pair[0].before.holds and agree


@dataclass(frozen=True)
class _Blend:
    """`values` over the image, as much as `shares` say."""

    shares: np.ndarray
    values: np.ndarray

    def __call__(self, image: Tensor) -> Tensor:
        return image.lerp(
            torch.from_numpy(self.values).to(image), torch.from_numpy(self.shares).to(image)
        )


def made_evidence(
    models: Sequence[Cohort], cue: Cue, groups: Groups, target: int
) -> list[Evidence]:
    """For a mark or a margin. `models` are the cohorts before and after."""
    carriers, receivers = groups.carriers[:_MOST_SWAPS], groups.receivers[:_MOST_SWAPS]
    if not isinstance(cue, Mark | Margin) or min(len(carriers), len(receivers)) < FEWEST_BLOCKS:
        return []
    ways = (
        partial(_of_a_mark, cue)
        if isinstance(cue, Mark)
        else partial(_of_a_border, border_of(groups))
    )
    blocks, cohort = min(len(carriers), _MOST_BLOCKS), models[0]

    def swap(scan: Scan, edits: tuple[tuple[Edit, ...], tuple[Edit, ...]], block: int) -> Swap:
        return Swap(cohort.indexed(scan.name), edits, target, cohort.truth(scan), block)

    def put_on(at: int) -> Swap:
        return swap(receivers[at], ((ways(carriers[at % blocks])[0],), ()), at % blocks)

    def taken_off(at: int) -> Swap:
        return swap(carriers[at], ((), (ways(carriers[at])[1],)), at)

    tests: dict[str, list[Planned]] = {
        "put on": [partial(put_on, at) for at in range(len(receivers))],
        "taken off": [partial(taken_off, at) for at in range(len(carriers))],
    }
    results = [run_swaps(model, list(tests.values()), "Other evidence") for model in models]
    return [
        Evidence(name, *(Effect.of(effect_of(table)) for table in own))
        for name, *own in zip(tests, *results, strict=True)
    ]


def _of_a_mark(mark: Mark, carrier: Scan) -> tuple[Edit, Edit]:
    """What puts a carrier's cue on another image, and what takes it off itself.

    The cure pastes a whole region; here it is the cue's own pixels, with nothing of the donor's.
    """
    image, region = carrier.load(), mark.region(carrier)
    strength = ink(image, region)
    shares = (strength / (0.6 * strength.max() + 1e-6)).clamp(max=1)
    around = grown(region, 2) & ~region
    flat = image[:, around if around.any() else region].median(1).values
    cover = _Blend(region.numpy(), flat.reshape(-1, *[1] * region.ndim).numpy())
    return _Blend(shares.half().numpy(), image.half().numpy()), cover


def _of_a_border(border: Tensor, carrier: Scan) -> tuple[Edit, Edit]:
    return _Blend(border.numpy(), carrier.load().half().numpy()), Erase(grown(border, 1).numpy())


def real_evidence(
    models: Sequence[Cohort], cue: Cue, classes: Sequence[Sequence[Scan]], target: int
) -> tuple[list[Evidence], list[int]]:
    """In the source class and in the target's: the images that have the cue, against the others.

    Also how many there are that break the link: with the cue in the first, without in the second.
    """
    found = []
    rare: list[int] = []
    for name, scans in zip(("real, other class", "real, own class"), classes, strict=True):
        has = cue.carried(scans)
        rare.append(int((~has if rare else has).sum()))
        if min(has.sum(), (~has).sum()) >= FEWEST_REAL:
            chances = (model.chances([scan.name for scan in scans], target) for model in models)
            found.append(Evidence(name, *(Effect.of(_gap(own[has], own[~has])) for own in chances)))
    return found, rare


def _gap(first: np.ndarray, second: np.ndarray) -> Estimate:
    """Welch's interval."""
    first, second = (values[np.isfinite(values)] for values in (first, second))
    if min(len(first), len(second)) < 2:
        return Estimate(math.nan)
    spreads = np.array([values.var(ddof=1) / len(values) + 1e-12 for values in (first, second)])
    freedom = spreads.sum() ** 2 / (spreads**2 / [len(first) - 1, len(second) - 1]).sum()
    gap, reach = first.mean() - second.mean(), stats.t.ppf(0.975, freedom) * spreads.sum() ** 0.5
    return Estimate(float(gap), float(gap - reach), float(gap + reach)).within(-1, 1)
