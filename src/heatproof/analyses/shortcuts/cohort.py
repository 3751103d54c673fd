"""The images of the transfer test: which classes are set against which, and who takes part."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain, zip_longest
from math import prod
from typing import TypeVar

import numpy as np
import pandas as pd
from torch import Tensor

from heatproof.analyses.shortcuts.cues.cue import PILE_BYTES, Cue, Scan, Side
from heatproof.analyses.shortcuts.cues.sameness import working_grid
from heatproof.analyses.shortcuts.input_scale import input_scale_of
from heatproof.errors import ImageError
from heatproof.evidence.bench import Bench
from heatproof.evidence.indexing import Indexed
from heatproof.evidence.predicting import PredictStage
from heatproof.seeds import derive_seed

T = TypeVar("T")

# Four to screen on, and two for each of the four blocks that an interval takes.
FEWEST_UNITS = 12
_SCREENED_SHARE = 0.4
# The edges of each volume are kept, so this many of their voxels bound the cohort; within reason.
_KEPT_VOXELS, _FEWEST_VOLUMES = 2**26, 48


@dataclass(frozen=True)
class Contrast:
    """A class against another, or against the rest. No patient is on both sides."""

    target: int
    source: int | None
    screening: Side
    confirming: Side


class Cohort:
    """The images of `rows`, which are `unrelated`; at most `most` of a class."""

    def __init__(self, bench: Bench, most: int, rows: pd.DataFrame) -> None:
        spec = bench.loader.preprocessing.spec
        if len(spec.size) == 3:
            voxels = prod(working_grid(spec.size)) * max(1, len(large_classes(rows)))
            most = min(most, max(_FEWEST_VOLUMES, _KEPT_VOXELS // voxels))
        self.bench, self._most, self.rows = bench, most, rows
        self._truths = dict(zip(bench.everything["id"], bench.everything["truth"], strict=True))
        self.scale = input_scale_of(bench, bench.indexed(self.rows["id"].head(16)))
        # A flat image is quick to get from the loader again.
        room = PILE_BYTES if len(spec.size) == 3 else PILE_BYTES // 16
        self._load = lru_cache(max(8, room // (4 * prod(spec.shape))))(self._read)
        self._scans: dict[str, Scan] = {}
        self._levelled: dict[tuple[Scan, Cue], Scan] = {}

    def _read(self, name: str) -> Tensor:
        return self.scale.image(self.bench.loader.borrowed(self.indexed(name)))

    def indexed(self, name: str) -> Indexed:
        return self.bench.indexed([name])[0]

    def truth(self, scan: Scan) -> int:
        return int(self._truths[scan.name])

    def scan(self, name: str) -> Scan:
        size = self.bench.loader.preprocessing.size
        return self._scans.setdefault(name, Scan(name, partial(self._load, name), size))

    def file_of(self, scan: Scan) -> Indexed | None:
        """None for one that comes from elsewhere, such as an earlier run."""
        return self.indexed(scan.name) if self._scans.get(scan.name) is scan.first else None

    def chances(self, names: Sequence[str], target: int) -> np.ndarray:
        """The probability of `target` in the images as they are."""
        stage, found = PredictStage(self.bench.loader), np.full(len(names), np.nan)
        for at, record in self.bench.run(stage, self.bench.indexed(names), "Predicting"):
            found[at] = record["probabilities"][target]
        return found

    def members(self, truth: int) -> list[Scan]:
        return self.readable(self.rows["id"][self.rows["truth"] == truth])

    def sources(self, target: int, source: int | None) -> list[Scan]:
        if source is None:
            return self.readable(self.rows["id"][self.rows["truth"] != target])
        return self.members(source)

    def readable(self, names: pd.Series) -> list[Scan]:
        return [self.scan(name) for name in names.head(self._most) if self._has(name)]

    def _has(self, name: str) -> bool:
        try:
            return name in self._scans or bool(self._load(name).isfinite().all())
        except ImageError as error:
            self.bench.skip(name, error)
            return False

    def contrast(self, target: int, sources: Sequence[int]) -> Contrast:
        ours, *theirs = (divided(self.members(truth)) for truth in (target, *sources))
        counts = round(self._most * _SCREENED_SHARE), round(self._most * (1 - _SCREENED_SHARE))
        screening, confirming = (
            Side(ours[at], in_turn([own[at] for own in theirs], count))
            for at, count in enumerate(counts)
        )
        return Contrast(target, sources[0] if len(sources) == 1 else None, screening, confirming)

    def without(self, causes: Sequence[Cue], scans: Sequence[Scan]) -> list[Scan]:
        for cause in causes:
            for scan in scans:
                if (scan, cause) not in self._levelled:
                    self._levelled[scan, cause] = scan.edited(cause.levelling(scan))
            scans = [self._levelled[scan, cause] for scan in scans]
        return list(scans)

    def levelled(self, causes: Sequence[Cue], contrast: Contrast) -> Contrast:
        screening, confirming = (
            Side(self.without(causes, side.targets), self.without(causes, side.sources))
            for side in (contrast.screening, contrast.confirming)
        )
        return replace(contrast, screening=screening, confirming=confirming)


def available(bench: Bench) -> pd.DataFrame:
    """The labelled images that may be drawn on, with those that only the preset left out."""
    ids = bench.even.chosen if bench.scope.limit else bench.corpus.selection.in_split
    return bench.everything[bench.everything["id"].isin(ids) & (bench.everything["truth"] >= 0)]


def unrelated(images: pd.DataFrame, seed: int) -> pd.DataFrame:
    """In a random order. A patient with images of two classes counts for the rarer one."""
    images = across_units(images.drop_duplicates("pixel_hash"), len(images), seed)
    rarity = images.groupby("truth")["unit"].transform("nunique")
    kept = images.iloc[np.argsort(rarity.to_numpy(), kind="stable")].drop_duplicates("unit")
    return images[images["id"].isin(kept["id"])]


def large_classes(rows: pd.DataFrame) -> list[int]:
    sizes = rows["truth"][rows["truth"] >= 0].value_counts()
    return sorted(sizes.index[sizes >= FEWEST_UNITS])


def choose_contrasts(
    cohort: Cohort, target: int | None, classes: int, pairs: int
) -> list[Contrast]:
    """Each of the most confused classes against the others, and the most confused pairs."""
    large, known = large_classes(cohort.rows), cohort.bench.predictions
    if len(large) < 2:
        return []
    confused = confused_pairs(known[known["truth"].isin(large)], target)
    confused = [pair for pair in confused if pair[0] in large]
    if target is not None and target not in large:
        return []
    first = [] if target is None else [target]
    chosen = sorted(list(dict.fromkeys([*first, *chain(*confused), *large]))[:classes])
    chosen = [truth for truth in chosen if len(cohort.members(truth)) >= FEWEST_UNITS]
    targets = [one for one in chosen if target in (None, one) and len(chosen) > 1]
    contrasts = [cohort.contrast(one, [o for o in chosen if o != one]) for one in targets]
    confused = [pair for pair in confused if len(chosen) > 2 and set(pair) <= set(chosen)]
    return contrasts + [cohort.contrast(one, [other]) for one, other in confused[:pairs]]


def divided(scans: list[Scan]) -> tuple[list[Scan], list[Scan]]:
    """Those to screen on, and those to confirm on."""
    count = int(len(scans) * _SCREENED_SHARE)
    return scans[:count], scans[count:]


def in_turn(classes: list[list[T]], most: int) -> list[T]:
    return [one for one in chain(*zip_longest(*classes)) if one is not None][:most]


def across_units(images: pd.DataFrame, most: int, seed: int) -> pd.DataFrame:
    """At most `most` rows in a random order, in which no unit comes twice before all have."""
    draws = np.array([derive_seed(seed, "order", name) for name in images["pixel_hash"]])
    shuffled = images.iloc[np.argsort(draws, kind="stable")]
    return shuffled.iloc[np.argsort(shuffled.groupby("unit").cumcount(), kind="stable")[:most]]


def confused_pairs(images: pd.DataFrame, target: int | None = None) -> list[tuple[int, int]]:
    """(target, source), ranked by the probability that a source image loses to the target.

    `images` are rows of a bench's predictions.
    An image's loss goes to its strongest other class. With `target`, every other class is listed.
    """
    sizes = images.groupby("truth")["truth"].transform("size")
    lost = (1 - images["truth_probability"]) / sizes
    if target is not None:
        lost = lost.where(images["rival"] == target, 0)[images["truth"] != target]
        images = images.assign(rival=target)
    totals = lost.groupby([images["rival"], images["truth"]]).sum()
    ranked = totals.sort_values(ascending=False, kind="stable")
    return [(int(rival), int(truth)) for rival, truth in ranked.index]
