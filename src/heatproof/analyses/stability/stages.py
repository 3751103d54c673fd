"""Sampling each image, and scoring its samples under each rule."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from heatproof.analyses.stability.rules import SampleSet
from heatproof.analyses.stability.sampling import (
    Jitter,
    by_image,
    draw_samples,
    moved_back,
    overlap,
    pass_logits,
)
from heatproof.analyses.stability.scores import (
    label_free_scores,
    number_scores,
    rule_outcome,
    sketch,
)
from heatproof.evidence.indexing import Indexed, Loader
from heatproof.evidence.maps import Question, shown_map
from heatproof.methods.arguments import noise_seed
from heatproof.methods.explaining import attribute
from heatproof.methods.protocol import Method, scale_maps, scale_signed
from heatproof.metrics import share_inside
from heatproof.models.network import Network
from heatproof.models.run.dropout import Dropout
from heatproof.pictures import as_levels, display_map, encode, outlined, shrink
from heatproof.runner.runner import Stored
from heatproof.runner.stage import NOT_FINITE, Outcome, Stage
from heatproof.spatial import resize
from heatproof.store.parts import Record
from heatproof.views import View

_THUMBNAIL = 112
# As a target: each sample explains the class that it predicts itself.
OWN_CLASS = -1


def heatmaps(record: Record, size: tuple[int, ...]) -> Tensor:
    """A record's samples at the input's size, each scaled to [0, 1], or a number's to [-1, 1]."""
    maps = resize(torch.from_numpy(record["maps"]), size)
    if "moves" in record:
        maps = moved_back(maps, torch.from_numpy(record["moves"]))
    return (scale_maps if "probabilities" in record else scale_signed)(maps, len(size))


def joined(records: Sequence[Record]) -> Record:
    """One image's records, of which each training has its own, as one."""
    names = records[0].keys() & {"maps", "probabilities", "values"}
    return records[0] | {name: np.concatenate([one[name] for one in records]) for name in names}


def sample_set(stored: Sequence[Stored], size: tuple[int, ...]) -> SampleSet:
    record = joined([one.read() for one in stored])
    return SampleSet(heatmaps(record, size), record["probabilities"])


def thumbnails(
    loader: Loader,
    image: Indexed,
    x: Tensor,
    raw: Tensor,
    signed: bool,
    mask: Any = None,
    **others: Tensor,
) -> Record:
    """The `others` are further maps, shown on the planes of `raw`. A `mask` is outlined."""
    view = loader.view(image, x, raw.abs() if signed else raw)
    picture = view.picture(loader.preprocessing.display(x))
    if mask is not None:
        picture = outlined(picture, display_map(view.map(mask), max(picture.shape), 1))
    found = {"thumbnail": encode(shrink(picture, _THUMBNAIL) if view.is_flat else picture, "JPEG")}
    maps = {"thumbnail_map": raw, **others}
    return found | {name: small_map(view, values, signed) for name, values in maps.items()}


def small_map(view: View, raw: Tensor, signed: bool) -> np.ndarray:
    return encode(as_levels(shown_map(view, raw, signed, _THUMBNAIL)), "JPEG")


@dataclass(frozen=True)
class SampleStage(Stage):
    """It knows no label, mask or rule, so none of those can call for new samples."""

    loader: Loader
    method: Method
    variation: Dropout | Jitter
    passes: int

    name = "sample"

    @property
    def forwards(self) -> float:
        return (1 + self.passes) * self.method.forwards

    def load(self, subject: Question) -> Tensor:
        return self.loader.input(subject.image)

    def compute(
        self, network: Network, subjects: list[Question], loaded: list[Tensor]
    ) -> list[Outcome]:
        x, contents = torch.stack(loaded), [subject.image.pixel_hash for subject in subjects]
        targets, count = torch.tensor([subject.target for subject in subjects]), 1 + self.passes
        variation, drawn = self.variation, {}
        if isinstance(variation, Dropout):
            chosen = None if subjects[0].target == OWN_CLASS else targets
            found = draw_samples(network, self.method, x, contents, variation, self.passes, chosen)
        else:
            both = [variation.samples(*one, self.passes) for one in zip(x, contents, strict=True)]
            rows = torch.cat([variants for variants, _ in both])
            seeds = [noise_seed(variation.seed, name) for name in contents for _ in range(count)]
            found = attribute(network, self.method, rows, targets.repeat_interleave(count), seeds)
            if self.passes:
                drawn["moves"] = torch.stack([moves for _, moves in both])
        drawn |= by_image(network, found, self.passes)
        return [
            {name: values[row].numpy() for name, values in drawn.items()}
            | thumbnails(
                self.loader, subject.image, x[row], drawn["maps"][row, 0], network.has_signed_maps
            )
            if all(values[row].isfinite().all() for values in drawn.values())
            else NOT_FINITE
            for row, subject in enumerate(subjects)
        ]


@dataclass(frozen=True, slots=True)
class LabelledImage:
    image: Indexed
    label: int | None
    target: int
    samples: tuple[Stored, ...] = ()

    @property
    def name(self) -> str:
        return self.image.name


@dataclass(frozen=True)
class ScoreStage(Stage):
    """Reads stored samples, and needs no model."""

    loader: Loader
    rules: tuple[str, ...]
    discard_dissent: bool
    with_masks: bool
    source: str

    name = "scores"
    forwards = 0
    stays_here = True

    def load(self, subject: LabelledImage) -> np.ndarray | None:
        return self.loader.input_and_mask(subject.image)[1] if subject.image.mask else None

    def compute(
        self, network: Any, subjects: list[LabelledImage], loaded: list[Any]
    ) -> list[Record]:
        return [
            self.score(joined([one.read() for one in subject.samples]), subject.label, mask)
            for subject, mask in zip(subjects, loaded, strict=True)
        ]

    def score(self, sampled: Record, label: int | None, mask: np.ndarray | None) -> Record:
        size = self.loader.preprocessing.size
        maps, probabilities = heatmaps(sampled, size), sampled.get("probabilities")
        spread = (
            {"value_spread": float(sampled["values"].std(ddof=1))} if "values" in sampled else {}
        )
        if probabilities is None:
            shared = maps[:, *overlap(size)] if self.source == "input" else maps
            baseline = (maps[0].numpy().ravel() + 1) / 2
            return number_scores(shared.flatten(1).numpy()) | spread | {"sketch": sketch(baseline)}
        samples = SampleSet(maps, probabilities)
        # The maps of grades explain one quantity, whichever grade a pass predicts.
        compared = samples if self.source == "weights" or spread else None
        if self.source == "input":
            compared = SampleSet(maps[:, *overlap(size)], probabilities)
        record = label_free_scores(samples, compared) | spread | {"sketch": sketch(samples.maps[0])}
        for rule in self.rules:
            outcome = rule_outcome(samples, label, rule, self.discard_dissent)
            if self.with_masks:
                outcome |= self._on_mask(samples, rule, mask)
            record |= {f"{rule}:{name}": value for name, value in outcome.items()}
        return record

    def _on_mask(self, samples: SampleSet, rule: str, mask: np.ndarray | None) -> Record:
        result = None if mask is None else samples.consensus(None, rule, self.discard_dissent)
        if mask is None or result is None or not mask.any():
            return {"baseline_inside": math.nan, "consensus_inside": math.nan}
        return {
            "baseline_inside": share_inside(samples.maps[0], mask.ravel()),
            "consensus_inside": share_inside(result.heatmap.numpy(), mask),
        }


@dataclass(frozen=True)
class SampleAndScoreStage(Stage):
    """Both at once, for maps at full size: those would fill the disk, so they are not stored."""

    sampling: SampleStage
    scoring: ScoreStage

    name = "sample"

    @property
    def forwards(self) -> float:
        return self.sampling.forwards

    def load(self, subject: LabelledImage) -> tuple[Tensor, np.ndarray | None]:
        return self.sampling.loader.input_and_mask(subject.image)

    def compute(
        self, network: Network, subjects: list[LabelledImage], loaded: list[tuple[Tensor, Any]]
    ) -> list[Outcome]:
        asked = [Question(subject.image, subject.target) for subject in subjects]
        outcomes = self.sampling.compute(network, asked, [x for x, _ in loaded])
        for subject, (_, mask), record in zip(subjects, loaded, outcomes, strict=True):
            if isinstance(record, dict):
                record |= self.scoring.score(record, subject.label, mask)
                del record["maps"]
        return outcomes


@dataclass(frozen=True)
class SameClassStage(Stage):
    """How many passes keep the baseline's class."""

    loader: Loader
    dropout: Dropout
    passes: int

    name = "same-class"

    @property
    def forwards(self) -> float:
        return 1 + self.passes

    def load(self, subject: Indexed) -> Tensor:
        return self.loader.input(subject)

    def compute(
        self, network: Network, subjects: list[Indexed], loaded: list[Tensor]
    ) -> list[Record]:
        contents = [image.pixel_hash for image in subjects]
        logits = pass_logits(network, torch.stack(loaded), contents, self.dropout, self.passes)
        classes = network.decision.classes(logits)
        return [{"kept": int((row[1:] == row[0]).sum())} for row in classes]
