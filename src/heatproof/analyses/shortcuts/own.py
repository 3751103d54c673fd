"""A user's own suspicion, a folder of patches and a class, as a candidate."""

import pandas as pd

from heatproof.analyses.shortcuts.effects import FEWEST_UNITS
from heatproof.analyses.shortcuts.sides import effort
from heatproof.analyses.shortcuts.suspects import across_families
from heatproof.analyses.shortcuts.trials import Candidate, OwnPatch, members
from heatproof.data.images import pixel_hash
from heatproof.data.items import sample_evenly
from heatproof.data.sources import open_data
from heatproof.errors import ImageError, UsageError
from heatproof.jobs.context import Context
from heatproof.pipeline.indexing import Loader, Source


def own_candidate(context: Context) -> Candidate:
    """Tested on the images of every class but the target. It runs no model."""
    settings, target = context.settings, context.class_index(context.settings.target)
    if target is None:
        raise UsageError("--patches needs --target, the class that you suspect them to raise.")
    if context.details.preprocessing.transform is not None:
        raise UsageError(
            "patches cannot be scaled for a --transform, whose geometry is unknown; "
            "describe it with --size, --mean, --std and --preprocess instead."
        )
    images = context.images[context.images["truth"] != target].drop_duplicates("pixel_hash")
    if images["unit"].nunique() < FEWEST_UNITS:
        raise UsageError(
            f"testing patches needs {FEWEST_UNITS} distinct images or patients that are not "
            f"{context.classes[target]}. Give more data, or another --split."
        )
    # No search takes its share, so there are images and time for a larger test.
    count = 2 * effort(context).hosts
    images = across_families(images.assign(family=images["unit"]), count, settings.seed)
    hosts = members(context, images)
    return Candidate(target, _only_class(images), _read_patches(context, len(hosts)), hosts, hosts)


def _only_class(images: pd.DataFrame) -> int | None:
    truths = images["truth"].unique()
    return int(truths[0]) if len(truths) == 1 and truths[0] >= 0 else None


def _read_patches(context: Context, most: int) -> list[OwnPatch]:
    folder = context.settings.patches
    pictures = open_data(folder)
    reader, patches = Loader(pictures.read, context.details.preprocessing), []
    unread = {entry.path: entry.reason for entry in pictures.skipped}
    for item in sample_evenly(pictures.items, most, context.settings.seed):
        try:
            key = pixel_hash(pictures.read(item).pixels)
        except ImageError as error:
            unread[item.id] = str(error)
        else:
            patches.append(OwnPatch(Source(item, key), reader))
    if not patches:
        name, reason = next(iter(unread.items()))
        raise UsageError(f"no patch in {folder} could be read; {name}: {reason}")
    context.runner.skipped.update({f"patch {name}": reason for name, reason in unread.items()})
    return patches
