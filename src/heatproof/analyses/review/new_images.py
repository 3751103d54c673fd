"""The reviewed images against the calibration's: each split as a set, and each image alone."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from heatproof.analyses.review.calibration import was_seen
from heatproof.evidence.shift.results import Shift
from heatproof.evidence.shift.sides import Side
from heatproof.evidence.shift.strange import strange_images
from heatproof.evidence.shift.testing import FEWEST, find_shift
from heatproof.store.folder import RunFolder

_WORST_FIRST = ["shifted", "too_few", "alike"]


@dataclass(frozen=True)
class NewImages:
    """`shift` is of the `split` that fares worst, and None where the calibration is all there is.
    `strange` has a value for each image, or is None if that could not be tested. `samples` are of
    the splits outside the calibration that are large enough to tell their mix of classes."""

    shift: Shift | None
    split: str | None
    strange: np.ndarray | None
    reference: Side
    samples: list[Side]


def compare_with_calibration(
    target: RunFolder, images: pd.DataFrame, source: RunFolder, calibration: pd.DataFrame
) -> NewImages:
    new, reference = _side(target, images), _side(source, calibration)
    strange = strange_images(reference, new)
    is_own = target.path.resolve() == source.path.resolve()
    if is_own and strange is not None:
        strange &= ~was_seen(images).to_numpy()
    tested = images.reset_index(drop=True)
    if is_own:
        tested = tested[tested["label"].isna() | ~was_seen(tested)]
    sets = tested.groupby([tested["split"].fillna(""), tested["label"].isna() & is_own])
    shifts, samples = [], []
    for (split, _), rows in sets:
        own = new.at(rows.index.to_numpy())
        inside = reference.rows["id"].isin(rows["id"]).to_numpy() & is_own
        if inside.all():
            continue
        shifts.append((find_shift(reference.at(np.flatnonzero(~inside)), own), str(split)))
        sample = own.sample(True if strange is None else ~strange[rows.index])
        if not inside.any() and sample.rows["unit"].nunique() >= FEWEST:
            samples.append(sample)
    shifts.sort(key=lambda one: _WORST_FIRST.index(one[0].verdict))
    shift, split = shifts[0] if shifts else (None, "")
    named = split if split and images["split"].nunique() > 1 else None
    return NewImages(shift, named, strange, reference.sample(), samples)


def _side(folder: RunFolder, images: pd.DataFrame) -> Side:
    side = Side.of_run(folder, images["id"])
    return replace(side, rows=side.rows.assign(label=images["label"].to_numpy()))
