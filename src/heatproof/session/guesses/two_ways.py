"""Files with an EXIF rotation or an alpha channel. Torchvision's loader ignores both."""

from contextlib import suppress

import pandas as pd
import torch

from heatproof.data.sources import ImageSet
from heatproof.errors import ImageError
from heatproof.models.guesses import ReadBothWays
from heatproof.models.network import Network
from heatproof.session.guesses.sample import as_input
from heatproof.session.guesses.search import SAME_RESULTS, numbers_differ

_MOST_IMAGES = 16


def read_both_ways(network: Network, data: ImageSet, index: pd.DataFrame) -> ReadBothWays | None:
    """How many such files `index` has, how many were tried, and how many predictions changed."""
    other_way = data.read_other_way
    if other_way is None or "differs_as_stored" not in index:
        return None
    files = index[index["differs_as_stored"].eq(True)]
    wanted, changed = set(files.sort_values("pixel_hash")["id"].head(_MOST_IMAGES)), []
    for item in (item for item in data.items if item.id in wanted):
        with suppress(ImageError), torch.no_grad():
            ways = (read(item) for read in (data.read, other_way))
            x = torch.stack([as_input(network.preprocessing, item, one) for one in ways])
            logits = network.given(torch.tensor(item.extra) if item.extra else None)(x)
            if network.decision.kind == "number":
                changed.append(bool(numbers_differ(*logits.cpu().numpy()).any()))
                continue
            ours, theirs = network.decision.probabilities(logits)
            moved = (ours - theirs).abs().sum() / 2
            changed.append(bool(moved > SAME_RESULTS or ours.argmax() != theirs.argmax()))
    return ReadBothWays(len(files), len(changed), sum(changed)) if changed else None
