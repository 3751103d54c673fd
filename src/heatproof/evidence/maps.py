"""The stage behind every analysis that draws one map of one image and then measures it."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from heatproof.evidence.indexing import Indexed, Loader
from heatproof.methods.arguments import noise_seed
from heatproof.methods.explaining import attribute
from heatproof.methods.protocol import Method, scale_maps, scale_signed
from heatproof.methods.registry import default_method
from heatproof.models.network import Network
from heatproof.pictures import display_map, display_signed
from heatproof.runner.stage import NOT_FINITE, Failure, Outcome, Stage
from heatproof.spatial import resize
from heatproof.views import View

FAILURES = ("chance", "ignores_weights", "unfaithful", "off_mask")

Options = TypeVar("Options", bound=Any)


@dataclass(frozen=True, slots=True)
class Question:
    """An image and the class to explain."""

    image: Indexed
    target: int

    @property
    def name(self) -> str:
        return self.image.name


def questions(images: Iterable[Indexed], targets: Iterable[int]) -> list[Question]:
    return [Question(image, int(target)) for image, target in zip(images, targets, strict=True)]


@dataclass(frozen=True)
class MapStage(Stage):
    """With no method, `measure` gets no map and scores the analysis's control instead."""

    loader: Loader
    method: Method | None
    seed: int

    @property
    def forwards(self) -> float:
        return self.method.forwards if self.method else 1

    def load(self, subject: Question) -> tuple[Tensor, np.ndarray | Tensor | None]:
        """The network's input, and its mask or whatever else `measure` needs."""
        return self.loader.input_and_mask(subject.image)

    @abstractmethod
    def measure(
        self, network: Network, question: Question, loaded: tuple[Tensor, Any], raw: Tensor | None
    ) -> Outcome:
        """`raw` is at the method's own grid."""

    def compute(
        self, network: Network, subjects: list[Question], loaded: list[tuple[Tensor, Any]]
    ) -> list[Outcome]:
        maps: list[Tensor | None] = [None] * len(subjects)
        if self.method:
            x = torch.stack([inputs for inputs, _ in loaded])
            targets = torch.tensor([question.target for question in subjects])
            seeds = [noise_seed(self.seed, question.image.pixel_hash) for question in subjects]
            maps = list(attribute(network, self.method, x, targets, seeds).maps)
        return [
            self._measure_each(network, question, inputs, raw)
            for question, inputs, raw in zip(subjects, loaded, maps, strict=True)
        ]

    def _measure_each(
        self, network: Network, question: Question, loaded: tuple[Tensor, Any], raw: Tensor | None
    ) -> Outcome:
        if raw is None or self.method is None:
            return self.measure(network, question, loaded, None)
        if not raw.isfinite().all():
            return NOT_FINITE
        record: dict[str, Any] = {}
        for prefix, own in self.method.apart(raw).items():
            if isinstance(outcome := self.measure(network, question, loaded, own), Failure):
                return outcome
            record |= {prefix + name: value for name, value in outcome.items()}
        return record


def pictured(
    loader: Loader, image: Indexed, loaded: tuple[Tensor, Any], raw: Tensor, network: Network
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The input, its map and its mask, for display. A volume is cut through its mask's centre, so
    that the mask shows, or else through its map's peak."""
    (x, mask), signed = loaded, network.has_signed_maps
    masked = mask is not None and mask.any()
    view = loader.view(image, x, mask if masked else raw.abs() if signed else raw)
    scan = view.picture(loader.preprocessing.display(x))
    side = max(scan.shape)
    outlined = display_map(view.map(mask), side, 1) if masked else None
    return scan, shown_map(view, raw, signed, side), outlined


def shown_map(view: View, raw: Tensor, signed: bool, side: int) -> np.ndarray:
    heat = view.map((scale_signed if signed else scale_maps)(resize(raw, view.grid), raw.ndim))
    # A volume's planes keep the scale of the whole map, whose peak they may miss.
    peak = None if view.is_flat else 1
    return display_signed(heat, side) if signed else display_map(heat, side, peak)


def for_model(options: Options, network: Network, named: Collection[str]) -> Options:
    """An analysis's options, without CAMs that nobody asked for and that the model cannot have."""
    if "method" in named:
        for method in options.method:
            method.require_fit(network)
    fit = (method for method in options.method if network.decision.kind not in method.unfit)
    options = replace(options, method=tuple(fit))
    default = default_method(network)
    cams = [method.name for method in options.method if method.coarse]
    if "method" in named or default.name in cams:
        return options
    if default.coarse:
        methods = (default if method.name == "gradcam" else method for method in options.method)
        return replace(options, method=tuple(methods))
    others = (method for method in options.method if not method.coarse)
    return replace(options, method=(*others, default))


def share_of(table: pd.DataFrame, method: Method, member: Method) -> pd.DataFrame:
    """One member's columns, in a table of the records of `method`."""
    prefix = method.prefix(member)
    own = table[[name for name in table.columns if name.startswith(prefix)]]
    return own.rename(columns=lambda name: name.removeprefix(prefix))


def speaks_against(verdict: Mapping[str, Any] | None, method: str) -> str | None:
    """The sentence of the summary's `verdict` on `method`, if it failed a test."""
    for entry in verdict["methods"] if verdict else ():
        if entry["method"] == method and entry["status"] in FAILURES:
            return str(entry["text"])
    return None
