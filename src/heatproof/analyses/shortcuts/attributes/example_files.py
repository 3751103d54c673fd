"""A folder of --examples: a few whole images, which may be copies of images in the data."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from heatproof.data.copies.duplicates import find_copies
from heatproof.data.facts import describe
from heatproof.data.sampling import sample_evenly
from heatproof.data.sources import open_data
from heatproof.errors import ImageError, UsageError
from heatproof.evidence.bench import Bench
from heatproof.evidence.indexing import Indexed, Loader

_FEWEST, MOST_EXAMPLES = 2, 100
_ADVICE = "Give a folder of about five whole images that show it."


@dataclass(frozen=True)
class Examples:
    """`facts` has a row of an index for each of the `images`, and its subfolder's `label`."""

    name: str
    images: list[Indexed]
    loader: Loader
    facts: pd.DataFrame

    def in_data(self, bench: Bench) -> tuple[np.ndarray, list[str]]:
        """Each example's class, by its copy in the data or by its subfolder, or else -1. And the
        ids of those copies, with the images that are related to them."""
        rows, count = bench.everything, len(self.images)
        sets = find_copies(pd.concat([self.facts, bench.corpus.index], ignore_index=True))[0]
        own, theirs = sets[:count], sets[count:]
        labelled = rows["truth"].to_numpy() >= 0
        copied = dict(zip(theirs[labelled], rows["truth"][labelled], strict=True))
        named = {name.casefold(): at for at, name in enumerate(bench.model.classes)}
        labels = self.facts["label"].map(lambda label: named.get(str(label).casefold(), -1))
        truth = [copied.get(one, label) for one, label in zip(own, labels, strict=True)]
        units = rows["unit"][np.isin(theirs, own)]
        return np.array(truth), rows["id"][rows["unit"].isin(units)].tolist()


def read_examples(folder: str, bench: Bench) -> Examples:
    """One file that is no use refuses them all, since so few decide the attribute."""
    path, data = Path(folder).expanduser(), bench.corpus.data
    if not path.is_dir():
        raise UsageError(f"--examples {folder} is not a folder. {_ADVICE}")
    try:
        listed = open_data(path, volumes=bench.loader.preprocessing.volumes)
    except UsageError as error:
        cause = str(error).removesuffix("Give an image, a folder of images or a label file.")
        raise UsageError(f"--examples {folder}: {cause.strip()} {_ADVICE}") from error
    # They are read as the data is, with its window.
    loader = replace(bench.loader, read=data.read if data.items[0].path else listed.read)
    extras = [item.extra for item in data.items]
    typical = tuple(np.median(extras, 0).tolist()) if any(extras) else ()
    unread, found = {entry.path: entry.reason for entry in listed.skipped}, {}
    for item in sample_evenly(listed.items, MOST_EXAMPLES, bench.scope.seed):
        own = replace(item, id=f"example {item.id}", extra=typical)
        try:
            facts: dict[str, Any] = describe(loader.read(item))
            facts |= {"id": own.id, "label": item.label}
            image = Indexed.of(own, facts["pixel_hash"], bool(loader.preprocessing.transform))
            loader.input(image)
            found[image.pixel_hash] = image, facts
        except ImageError as error:
            unread[item.id] = str(error)
    for name, reason in unread.items():
        raise UsageError(
            f"--examples {folder}: {name} cannot be used. Take it out, or mend it: {reason}"
        )
    if len(found) < _FEWEST:
        raise UsageError(
            f"--examples {folder} has one distinct image, which cannot show what is shared. "
            f"{_ADVICE}"
        )
    images, rows = zip(*found.values(), strict=True)
    return Examples(path.resolve().name, list(images), loader, pd.DataFrame(rows))
