"""Whether a costly method is worth rating: a few mosaics can show that it will not be advised."""

from collections.abc import Sequence

import pandas as pd

from heatproof.analyses.focus.scoring import FEWEST_MOSAICS
from heatproof.analyses.focus.verdict import LEAST_LEAD
from heatproof.errors import MethodError
from heatproof.evidence.bench import Bench
from heatproof.evidence.mosaics.stage import MosaicJob, MosaicStage
from heatproof.methods.protocol import Method
from heatproof.stats import mean_interval

_COSTLY_FORWARDS = 10
# The last mosaics of a slow method's first round. They get no random weights there either, so
# their records serve again if it is rated after all.
TRIED = range(FEWEST_MOSAICS - 4, FEWEST_MOSAICS)


def is_costly(method: Method) -> bool:
    return method.forwards > _COSTLY_FORWARDS


def why_not_rated(
    bench: Bench, method: Method, jobs: Sequence[MosaicJob], scores: pd.DataFrame, advised: str
) -> str | None:
    """None unless it is clearly behind, by a t-interval. `jobs` are the `TRIED` mosaics, and
    `scores` the table of Focus so far."""
    stage = MosaicStage(bench.loader, method, bench.scope.seed)
    try:
        records = bench.run(stage, jobs, f"Focus, {method.name}").table()
    except MethodError:
        return None
    own = records.reindex(index=range(len(TRIED)), columns=["focus"])["focus"].to_numpy(float)
    best = scores[scores["method"] == advised].set_index("number")["focus"].reindex(TRIED)
    gaps = best - own
    if gaps.isna().any() or not mean_interval(gaps).low > LEAST_LEAD:
        return None
    return (
        f"{method.name}: not rated, since it is slow and was clearly behind {advised} on "
        f"{len(TRIED)} mosaics (Focus {own.mean():.2f} against {best.mean():.2f}). "
        "Name it with --method."
    )
