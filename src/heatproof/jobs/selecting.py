"""Which images an audit analyses."""

from dataclasses import dataclass, replace

from heatproof.analyses.check import work as check
from heatproof.analyses.performance import work as classification
from heatproof.data.images import pixel_hash
from heatproof.data.items import Item, choose_split, sample_evenly
from heatproof.data.sources import ImageSet
from heatproof.errors import ImageError
from heatproof.jobs.settings import Settings
from heatproof.models.classifier import Details

_PROBES = 5


@dataclass(frozen=True)
class Selection:
    """`items` has every image, in the split that the model was trained with, if it kept one.
    `to_index` keeps the data's own splits, which are what a check is about."""

    items: dict[str, Item]
    split: str | None
    in_split: int
    chosen: list[str]
    to_index: list[Item]


def select(data: ImageSet, model: Details | None, settings: Settings, checking: bool) -> Selection:
    items = _as_trained(data, model)
    # A check alone is about the splits against each other.
    split, in_split = choose_split(items, settings.split or (None if model else "all"))
    cap = settings.limit or settings.cap(
        classification.QUICK_IMAGES if model else check.QUICK_IMAGES
    )
    chosen = [item.id for item in sample_evenly(in_split, cap, settings.seed)]
    wanted = set(chosen)
    if checking and model:
        checked = sample_evenly(data.items, settings.cap(check.QUICK_IMAGES), settings.seed)
        wanted.update(item.id for item in checked)
    to_index = [item for item in data.items if item.id in wanted]
    return Selection({item.id: item for item in items}, split, len(in_split), chosen, to_index)


def _as_trained(data: ImageSet, model: Details | None) -> list[Item]:
    if model is None or model.split is None:
        return data.items
    splits = dict(zip(model.split["id"], model.split["split"], strict=True))
    hashes = set(model.split["pixel_hash"])
    # Other data may use the same file names, so a few images must match by their pixels too.
    probes = [item for item in data.items if item.id in splits][:_PROBES]
    if not any(_hash(data, item) in hashes for item in probes):
        return data.items
    return [replace(item, split=splits.get(item.id, item.split)) for item in data.items]


def _hash(data: ImageSet, item: Item) -> str | None:
    try:
        return pixel_hash(data.read(item).pixels)
    except ImageError:
        return None
