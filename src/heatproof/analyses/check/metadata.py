"""Whether something other than an image's content tells its class.

A feature's values are sorted into cells, and the rule for a cell is the class that is most
common there for its size. That is a table of counts, which stays cheap at 1,000 classes.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import ndtri

from heatproof.analyses.check.results import Feature
from heatproof.data.facts import SPACINGS
from heatproof.data.items import COLUMN
from heatproof.seeds import derive_seed

FOLDS = 5
NOTE, SERIOUS = 0.65, 0.8
# Brightness and border are partly content: snow is bright.
SERIOUS_FOR_CONTENT = 0.9
_CONTENT = ("brightness", "border")
_FALSE_ALARMS = 0.01
_BINS = 16
_MOST_CELLS = 2000


def _cells(values: pd.Series, scale: np.ndarray | None = None) -> np.ndarray:
    """A cell for each frequent value; the rest share quantiles of `scale`, or one cell."""
    codes = pd.factorize(values, sort=True, use_na_sentinel=False)[0]
    counts = np.bincount(codes)
    frequent = np.argsort(-counts, kind="stable")[:_MOST_CELLS]
    frequent = frequent[counts[frequent] >= FOLDS]
    cell_of_code = np.full(len(counts), -1)
    cell_of_code[frequent] = np.arange(len(frequent))
    cells = cell_of_code[codes]
    rare = cells < 0
    cells[rare] = len(frequent)
    if scale is not None and rare.any():
        bins = int(np.clip(np.sqrt(rare.sum()) / 2, 2, _BINS))
        edges = np.nanquantile(scale, np.arange(1, bins) / bins)
        cells[rare] += np.searchsorted(edges, scale[rare], side="right")
    return cells


def _features(index: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    width, height = (index[side].astype(np.int64) for side in ("width", "height"))
    yield "size", _cells(width * 2**32 + height, (width * height).to_numpy())
    yield "shape", _cells(width / height, (width / height).to_numpy())
    if "depth" in index:
        yield "depth", _cells(index["depth"], index["depth"].to_numpy())
        spacing = index[list(SPACINGS)].astype(float).fillna(0)
        kinds = spacing.groupby(list(SPACINGS)).ngroup()
        yield "spacing", _cells(kinds, spacing.prod(axis=1).to_numpy())
    yield "mode", _cells(index["mode"].astype(str) + index["colour"].astype(str))
    yield "format", _cells(index["format"])
    for name in _CONTENT:
        yield name, _cells(index[name], index[name].to_numpy())
    for name in index.columns:
        if name.startswith(COLUMN):
            numbers = pd.to_numeric(index[name], errors="coerce").to_numpy(float)
            finite = np.isfinite(numbers)
            scale = np.where(finite, numbers, np.nan) if finite.mean() > 0.5 else None
            yield name, _cells(index[name], scale)


def _draws(related: pd.DataFrame) -> pd.DataFrame:
    """The rows to test, with a `draw` that a patient's images share, or else a set of copies.

    A copy that two patients share stays with one of them. Joining the two instead would let a
    few copies chain everybody into one draw, and then nothing could be found.
    """
    rows = related.dropna(subset="label").sort_values("id")
    patients = pd.factorize(rows["group"], sort=True)[0]
    rows = rows.assign(draw=np.where(patients < 0, rows["copy_set"], -1 - patients))
    rows = rows[rows["draw"] == rows.groupby(["copy_set", "label"])["draw"].transform("first")]
    rows = rows.drop_duplicates(["copy_set", "pixel_hash", "label"])
    return rows[rows.groupby("label")["draw"].transform("nunique") >= FOLDS]


def classes_lost_to_copies(related: pd.DataFrame) -> list[str]:
    """Classes that have enough images or patients for the test, but only by counting copies."""
    counts = related["group"].fillna(related["id"]).groupby(related["label"]).nunique()
    return sorted(set(counts.index[counts >= FOLDS]) - set(_draws(related)["label"]))


def _folds(labels: np.ndarray, units: np.ndarray, seed: int) -> np.ndarray:
    """Whole units are dealt out in turn, class by class."""
    _, first, inverse = np.unique(units, return_index=True, return_inverse=True)
    draws = np.random.default_rng(derive_seed(seed, "metadata")).random(len(first))
    turns = np.argsort(np.lexsort((draws, labels[first])))
    return (turns % FOLDS)[inverse]


def _cross_validate(
    cells: np.ndarray, labels: np.ndarray, folds: np.ndarray
) -> tuple[float, np.ndarray]:
    """Balanced accuracy over all classes, and of each class against the rest."""
    shape = (cells.max() + 1, labels.max() + 1)

    def counts(rows: np.ndarray | slice) -> np.ndarray:
        flat = np.bincount(cells[rows] * shape[1] + labels[rows], minlength=shape[0] * shape[1])
        return flat.reshape(shape)

    def others(table: np.ndarray) -> np.ndarray:
        return table.sum(axis=1, keepdims=True) - table

    def shares(table: np.ndarray) -> np.ndarray:
        return table / np.maximum(table.sum(axis=0), 1)

    everything = counts(slice(None))
    right, found, rejected = np.zeros((3, shape[1]))
    for fold in range(FOLDS):
        held = counts(folds == fold)
        seen = everything - held
        likelihood = shares(seen)
        # Tied classes share the guess, so that a feature that never varies scores chance.
        best = likelihood == likelihood.max(axis=1, keepdims=True)
        right += (held * best / best.sum(axis=1, keepdims=True)).sum(axis=0)
        claimed = likelihood > shares(others(seen))
        found += (held * claimed).sum(axis=0)
        rejected += (others(held) * ~claimed).sum(axis=0)
    sizes = everything.sum(axis=0)
    return float((right / sizes).mean()), (found / sizes + rejected / (len(labels) - sizes)) / 2


def _chance_deviation(labels: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The most that a class's score can vary by luck, a patient's images counting as one draw."""
    pairs, members = np.unique(np.column_stack([labels, units]), axis=0, return_counts=True)
    sizes = np.bincount(labels)
    squares = np.bincount(pairs[:, 0], members**2.0)
    rest = (squares.sum() - squares) / (len(labels) - sizes) ** 2
    # Cross-validation doubles the variance: each image is learnt from as well as tested.
    return np.sqrt(2 * (squares / sizes**2 + rest)) / 4


def metadata_shortcuts(related: pd.DataFrame, seed: int) -> list[Feature]:
    """A record per feature, strongest first. Empty without two classes of five draws each."""
    index = _draws(related)
    labels, classes = pd.factorize(index["label"], sort=True)
    if len(classes) < 2:
        return []
    units = pd.factorize(index["draw"])[0]
    folds = _folds(labels, units, seed)
    features = dict(_features(index))
    luck = -ndtri(_FALSE_ALARMS / len(features) / len(classes)) * _chance_deviation(labels, units)
    records = []
    for name, cells in features.items():
        overall, by_class = _cross_validate(cells, labels, folds)
        beyond_luck = by_class - 0.5 > luck
        best = int(np.argmax(by_class + beyond_luck))
        score = float(by_class[best])
        level = None
        if beyond_luck[best] and score >= NOTE:
            serious = SERIOUS_FOR_CONTENT if name in _CONTENT else SERIOUS
            level = "serious" if score >= serious else "note"
        records.append(Feature(name, overall, 1 / len(classes), str(classes[best]), score, level))
    return sorted(records, key=lambda record: -record.class_balanced_accuracy)
