"""One model, the images that it is audited on, and the way to run a stage on both."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from heatproof.data.copies.related import history
from heatproof.data.items import Item
from heatproof.data.masks.sources import Masks
from heatproof.data.sampling import sample_at_random, sample_evenly
from heatproof.errors import ImageError
from heatproof.evidence.boxes import labels_by_class
from heatproof.evidence.corpus import Corpus
from heatproof.evidence.indexing import Indexed, Loader
from heatproof.evidence.opened import OpenModel
from heatproof.evidence.options import Scope
from heatproof.evidence.predicting import PredictStage, outcomes
from heatproof.models.network import Network
from heatproof.runner.runner import Records, Runner
from heatproof.runner.stage import Stage
from heatproof.terminal import Terminal
from heatproof.views import View


@dataclass(frozen=True)
class Bench:
    """`chosen` holds the ids of the images to analyse: a random sample of the split."""

    model: OpenModel
    corpus: Corpus
    scope: Scope
    chosen: list[str]
    _runner: Runner

    @property
    def network(self) -> Network:
        return self.model.network

    @property
    def terminal(self) -> Terminal:
        return self._runner.terminal

    @property
    def fingerprint(self) -> str:
        """Changes whenever the network's answers would."""
        return self._runner.model

    @cached_property
    def loader(self) -> Loader:
        return Loader(self.corpus.data.read, self.model.details.preprocessing)

    def run(self, stage: Stage, subjects: Iterable[Any], title: str) -> Records:
        return self._runner.run(stage, subjects, title)

    def skip(self, name: str, reason: object) -> None:
        self._runner.skipped.setdefault(name, str(reason))

    @cached_property
    def everything(self) -> pd.DataFrame:
        """Every image read: id, label (the data's), truth (its class, or -1), split (the model's,
        if it kept one), group and pixel_hash, and the columns of `relate` and `history`.

        Grades and numbers also have `true_value`. A known number's `truth` is 0."""
        index, items = self.corpus.index, self.corpus.selection.items
        splits = pd.Series([items[name].split for name in index["id"]], index.index, dtype="str")
        rows = index[["id", "label", "group", "pixel_hash", "copy_set", "unit"]].assign(
            split=splits,
            truth=index["label"].map(self.model.truths).fillna(-1).astype(int),
            **history(index, splits, self.model.details.split),
        )
        if self.model.task.quantity:
            rows["true_value"] = rows["label"].map(self.model.true_values).astype(float)
        return rows

    @cached_property
    def images(self) -> pd.DataFrame:
        """The readable chosen rows of `everything`."""
        return self.everything[self.everything["id"].isin(self.chosen)].reset_index(drop=True)

    @cached_property
    def predicted(self) -> Records:
        return self.records(self.images)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return outcomes(self.images, self.predicted)

    @cached_property
    def other_splits(self) -> "Bench | None":
        """For the labelled images of the other held-out splits, unless the user named a split."""
        rows = self.everything.query("truth >= 0").dropna(subset="split")
        rows = rows[~rows["split"].isin(["train", *self.images["split"].unique()])]
        if self.scope.split or rows.empty:
            return None
        chosen = self.sampled(rows)["id"].tolist()
        return replace(self, chosen=chosen) if chosen else None

    def sampled(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Those of `rows` that are in their split's random sample. Every figure of performance
        comes from these."""
        splits = [None if pd.isna(name) else name for name in rows["split"].unique()]
        drawn = [name for split in splits for name in self.corpus.selection.sample_of(split)]
        return rows[rows["id"].isin(drawn)]

    @cached_property
    def even(self) -> "Bench":
        """For an analysis that needs images of every class, and whose figures do not depend on
        how common each is."""
        return replace(self, chosen=self.corpus.selection.even)

    def predict(self, images: pd.DataFrame) -> pd.DataFrame:
        """`images` with the columns of `outcomes`, less those that the model fails on."""
        return outcomes(images, self.records(images))

    def embeddings(self, images: pd.DataFrame) -> np.ndarray:
        """The features before the head, a row for each of `images`."""
        return self.stacked(images, "embedding")

    def stacked(self, images: pd.DataFrame, name: str) -> np.ndarray:
        """One array of the predict record for each of `images`; NaN where the model fails."""
        found = np.empty((0, 0), np.float32)
        for place, record in self.records(images):
            if not found.size:
                found = np.full((len(images), len(record[name])), np.nan, np.float32)
            found[place] = record[name]
        return found

    def records(self, images: pd.DataFrame) -> Records:
        """For each of `images`: its record of `PredictStage`."""
        records = self.run(PredictStage(self.loader), self.indexed(images["id"]), "Predicting")
        return records.or_fail("no image could be predicted")

    @cached_property
    def _facts(self) -> dict[str, tuple[str, float, str | None]]:
        index = self.corpus.index
        spaces = index["space"] if "space" in index else [None] * len(index)
        facts = zip(index["pixel_hash"], index["pixel_aspect"], spaces, strict=True)
        return dict(zip(index["id"], facts, strict=True))

    def indexed(self, ids: Iterable[str]) -> list[Indexed]:
        items, transformed = self.corpus.selection.items, bool(self.loader.preprocessing.transform)
        facts = ((items[name], *self._facts[name]) for name in ids)
        return [
            Indexed.of(item, pixels, transformed, aspect, space)
            for item, pixels, aspect, space in facts
        ]

    def masked(
        self, images: pd.DataFrame, masks: Masks | None, explained: Iterable[int]
    ) -> list[Indexed]:
        """Each image with its mask, or with its boxes of the class that is `explained`."""
        indexed = self.indexed(images["id"])
        if masks is None:
            return indexed
        labels, _ = labels_by_class(masks.findings, self.model)
        return [
            replace(image, mask=masks.of(image.name, labels.get(target, ())))
            for image, target in zip(indexed, explained, strict=True)
        ]

    def shown(self, image: Indexed, focus: Any = None) -> tuple[np.ndarray, View] | None:
        """What the model sees of an image in 8-bit colour, and how to show that; None if the
        file has gone."""
        try:
            x = self.loader.input(image)
        except ImageError as error:
            self.skip(image.name, error)
            return None
        return self.loader.preprocessing.display(x), self.loader.view(image, x, focus)

    def sample(self, images: pd.DataFrame, cap: int | None) -> pd.DataFrame:
        """At most `cap` rows, evenly over the classes. A smaller cap gives a subset."""
        return self._draw(sample_evenly, images, cap)

    def sample_at_random(self, images: pd.DataFrame, cap: int | None) -> pd.DataFrame:
        """At most `cap` rows, in which each class keeps its share. A smaller cap gives a subset."""
        return self._draw(sample_at_random, images, cap)

    def _draw(
        self, sample: Callable[..., list[Item]], images: pd.DataFrame, cap: int | None
    ) -> pd.DataFrame:
        items = [self.corpus.selection.items[name] for name in images["id"]]
        drawn = sample(items, cap, self.scope.seed)
        return images[images["id"].isin([item.id for item in drawn])].reset_index(drop=True)
