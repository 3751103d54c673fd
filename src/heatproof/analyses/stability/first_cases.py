"""The order in which cases get maps and passes: that in which a reader meets them."""

import math

import numpy as np
import pandas as pd

from heatproof.evidence.bench import Bench
from heatproof.evidence.doubt import by_need, least_sure, repeats
from heatproof.methods.protocol import Method

# Every third case is the next of the review's queue.
QUEUE_SHARE = 1 / 3
# What the chosen cases may spend on one pass, in forwards.
_FORWARDS = 18
_FEWEST = 3


def first_cases(bench: Bench, method: Method) -> pd.DataFrame:
    """Every prediction in that order. Those that are `chosen` get passes of `method`, whether or
    not the random sample holds them."""
    others = None if bench.scope.only else bench.other_splits
    images = pd.concat([one.predictions for one in (bench, others) if one], ignore_index=True)
    images = in_turns(images) if bench.model.task.has_classes else _by_error(images)
    distinct, count = ~repeats(images), chosen_count(method)
    return images.assign(chosen=distinct & (distinct.cumsum() <= count)).reset_index(drop=True)


def chosen_count(method: Method) -> int:
    return max(_FEWEST, math.ceil(_FORWARDS / method.forwards))


def in_turns(images: pd.DataFrame) -> pd.DataFrame:
    """Two of the surest errors, then the least sure prediction, and so on, with each `reason`."""
    wrong = (images["truth"] >= 0) & (images["truth"] != images["predicted"])
    errors, queue = by_need(images, wrong).head(wrong.sum()), least_sure(images)
    both = pd.concat(
        [errors.assign(reason="confidently wrong"), queue.assign(reason="least confident")]
    )
    turns = np.concatenate([np.arange(len(errors)) // 2, np.arange(len(queue))])
    return both.iloc[np.argsort(turns, kind="stable")].drop_duplicates("id")


def _by_error(images: pd.DataFrame) -> pd.DataFrame:
    return images.iloc[np.argsort(-(images["value"] - images["true_value"]).abs().to_numpy())]
