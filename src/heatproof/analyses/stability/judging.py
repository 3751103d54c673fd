"""Which variation the answers speak of, and the figures that they quote of it."""

from dataclasses import dataclass
from typing import Literal

from heatproof.analyses.stability.results import (
    STABLE_CORRELATION,
    Stability,
    StabilityResults,
)
from heatproof.limits import MANY_CHANGES
from heatproof.report.quantity import Quantity
from heatproof.report.references import method_name
from heatproof.report.words import Entry, counted
from heatproof.stats import binomial_at_most

# Below this many images, a share must be clearly above `MANY_CHANGES` to count.
FEW = 20
_LEVEL = 0.05
_CAUSES = {
    "dropout": "random noise inside the model",
    "input": "a slight shift of the image",
    "weights": "training the model again",
}


def cause(entry: Stability) -> str:
    """Its source of variation, as the subject of a sentence."""
    return _CAUSES[entry.source]


def brief_cause(entry: Stability) -> str:
    """The same in one word, for a question's line."""
    return {"dropout": "Dropout", "input": "Shifting", "weights": "Retraining"}[entry.source]


def are_many(count: int, images: int) -> bool:
    if images < FEW:
        return binomial_at_most(images - count, images, 1 - MANY_CHANGES) < _LEVEL
    return count > MANY_CHANGES * images


def moved(entry: Stability) -> Quantity:
    count = entry.images - entry.holding - entry.unmeasured
    measure = f"{method_name(entry.method)} heatmaps that change"
    return Quantity.count(count, entry.images, measure, counted(entry.images, "sampled image"))


def flipped(entry: Stability) -> Quantity:
    sample = counted(entry.images, "sampled image")
    return Quantity.count(entry.flipped or 0, entry.images, "predictions that change", sample)


def likeness(entry: Stability) -> Quantity:
    sample = counted(entry.images - entry.unmeasured, "sampled image")
    return Quantity.of("map correlation", vars(entry), sample, key="map_correlation")


def control(entry: Stability) -> Quantity:
    measure = "correlation between different images' heatmaps"
    return Quantity.of(measure, {"mean": entry.control}, counted(entry.images, "sampled image"))


@dataclass(frozen=True)
class Judgement:
    """What is most wrong with the shown method's maps, and under which variation. `predicted` is
    set where only that class's maps move, and `moved` then counts those alone."""

    entry: Stability
    fault: Literal["one map", "move", "blank"] | None
    moved: Quantity
    predicted: str | None = None


def judge(summary: Entry, found: StabilityResults) -> Judgement | None:
    """None if no map could be compared with another."""
    own = (entry for entry in found.stability if entry.method == found.shown.method)
    entries = sorted((entry for entry in own if entry.map_correlation is not None), key=_held)
    if not entries:
        return None
    if (entries[0].control or 0) >= STABLE_CORRELATION:
        return Judgement(entries[0], "one map", moved(entries[0]))
    for entry in filter(_is_shaky, entries):
        mostly_blank = entry.unmeasured > entry.images - entry.holding - entry.unmeasured
        return Judgement(entry, "blank" if mostly_blank else "move", moved(entry))
    for entry in entries:
        for one in sorted(entry.moving_classes, key=lambda one: one.holding / one.images):
            name = summary["model"]["classes"][one.place]
            sample = f"{counted(one.images, 'sampled image')} predicted as {name}"
            count = Quantity.count(
                one.images - one.holding, one.images, moved(entry).measure, sample
            )
            return Judgement(entry, "move", count, name)
    return Judgement(entries[0], None, moved(entries[0]))


def holds(entry: Stability) -> bool:
    is_one_map = (entry.control or 0) >= STABLE_CORRELATION
    return not (_is_shaky(entry) or entry.moving_classes or is_one_map)


def _is_shaky(entry: Stability) -> bool:
    far = entry.images >= FEW and _held(entry)[1] < STABLE_CORRELATION
    return far or are_many(entry.images - entry.holding, entry.images)


def _held(entry: Stability) -> tuple[float, float]:
    return entry.holding / entry.images, entry.map_correlation or 0


def most_flipping(found: StabilityResults) -> Stability:
    """A prediction owes nothing to the method, and the first has the largest sample."""
    own = (entry for entry in found.stability if entry.method == found.stability[0].method)
    return max(own, key=lambda entry: (entry.flipped or 0) / entry.images)
