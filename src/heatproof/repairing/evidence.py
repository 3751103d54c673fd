"""Evidence of a cure that training cannot have learnt to see through.

A network can pass the very test that it was trained on and keep its shortcut. So the cue is put on
and taken off in other ways than the cure's, and real images that break the link are looked at.
Evidence counts only if it shows the shortcut in the model as it was. It has its own accuracy, since
that of the transfer test is measured with the very swap that the model was trained on.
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
from heatproof.analyses.shortcuts.cues.cue import Cue, Edit, Groups, Scan, Side
from heatproof.analyses.shortcuts.cues.margin import Margin, border_of
from heatproof.analyses.shortcuts.cues.marks import Erase, Mark, ink
from heatproof.analyses.shortcuts.results import Effect
from heatproof.analyses.shortcuts.swaps import FEWEST_BLOCKS, Planned, Swap, effect_of, run_swaps
from heatproof.limits import LEAST_SHORTCUT
from heatproof.repairing.results import Counterexamples, Evidence
from heatproof.repairing.wrong_class import WrongClass, answers_of
from heatproof.spatial import grown
from heatproof.stats import Estimate

# Real images come in no pairs, so it takes this many of each kind to tell anything.
FEWEST_REAL = 10
_MOST_SWAPS, _MOST_BLOCKS = 96, 32
# On a scale from the usual image of the other class, at 0, to the usual carrier, at 1.
_PLAINLY_LACKS, _PLAINLY_HAS = 0.375, 0.625
# So many must plainly break the link for each one that lies between.
_PLAIN_FOR_EACH_DOUBTFUL = 3


def clearly_reacts(effect: Effect) -> bool:
    """Or has turned the cue into a sign of the other class.

    That takes more, since a control that hides the lesion or adds a seam leans the same way.
    """
    lean = effect.effect if effect.effect > 0 else -effect.effect / 2
    sure = effect.low if effect.effect > 0 else -effect.high / 2
    return lean > LEAST_SHORTCUT and sure > LEAST_SHORTCUT / 2


@dataclass(frozen=True)
class Witness:
    """One kind of evidence: `rows` for the other class and the cue's own.

    `wrong_class` is for the model before and after, and empty where it cannot be had.
    """

    rows: Sequence[Evidence] = ()
    wrong_class: Sequence[WrongClass] = ()

    @property
    def settles(self) -> bool:
        """All agree, and the first row could have failed."""
        if not self.wrong_class or not self.rows[0].before.holds:
            return False
        return self.wrong_class[1].is_good and all(
            abs(row.after.effect) < LEAST_SHORTCUT and row.after.high < 2 * LEAST_SHORTCUT
            for row in self.rows
        )


@dataclass(frozen=True)
class _Blend:
    """`values` over the image, as much as `shares` say."""

    shares: np.ndarray
    values: np.ndarray

    def __call__(self, image: Tensor) -> Tensor:
        return image.lerp(
            torch.from_numpy(self.values).to(image), torch.from_numpy(self.shares).to(image)
        )


def made_evidence(models: Sequence[Cohort], cue: Cue, groups: Groups, target: int) -> Witness:
    """For a mark or a margin. `models` are the cohorts before and after."""
    carriers, receivers = groups.carriers[:_MOST_SWAPS], groups.receivers[:_MOST_SWAPS]
    if not isinstance(cue, Mark | Margin) or min(len(carriers), len(receivers)) < FEWEST_BLOCKS:
        return Witness()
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
    rows = [
        Evidence(name, *(Effect.of(effect_of(table)) for table in own))
        for name, *own in zip(tests, *results, strict=True)
    ]
    return Witness(rows, [WrongClass.of_swaps(cohort, *tables) for tables in results])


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
    models: Sequence[Cohort], cue: Cue, side: Side, target: int, effect: float
) -> tuple[Witness, Counterexamples]:
    """In the source class and in the target's: the images that have the cue, against the others.

    `effect` is the cue's on the model as it was. Images that only resemble those with the cue
    would water the comparison down until any model passed. So they can settle nothing unless those
    that break the link stand apart, and had at least half of that effect.
    """
    classes = side.sources, side.targets
    has, lacks, stand_apart = sorted_by_cue(*map(cue.scores, classes))
    broken = has[0], lacks[1]
    answers = [[answers_of(model, scans, target) for scans in classes] for model in models]
    rows = []
    for at, name in enumerate(("real, other class", "real, own class")):
        if min(has[at].sum(), lacks[at].sum()) >= FEWEST_REAL:
            chances = (tables[at]["chance"].to_numpy() for tables in answers)
            gaps = (_gap(own[has[at]], own[lacks[at]]) for own in chances)
            rows.append(Evidence(name, *map(Effect.of, gaps)))
    is_plain = stand_apart and (len(rows) < 2 or rows[0].before.effect >= effect / 2)
    counts = Counterexamples(int(broken[0].sum()), int(broken[1].sum()), FEWEST_REAL, not is_plain)
    if len(rows) < 2 or not is_plain:
        return Witness(rows), counts
    wrong = [WrongClass(models[0], others[broken[0]], own[broken[1]]) for others, own in answers]
    return Witness(rows, wrong), counts


def sorted_by_cue(
    sources: np.ndarray, targets: np.ndarray
) -> tuple[list[np.ndarray], list[np.ndarray], bool]:
    """From each class's scores: which of it plainly have the cue, and which plainly lack it.

    Also whether those that break the link stand apart. The mere tail of a class does not: more of
    it lies halfway to the other class than beyond.
    """
    ends = sources[sources <= 0], targets[targets > 0]
    if not all(map(len, ends)):
        return [sources > 0, targets > 0], [sources <= 0, targets <= 0], False
    usual, carrier = map(np.median, ends)
    places = [(scores - usual) / (carrier - usual) for scores in (sources, targets)]
    has, lacks = [own > _PLAINLY_HAS for own in places], [own < _PLAINLY_LACKS for own in places]
    doubtful = np.array([(~(one | other)).sum() for one, other in zip(has, lacks, strict=True)])
    plain = np.array([has[0].sum(), lacks[1].sum()])
    # With too few to tell, it is their number that is wanting.
    tells = plain + doubtful >= FEWEST_REAL
    return has, lacks, bool((plain >= _PLAIN_FOR_EACH_DOUBTFUL * doubtful)[tells].all())


def _gap(first: np.ndarray, second: np.ndarray) -> Estimate:
    """Welch's interval."""
    first, second = (values[np.isfinite(values)] for values in (first, second))
    if min(len(first), len(second)) < 2:
        return Estimate(math.nan)
    spreads = np.array([values.var(ddof=1) / len(values) + 1e-12 for values in (first, second)])
    freedom = spreads.sum() ** 2 / (spreads**2 / [len(first) - 1, len(second) - 1]).sum()
    gap, reach = first.mean() - second.mean(), stats.t.ppf(0.975, freedom) * spreads.sum() ** 0.5
    return Estimate(float(gap), float(gap - reach), float(gap + reach)).within(-1, 1)
