"""What the analyses of one audit share: the images, the model and the runner."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from heatproof.data.items import Item, sample_evenly
from heatproof.data.labels.classes import match_classes
from heatproof.data.masks import Masks
from heatproof.errors import ImageError, MethodError
from heatproof.jobs.settings import Settings
from heatproof.methods.protocol import Method
from heatproof.models.classifier import Classifier, Details
from heatproof.models.network import Network
from heatproof.pipeline.indexing import Loader, Reader, Source, units
from heatproof.pipeline.predicting import predict
from heatproof.pipeline.runner import Runner
from heatproof.pipeline.stage import Task
from heatproof.runs.folder import RunFolder
from heatproof.seeds import digest


@dataclass(frozen=True)
class OpenModel:
    """`truths` is the class index of each of the data's labels."""

    classifier: Classifier
    details: Details
    classes: list[str]
    truths: dict[str, int]
    network: Network

    def class_index(self, name: str | int | None) -> int | None:
        """The class that a user means by a label of the data, a name of the model or a number."""
        if name is None:
            return None
        if str(name) in self.truths:
            return self.truths[str(name)]
        return match_classes([str(name)], self.classes, self.details.aliases)[str(name)]


@dataclass
class Context:
    """`index` has a row for each image read, and `chosen` the ids of those to analyse.

    `model` is None in a check of the data alone; the properties that need it are then not used.
    """

    settings: Settings
    read: Reader
    items: dict[str, Item]
    index: pd.DataFrame
    chosen: list[str]
    runner: Runner
    model: OpenModel | None = None
    masks: Masks | None = None
    # The same audit as each further model sees it.
    others: list["Context"] = field(default_factory=list)
    # What the analyses so far have found.
    summary: dict[str, Any] = field(default_factory=dict)

    @property
    def _model(self) -> OpenModel:
        assert self.model is not None
        return self.model

    @property
    def network(self) -> Network:
        return self._model.network

    @property
    def details(self) -> Details:
        return self._model.details

    @property
    def classes(self) -> list[str]:
        return self._model.classes

    @cached_property
    def loader(self) -> Loader:
        return Loader(self.read, self.details.preprocessing)

    @property
    def truths(self) -> dict[str, int]:
        return self._model.truths

    @cached_property
    def images(self) -> pd.DataFrame:
        """The readable chosen images, as `describe` gives them."""
        return self.describe(self.chosen)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """`images` with the columns of `predict`."""
        return predict(self, self.images)

    @cached_property
    def _hashes(self) -> dict[str, str]:
        return dict(zip(self.index["id"], self.index["pixel_hash"], strict=True))

    def describe(self, ids: Sequence[str]) -> pd.DataFrame:
        """id, label (the data's), truth (its class, or -1), split, group, pixel_hash and unit."""
        rows = self.index.loc[self.index["id"].isin(ids), ["id", "label", "group", "pixel_hash"]]
        return rows.assign(
            split=[self.items[name].split for name in rows["id"]],
            truth=rows["label"].map(self.truths).fillna(-1).astype(int),
            unit=units(rows),
        ).reset_index(drop=True)

    def source(self, name: str) -> Source:
        return Source(self.items[name], self._hashes[name])

    def picture(self, source: Source) -> np.ndarray | None:
        """What the model sees of an image, as uint8 (H, W, 3); None if the file has gone."""
        try:
            return self.loader.preprocessing.display(self.loader.input(source))
        except ImageError as error:
            self.runner.skipped.setdefault(source.item.id, str(error))
            return None

    def tasks(self, ids: Iterable[str], *also: object) -> list[Task]:
        """One for each image, keyed by its id, its pixels and `also`."""
        return [
            Task(digest(name, self._hashes[name], *also), name, self.source(name)) for name in ids
        ]

    def sample(self, images: pd.DataFrame, cap: int | None) -> pd.DataFrame:
        """At most `cap` rows, evenly over the classes. A smaller cap gives a subset."""
        drawn = sample_evenly([self.items[name] for name in images["id"]], cap, self.settings.seed)
        return images[images["id"].isin([item.id for item in drawn])].reset_index(drop=True)

    def class_index(self, name: str | int | None) -> int | None:
        return self._model.class_index(name)

    def class_names(self, indices: Any) -> np.ndarray:
        """Names for class indices, with None for -1."""
        return np.array([*self.classes, None], dtype=object)[np.asarray(indices, dtype=int)]


@dataclass
class Findings:
    """What an analysis adds to the run folder. Pictures are named sets of arrays."""

    summary: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    pictures: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    not_run: list[dict[str, str]] = field(default_factory=list)

    def store(self, folder: RunFolder, analysis: str) -> None:
        for name, table in self.tables.items():
            folder.write_table(name, table)
        folder.clear(f"pictures/{analysis}")
        for name, arrays in self.pictures.items():
            folder.write_arrays(f"pictures/{analysis}/{name}", arrays)

    def omit(self, analysis: str, reason: str) -> None:
        self.not_run.append({"analysis": analysis, "reason": reason})

    def each_method(
        self, analysis: str, methods: Sequence[Method], work: Callable[[Method], Any]
    ) -> dict[Method, Any]:
        """`work` for each method. One that cannot serve the model is listed; all is an error."""
        results, reasons = {}, []
        for method in methods:
            try:
                results[method] = work(method)
            except MethodError as error:
                reasons.append(f"{method.name}: {error}")
                self.omit(analysis, reasons[-1])
        if not results:
            raise MethodError(reasons[0])
        return results


@dataclass(frozen=True)
class Plan:
    """What an analysis is about to do, and its cost in forwards of one image."""

    text: str
    forwards: float


@dataclass(frozen=True)
class Analysis:
    """`keys` are its entries in the summary, and `settings` those that change its results."""

    name: str
    keys: tuple[str, ...]
    settings: tuple[str, ...]
    plan: Callable[[Context], Plan]
    run: Callable[[Context], Findings]
    # Why it does not apply, with the remedy; None if it does.
    obstacle: Callable[[Context], str | None] = lambda context: None
