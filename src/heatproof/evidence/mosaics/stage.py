"""Drawing mosaics' maps and scoring them, with the trained weights and with random ones."""

import math
import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from heatproof.evidence.bench import Bench
from heatproof.evidence.indexing import Indexed, Loader
from heatproof.evidence.mosaics.dealing import Mosaic
from heatproof.evidence.mosaics.focus import focus_score, through_depth
from heatproof.methods.arguments import noise_seed
from heatproof.methods.explaining import attribute
from heatproof.methods.protocol import Attribution, Method
from heatproof.models.network import Network
from heatproof.pictures import display_map
from heatproof.runner.stage import NOT_FINITE, Outcome, Stage
from heatproof.seeds import digest
from heatproof.spatial import pooled, resize, tile
from heatproof.stats import correlation, ranks
from heatproof.store.parts import Record

_MAP_SIDE = 160


@dataclass(frozen=True, slots=True)
class MosaicJob:
    """`depths`: how many blocks of weights, from the top, each further map has re-initialised."""

    code: str
    tiles: tuple[Indexed, ...]
    is_target: tuple[bool, ...]
    target: int
    depths: tuple[int, ...] = ()
    pictured: bool = False

    @property
    def name(self) -> str:
        return "mosaic of " + ", ".join(image.name for image in self.tiles)


def mosaic_job(bench: Bench, images: pd.DataFrame, mosaic: Mosaic) -> MosaicJob:
    """`images` are the rows that the mosaic was built from. Its code is the same for any model."""
    ids = images["id"].array
    tiles = tuple(bench.indexed(ids[place] for place in mosaic.tiles))
    code = digest(*(image.pixel_hash for image in tiles), mosaic.layout)[:16]
    return MosaicJob(code, tiles, tuple(mosaic.is_target), bench.model.truths[mosaic.target])


def load_mosaic(loader: Loader, job: MosaicJob) -> Tensor:
    return tile([loader.borrowed(image) for image in job.tiles])


def fit_mosaics(network: Network, x: Tensor) -> tuple[Network, Tensor]:
    """The network for mosaics, and `x` at the size that it takes."""
    wide, shrunk = network.for_mosaics()
    return wide, pooled(x, network.spec.size) if shrunk else x


def mosaic_picture(loader: Loader, job: MosaicJob) -> np.ndarray:
    """As uint8 (H, W, 3); of volumes, the middle slice."""
    levels = loader.preprocessing.display(load_mosaic(loader, job))
    return levels[len(levels) // 2] if loader.preprocessing.volumes else levels


@dataclass(frozen=True)
class MosaicStage(Stage):
    loader: Loader
    method: Method
    seed: int

    name = "focus"

    @property
    def forwards(self) -> float:
        return 4 * self.method.forwards

    def load(self, subject: MosaicJob) -> Tensor:
        return load_mosaic(self.loader, subject)

    def compute(
        self, network: Network, subjects: list[MosaicJob], loaded: list[Tensor]
    ) -> list[Outcome]:
        network, x = fit_mosaics(network, torch.stack(loaded))
        start = time.perf_counter()
        trained = self._attribute(network, x, subjects)
        seconds = (time.perf_counter() - start) / len(x)
        size, records = x.shape[2:], list[Record]()
        for place, job in enumerate(subjects):
            error = math.nan if trained.errors is None else float(trained.errors[place])
            records.append({})
            for own, raw in self.method.apart(trained.maps[place]).items():
                heatmap = resize(raw, size).numpy()
                found: Record = {"focus": _focus(heatmap, job), "error": error, "seconds": seconds}
                if job.pictured:
                    found["map"] = display_map(through_depth(np.nan_to_num(heatmap)), _MAP_SIDE)
                records[-1] |= {own + name: value for name, value in found.items()}
        for depth in sorted({depth for job in subjects for depth in job.depths}):
            places = [place for place, job in enumerate(subjects) if depth in job.depths]
            jobs = [subjects[place] for place in places]
            maps = self._attribute(network.randomised(self.seed, depth), x[places], jobs).maps
            for place, job, random in zip(places, jobs, maps, strict=True):
                before = self.method.apart(trained.maps[place])
                for own, after in self.method.apart(random).items():
                    records[place][f"{own}focus:{depth}"] = _focus(resize(after, size).numpy(), job)
                    records[place][f"{own}alike:{depth}"] = _alike(before[own], after)
        sound = trained.maps.flatten(1).isfinite().all(1) & trained.logits.isfinite().all(1)
        return [record if ok else NOT_FINITE for record, ok in zip(records, sound, strict=True)]

    def _attribute(self, network: Network, x: Tensor, jobs: list[MosaicJob]) -> Attribution:
        targets = torch.tensor([job.target for job in jobs])
        seeds = [noise_seed(self.seed, job.code) for job in jobs]
        return attribute(network, self.method, x, targets, seeds)


def _focus(heatmap: np.ndarray, job: MosaicJob) -> float:
    return focus_score(heatmap, job.is_target) if np.isfinite(heatmap).all() else math.nan


def _alike(before: Tensor, after: Tensor) -> float:
    """Spearman's correlation of two raw maps."""
    if not (before.isfinite().all() and after.isfinite().all()):
        return math.nan
    return correlation(ranks(before.numpy()), ranks(after.numpy()))
