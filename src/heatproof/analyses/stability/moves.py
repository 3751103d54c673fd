"""What each source of variation does to one case: its figures, and a picture of its moved map."""

from collections.abc import Sequence
from contextlib import suppress

import pandas as pd
import torch
from torch import Tensor

from heatproof.analyses.stability.measuring import Measured, StoredSamples
from heatproof.analyses.stability.sampling import overlap
from heatproof.analyses.stability.stages import heatmaps, joined, thumbnails
from heatproof.errors import ImageError
from heatproof.evidence.analysis import Findings
from heatproof.runner.runner import Stored
from heatproof.store.albums import MOVED_MAPS
from heatproof.store.parts import Record

# For each variation, how many of the maps that move most are pictured.
_MOST_MOVED = 24
# Without stored maps, each is sampled again.
_RESAMPLED = 3


def store_moves(
    done: Sequence[Measured], first: pd.DataFrame, target: int | None, findings: Findings
) -> None:
    """`done` has one method under each variation."""
    bench = done[0].sampling.bench
    findings.tables["case_stability"] = pd.concat([one.cases for one in done], ignore_index=True)
    wanted = first["chosen"] | first["id"].isin(pd.concat(map(_most_moved, done)))
    samples = [_samples(one, first, target) for one in done]
    entries: dict[str, Record] = {}
    for image in bench.indexed(first["id"][wanted]):
        pairs = {
            f"moved/{one.sampling.name}": _least_alike(one, own)
            for one, stored in zip(done, samples, strict=True)
            if (own := stored.get(image.name))
        }
        if not pairs:
            continue
        plain = next(iter(pairs.values()))[0]
        moved = {name: pair[1] for name, pair in pairs.items() if pair[1] is not None}
        with suppress(ImageError):  # The file may have gone.
            x, signed = bench.loader.input(image), bench.network.has_signed_maps
            drawn = thumbnails(bench.loader, image, x, plain, signed, **moved)
            entries[image.name] = {"map": drawn["thumbnail_map"]} | {n: drawn[n] for n in moved}
            if bench.loader.preprocessing.volumes:
                entries[image.name]["image"] = drawn["thumbnail"]
    findings.add_album(MOVED_MAPS, "uncertainty", list(entries), list(entries.values()).__getitem__)


def _most_moved(measured: Measured) -> pd.Series:
    count = _MOST_MOVED if measured.samples else _RESAMPLED
    return measured.rows.drop_duplicates("id").nsmallest(count, "map_correlation")["id"]


def _samples(measured: Measured, first: pd.DataFrame, target: int | None) -> StoredSamples:
    if measured.samples:
        return measured.samples
    was_measured = first["id"].isin(measured.every_row["id"])
    images = first[first["id"].isin(_most_moved(measured)) | (first["chosen"] & was_measured)]
    return measured.sampling.store(images, target)


def _least_alike(measured: Measured, stored: Sequence[Stored]) -> tuple[Tensor, Tensor | None]:
    """An image's own map, and of its samples that explain the same class the least correlated."""
    sampling, record = measured.sampling, joined([one.read() for one in stored])
    size = sampling.bench.loader.preprocessing.size
    maps = heatmaps(record, size)
    if sampling.source == "dropout" and "values" not in record:
        classes = torch.from_numpy(record["probabilities"].argmax(1))
        maps = maps[classes == classes[0]]
    if len(maps) == 1:
        return maps[0], None
    compared = maps[:, *overlap(size)] if sampling.source == "input" else maps
    alike = torch.corrcoef(compared.flatten(1))[0, 1:].nan_to_num()
    return maps[0], maps[1 + alike.argmin()]
