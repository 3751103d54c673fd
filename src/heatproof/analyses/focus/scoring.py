"""One method's scores on the mosaics: as many as the preset pays for, or as settle its tests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from heatproof.analyses.focus import FocusOptions, by_class
from heatproof.analyses.focus.controls import is_slow
from heatproof.analyses.focus.verdict import IGNORES_WEIGHTS
from heatproof.evidence import rounds
from heatproof.evidence.bench import Bench
from heatproof.evidence.maps import share_of
from heatproof.evidence.mosaics.focus import CHANCE, mosaic_mean
from heatproof.evidence.mosaics.stage import MosaicJob, MosaicStage
from heatproof.methods.protocol import Method
from heatproof.runner.runner import Stored
from heatproof.stats import mean_interval

# A slow method is rated on a prefix of the mosaics: as many as these forwards pay for, but
# enough for an interval.
_SLOW_BUDGET = {"quick": 1_200, "full": 15_000}
FEWEST_MOSAICS = 12
_FIRST_ROUND = 24
_FEWEST_RANDOMISED = 3
PICTURED = 120


@dataclass(frozen=True)
class MosaicCounts:
    """A method's mosaics in the first round and at most, and how many are drawn layer by layer.

    A `spared` method is slow, and gets no random weights that could decide nothing.
    """

    first: int
    most: int
    layered: int
    spared: bool

    @classmethod
    def of(cls, options: FocusOptions, bench: Bench, method: Method, total: int) -> "MosaicCounts":
        quick, slow = bench.scope.preset == "quick", is_slow(method)
        affordable = int(_SLOW_BUDGET[bench.scope.preset] / (4 * method.forwards))
        most = (
            min(total, options.slow_mosaics or max(FEWEST_MOSAICS, affordable)) if slow else total
        )
        stops = quick and not options.mosaics_per_class and not (slow and options.slow_mosaics)
        first = min(most, _FIRST_ROUND) if stops else most
        layered = min(first // 18, 12) if slow else min(-(-first // 20), 24)
        return cls(first, most, 0 if slow and stops else layered, slow and stops)

    @staticmethod
    def randomised(method: Method, count: int) -> int:
        """How many of `count` mosaics are also drawn with random weights."""
        fewest = _FEWEST_RANDOMISED if is_slow(method) else FEWEST_MOSAICS
        return min(count, max(fewest, count // 4), 120)


@dataclass(frozen=True)
class Scored:
    """`rows` are by mosaic. In its `stored` records, a method's results begin with `prefix`."""

    rows: pd.DataFrame
    stopped_early: bool
    stored: dict[int, Stored]
    prefix: str


def score(
    bench: Bench,
    method: Method,
    jobs: Sequence[MosaicJob],
    recipes: pd.DataFrame,
    counts: MosaicCounts,
) -> dict[Method, Scored]:
    """For each of the method's members."""
    stage, last = (
        MosaicStage(bench.loader, method, bench.scope.seed),
        len(bench.network.weight_blocks()),
    )
    asked: list[MosaicJob] = []

    def ask(place: int, randomised: bool) -> MosaicJob:
        first = 1 if place < counts.layered else last if randomised else last + 1
        return replace(jobs[place], depths=tuple(range(first, last + 1)), pictured=place < PICTURED)

    def scored() -> dict[Method, Scored]:
        records = bench.run(stage, asked, f"Focus, {method.name}").or_fail(
            "no mosaic could be scored"
        )
        table, early = records.table(), len(asked) < counts.most
        return {
            one: Scored(
                recipes.join(share_of(table, method, one), how="inner").assign(method=one.name),
                early,
                records.stored(),
                method.prefix(one),
            )
            for one in method.members
        }

    def settled(rows: pd.DataFrame) -> bool:
        mean, absent = mosaic_mean(rows), by_class.absent_by_name(bench.model.task)
        return rounds.is_settled(mean, CHANCE) and (
            mean.mean < CHANCE or by_class.all_keep_up(by_class.lagging_on_mosaics(rows), absent)
        )

    for count in rounds.sizes(counts.first, counts.most):
        more = 0 if asked else MosaicCounts.randomised(method, count)
        asked += [ask(place, place < more) for place in range(len(asked), count)]
        found = scored()
        if all(settled(one.rows) for one in found.values()):
            break

    def weights_in_question(rows: pd.DataFrame) -> bool:
        alike = mean_interval(rows.get(f"alike:{last}", []))
        if rounds.is_settled(alike, IGNORES_WEIGHTS):
            return False
        # Focus has cost it its trust, and these few maps bring no charge of their own.
        lost = counts.spared and mosaic_mean(rows).low <= CHANCE and alike.mean < IGNORES_WEIGHTS
        return not lost or bench.network.for_mosaics()[1]

    if last and any(weights_in_question(one.rows) for one in found.values()):
        more = max(FEWEST_MOSAICS, MosaicCounts.randomised(method, counts.most))
        asked = [ask(place, place < more) for place in range(len(asked))]
        found = scored()
    return found
