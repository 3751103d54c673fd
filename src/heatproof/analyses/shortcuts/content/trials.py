"""The controlled test: a candidate's patch, and a random one, in the same place of one image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from heatproof.analyses.shortcuts.boxes import Box
from heatproof.analyses.shortcuts.cues.cue import is_picture
from heatproof.analyses.shortcuts.own_patches import OwnPatch
from heatproof.data.preprocessing import Preprocessing
from heatproof.evidence.bench import Bench
from heatproof.evidence.indexing import Indexed, Loader
from heatproof.evidence.mosaics.stage import MosaicJob
from heatproof.evidence.predicting import probabilities
from heatproof.models.network import Network
from heatproof.runner.stage import NOT_FINITE, Outcome, Stage
from heatproof.seeds import derive_seed, digest
from heatproof.spatial import resample

# What a trial shows the model, in the order of `Trial.inputs`.
VIEWS = ("before", "after", "control", "alone", "control_alone")
# Only the first trial of each patch also shows it alone.
FORWARDS_PER_TRIAL = 3


@dataclass(frozen=True)
class Cut:
    """A box of an image, as the model that `finder` serves sees it. It keeps its place."""

    source: Indexed
    box: Box
    finder: Loader

    @property
    def key(self) -> str:
        return digest(self.source.pixel_hash, self.box)

    def fitted(
        self, loader: Loader, host: Indexed, random: np.random.Generator
    ) -> tuple[Tensor, Box]:
        x, theirs = self.finder.borrowed(self.source), self.finder.preprocessing
        if theirs.to_dict() == loader.preprocessing.to_dict():
            return self.box.cut(x), self.box
        box = self.box.rescaled(theirs.size, loader.preprocessing.size)
        ours = loader.preprocessing
        if not _shows_all(theirs, ours):
            return resample(self.box.cut(x), box.size), box
        pixels = torch.from_numpy(theirs.display(self.box.cut(x))).permute(2, 0, 1) / 255
        return replace(ours, mode="resize", size=box.size).prepare(pixels), box


def can_carry(first: Preprocessing, second: Preprocessing) -> bool:
    """Whether a piece of one's input can be made a piece of the other's."""
    one, other = first.to_dict(), second.to_dict()
    if first.transform or second.transform:
        return one == other
    return _shows_all(first, second) or one == other | {"size": one["size"]}


def _shows_all(*both: Preprocessing) -> bool:
    """Whether a picture of an input holds all that there is to it."""
    return all(is_picture(one.spec.shape) and not one.z_score for one in both)


Patch = Cut | OwnPatch


@dataclass(frozen=True, slots=True)
class Member:
    source: Indexed
    unit: str


def members(bench: Bench, images: pd.DataFrame) -> list[Member]:
    return list(map(Member, bench.indexed(images["id"]), images["unit"]))


@dataclass(frozen=True)
class Candidate:
    """`hosts` take the patches in turn, and `donors` give the random patches.

    `features`, one row for each patch, and `mosaic` come from the search; a user's has neither.
    """

    target: int
    source: int | None
    patches: Sequence[Patch]
    hosts: list[Member]
    donors: list[Member]
    features: np.ndarray | None = None
    mosaic: tuple[MosaicJob, np.ndarray] | None = None


@dataclass(frozen=True)
class Trial:
    host: Indexed
    patch: Patch
    donor: Indexed
    target: int
    seed: int
    # Whether the patches are also shown on their own.
    alone: bool

    def inputs(self, loader: Loader) -> tuple[Tensor, Box]:
        """The `VIEWS`, and where the patch went."""
        random, size = np.random.default_rng(self.seed), loader.preprocessing.size
        host = loader.input(self.host)
        patch, box = self.patch.fitted(loader, self.host, random)
        # From the same place: in aligned scans, a piece from elsewhere is itself an anomaly.
        control = box.cut(loader.borrowed(self.donor))
        views = [host, box.paste(patch, host), box.paste(control, host)]
        views += [box.alone(patch, size), box.alone(control, size)] if self.alone else []
        return torch.stack(views), box

    @property
    def name(self) -> str:
        return self.host.name


@dataclass(frozen=True)
class _TrialStage(Stage):
    loader: Loader

    name = "bias-trials"
    forwards = len(VIEWS)

    def cases(self, subject: Trial) -> Sequence[Indexed]:
        return [subject.host]

    def load(self, subject: Trial) -> Tensor:
        return subject.inputs(self.loader)[0]

    def compute(
        self, network: Network, subjects: list[Trial], loaded: list[Tensor]
    ) -> list[Outcome]:
        shown = probabilities(network, torch.cat(loaded)).split([len(x) for x in loaded])
        return [
            dict(zip(VIEWS, rows[:, trial.target].tolist(), strict=False))
            if rows.isfinite().all()
            else NOT_FINITE
            for trial, rows in zip(subjects, shown, strict=True)
        ]


def plan_trials(candidate: Candidate, seed: int) -> list[Trial]:
    trials = []
    for place, host in enumerate(candidate.hosts):
        patch = candidate.patches[place % len(candidate.patches)]
        draw = derive_seed(seed, "trial", host.source.pixel_hash, patch.key)
        strangers = [donor for donor in candidate.donors if donor.unit != host.unit]
        donor, alone = strangers[draw % len(strangers)], place < len(candidate.patches)
        trials.append(Trial(host.source, patch, donor.source, candidate.target, draw, alone))
    return trials


def run_trials(bench: Bench, trials: Sequence[Sequence[Trial]], title: str) -> list[pd.DataFrame]:
    """For each list of trials, the target's probability in the `VIEWS`, indexed by position."""
    records = bench.run(_TrialStage(bench.loader), chain.from_iterable(trials), title)
    records = records.or_fail("a patch could not be tested in any image")
    return records.tables(list(map(len, trials)), VIEWS)
