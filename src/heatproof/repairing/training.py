"""Fine-tuning a copy of the model on the training split, against its cues and attributes."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from heatproof.analyses.shortcuts.cohort import Cohort, unrelated
from heatproof.analyses.shortcuts.cues.cue import Cue, Side
from heatproof.analyses.shortcuts.cues.cure import Cure, scrambled, wiped
from heatproof.errors import HeatproofError, ImageError, UsageError
from heatproof.evidence.bench import Bench
from heatproof.models.tuning import TrainableCopy
from heatproof.repairing.rating import Cells
from heatproof.seeds import derive_seed
from heatproof.training.checkpoint import Progress
from heatproof.training.feeding import Frames, shifted
from heatproof.training.loop import TrainingData, fit
from heatproof.training.recipes import Recipe
from heatproof.training.splitting import hold_out

_DONORS = 96
_VALIDATION, _VALIDATION_OF_CELLS = 0.1, 0.2
# A small network may never have learnt anything but its shortcut, and is cheap to train anew.
_SMALL, _STEPS_IF_SMALL, _STEPS = 1_000_000, 400, 100
_MOST_EPOCHS, _BATCH_IF_SMALL = 30, 16
# A network that knows only its shortcut hardly learns the finding while random cues still throw it
# about. So for this share of the epochs, a cue that can be wiped is given to no image.
_WITHOUT_CUES = 0.4
# Among few images an early epoch wins by chance, with the cue not yet unlearnt.
_CHOOSE_AFTER = 0.75


@dataclass(frozen=True)
class TrainingSet:
    """The labelled images of the training split, and a few of them to serve as donors."""

    rows: pd.DataFrame
    cohort: Cohort

    @classmethod
    def of(cls, bench: Bench) -> "TrainingSet":
        images = bench.everything
        rows = images[(images["split"] == "train") & (images["truth"] >= 0)]
        rows = bench.sample(rows, bench.scope.limit)
        if rows["truth"].nunique() < 2 or bench.corpus.selection.split in (None, "train"):
            raise UsageError(
                "repair needs a training split with labelled images of two classes, and another "
                "split to prove it on. Give folders train/ and val/, or a label file with a "
                "split column."
            )
        return cls(rows, Cohort(bench, _DONORS, unrelated(rows, bench.scope.seed)))

    def donors(self, target: int, source: int | None) -> Side:
        return Side(self.cohort.members(target), self.cohort.sources(target, source))

    def has(self, cue: Cue, target: int, source: int | None) -> bool:
        """Whether there are images with the cue and without it to draw on."""
        side = self.donors(target, source)
        if not side.targets or not side.sources:
            return False
        groups = cue.groups(side.targets, side.sources)
        return groups.prevalence[0] > 0 and bool(groups.receivers)


def fitted_recipe(
    recipe: Recipe, given: Collection[str], trainable: TrainableCopy, images: int, has_cues: bool
) -> Recipe:
    """`given` names the fields that the user set, which stay."""
    recipe = recipe.fitted_to(trainable)
    is_small = sum(weight.numel() for weight in trainable.parameters()) < _SMALL
    batches = math.ceil(images * (1 - _VALIDATION) / recipe.batch_size)
    wanted = math.ceil((_STEPS_IF_SMALL if is_small else _STEPS) / batches)
    fitted: dict[str, Any] = {"epochs": min(max(wanted, 2), _MOST_EPOCHS)}
    if is_small and has_cues:
        # It may have the finding still to learn: more and longer steps, for the same work.
        assert recipe.learning_rate is not None
        fitted["learning_rate"] = 2 * recipe.learning_rate
        fitted["batch_size"] = min(recipe.batch_size, _BATCH_IF_SMALL)
    return replace(recipe, **{name: fitted[name] for name in fitted.keys() - given})


def fine_tune(
    trainable: TrainableCopy,
    images: TrainingSet,
    cures: Sequence[Cure],
    attributes: Sequence[np.ndarray],
    recipe: Recipe,
    folder: Path,
) -> tuple[Progress, np.ndarray]:
    """With the images that chose the epoch: a part of the training split, cured as the rest is.

    Each of the `attributes` has a group for each image.
    """
    rows, cohort, bench = images.rows, images.cohort, images.cohort.bench
    names, seed = list(rows["id"]), bench.scope.seed
    strata, share, offsets, weights = list(rows["label"]), _VALIDATION, None, None
    if attributes:
        cells = Cells.of(rows["truth"].to_numpy(), attributes)
        # The offset says what a group tells of the class, so the network need not.
        offsets = dict(zip(names, cells.offsets(len(bench.model.classes)).tolist(), strict=True))
        weights = dict(zip(names, cells.weights().tolist(), strict=True))
        strata, share = list(map(str, cells.cell)), _VALIDATION_OF_CELLS
    held = hold_out(names, strata, list(rows["unit"]), share, seed)
    if not held.any():
        raise UsageError("the training split is too small to hold a part out; give more images.")

    def read(name: str) -> Tensor:
        try:
            image = cohort.scale.image(bench.loader.input(cohort.indexed(name)))
        except ImageError as error:
            raise HeatproofError(f"{name} could not be read for training: {error}") from error
        frames.keep(name, image)
        return image

    def cure(batch: Sequence[str], plain: Tensor, epoch: int) -> Tensor:
        draws = [np.random.default_rng(derive_seed(seed, "cure", epoch, name)) for name in batch]
        images = torch.stack([wiped(cures, *one) for one in zip(batch, plain, draws, strict=True)])
        if epoch:
            # Before a cue is given, so that it lies exactly where it does in real images.
            moves = torch.Generator().manual_seed(derive_seed(seed, "shift", epoch, *batch))
            images = shifted(images, recipe.shift, moves)
        is_early = 0 < epoch <= _WITHOUT_CUES * recipe.epochs
        giving = [one for one in cures if not (is_early and one.wipes_all)]
        cases = zip(batch, plain, images, draws, strict=True)
        return torch.stack([scrambled(giving, *one) for one in cases])

    def normalise(batch: Tensor) -> Tensor:
        return torch.stack([cohort.scale.input(image) for image in batch])

    frames = Frames(read)
    train, validation = (
        dict(zip(side["id"], side["truth"].tolist(), strict=True))
        for side in (rows[~held], rows[held])
    )
    extras = {image.name: image.extra for image in bench.indexed(names) if image.extra}
    folder.mkdir(parents=True, exist_ok=True)
    progress = fit(
        trainable,
        TrainingData(frames, normalise, train, validation, cure, extras or None, offsets, weights),
        replace(recipe, shift=0, choose_after=_CHOOSE_AFTER if cures else 0),
        folder,
        seed=seed,
        device=bench.network.device,
        terminal=bench.terminal,
        loss=trainable.loss,
        channels_last=trainable.channels_last,
    )
    return progress, held
