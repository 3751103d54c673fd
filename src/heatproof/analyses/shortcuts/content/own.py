"""A user's own suspicion, a folder of patches and a class, as a candidate."""

import pandas as pd

from heatproof.analyses.shortcuts import ShortcutOptions
from heatproof.analyses.shortcuts.content.effects import FEWEST_UNITS
from heatproof.analyses.shortcuts.content.sides import effort
from heatproof.analyses.shortcuts.content.trials import Candidate, members
from heatproof.analyses.shortcuts.drawing import across_units
from heatproof.analyses.shortcuts.own_patches import read_patches
from heatproof.errors import UsageError
from heatproof.evidence.bench import Bench


def own_candidate(options: ShortcutOptions, bench: Bench) -> Candidate:
    """Tested on the images of every class but the target. It runs no model."""
    target = bench.model.class_index(options.target)
    if target is None:
        raise UsageError("--patches needs --target, the class that you suspect them to raise.")
    if bench.model.details.preprocessing.transform is not None:
        raise UsageError(
            "patches cannot be scaled for a --transform, whose geometry is unknown; "
            "describe it with --size, --mean, --std and --preprocess instead."
        )
    images = bench.images[bench.images["truth"] != target].drop_duplicates("pixel_hash")
    if images["unit"].nunique() < FEWEST_UNITS:
        raise UsageError(
            f"testing patches needs {FEWEST_UNITS} distinct images or patients that are not "
            f"{bench.model.classes[target]}. Give more data, or another --split."
        )
    # No search takes its share, so there are images and time for a larger test.
    count = 2 * effort(options, bench).hosts
    images = across_units(images, count, bench.scope.seed)
    hosts = members(bench, images)
    patches = read_patches(bench, options.patches, len(hosts))
    return Candidate(target, _only_class(images), patches, hosts, hosts)


def _only_class(images: pd.DataFrame) -> int | None:
    truths = images["truth"].unique()
    return int(truths[0]) if len(truths) == 1 and truths[0] >= 0 else None
