"""Faithfulness: deletion and insertion curves (Petsiuk et al., 2018), against a random map's."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from heatproof.analyses.focus import by_class, controls
from heatproof.analyses.focus.results import Faithfulness, Lag
from heatproof.analyses.focus.road import imputed
from heatproof.analyses.focus.verdict import collapses
from heatproof.evidence import rounds
from heatproof.evidence.analysis import Findings
from heatproof.evidence.bench import Bench
from heatproof.evidence.maps import MapStage, Question, questions
from heatproof.methods.protocol import Method
from heatproof.models.network import Network
from heatproof.seeds import derive_seed
from heatproof.spatial import blur, resize
from heatproof.stats import Estimate, mean_interval
from heatproof.store.parts import Record

_MOSAICS_PER_CURVE = 12
_FEWEST_CURVES = {"quick": 8, "full": 20}
# While a method cannot be told from the control, it gets more images.
_MOST_CURVES = 96
_BRIEF_ROUNDS = 2
_STEPS = {"quick": 5, "full": 10}
# Beyond so many pixels ROAD is too slow to be chosen unasked.
_MOST_FOR_ROAD = 512 * 512
_RANDOM = "random map"
# Coarse enough to wipe out a large lesion.
_BLUR_GRID = 2
_RANDOM_GRID = 7


def blurred(x: Tensor, rank: int = 2) -> Tensor:
    """What stands in for removed pixels: a flat grey would be a new object on a black scan."""
    return blur(x, (_BLUR_GRID,) * rank)


def random_map(seed: int, rank: int = 2) -> Tensor:
    """The control. It is smooth, since scattered pixels upset a network more than any region."""
    return torch.rand((_RANDOM_GRID,) * rank, generator=torch.Generator().manual_seed(seed))


def curves(
    network: Network,
    x: Tensor,
    heatmap: Tensor,
    target: int,
    seed: int,
    removal: str = "blur",
    count: int = _STEPS["full"],
    ends: bool = True,
) -> np.ndarray:
    """The target's probability (2, count + 1) as the hottest pixels go, and as they come back.

    The `ends` are the whole image and the removed one, whatever the map. Left out, they are NaN.
    """
    rank = heatmap.ndim
    # Ties follow a smooth random map, not the order in memory, which would favour the top rows.
    ties = resize(random_map(seed + 1, rank), heatmap.shape).flatten().argsort(stable=True)
    order = ties[heatmap.flatten()[ties].argsort(descending=True, stable=True)]
    steps = torch.empty_like(order)
    steps[order] = torch.arange(len(order)) * count // len(order)
    hottest = steps.view(heatmap.shape) < torch.arange(count + 1).view(-1, *[1] * rank)
    shown = torch.cat([~hottest[1:-1], hottest[1:-1], ~hottest[[0, -1] if ends else []]])
    stand_in = blurred(x, rank)

    def images(rows: slice) -> Tensor:
        if removal == "road":
            return torch.stack([imputed(x, ~kept, seed) for kept in shown[rows]])
        return torch.where(shown[rows, None], x, stand_in)

    def probabilities(rows: slice) -> Tensor:
        logits = network(images(rows))
        return network.decision.probabilities(logits)[:, target]

    with torch.no_grad():
        values = torch.cat(network.in_batches(probabilities, len(shown), x.shape)).cpu().numpy()
    between, (whole, removed) = 2 * (count - 1), values[-2:] if ends else (np.nan, np.nan)
    deletion, insertion = values[:between].reshape(2, -1)
    return np.array([[whole, *deletion, removed], [removed, *insertion, whole]], float)


@dataclass(frozen=True)
class _CurveStage(MapStage):
    """Only the control's curves have their ends."""

    removal: str
    steps: int

    name = "faithfulness"

    @property
    def forwards(self) -> float:
        return 2 * (self.steps - 1) + (self.method.forwards if self.method else 2)

    def measure(
        self, network: Network, question: Question, loaded: tuple[Tensor, Any], raw: Tensor | None
    ) -> Record:
        x, seed = loaded[0], derive_seed(self.seed, question.image.pixel_hash, "curves")
        heatmap = resize(random_map(seed, x.ndim - 1) if raw is None else raw, x.shape[1:])
        how = self.removal, self.steps, raw is None
        return {"curves": curves(network, x, heatmap, question.target, seed, *how)}


def _curve_images(bench: Bench, mosaics: int) -> int | None:
    """In step with the mosaics, so that the curves never cost far more than Focus does."""
    if bench.scope.preset == "quick":
        return _FEWEST_CURVES["quick"]
    return max(_FEWEST_CURVES["full"], mosaics // _MOSAICS_PER_CURVE) if bench.scope.only else None


def forwards(bench: Bench, methods: Sequence[Method], mosaics: int) -> float:
    first, steps = _curve_images(bench, mosaics), _STEPS[bench.scope.preset]
    # Some methods take a second round, or more images of a class.
    return controls.forwards(bench, methods, first and first * 3 // 2, 2 * (steps - 1))


@dataclass(frozen=True)
class Sampled:
    """`even` are the rows of the last whole round, on which the mean rests. `rows` add the further
    images of classes that lagged. It was `cut` if it needed a round that it did not get."""

    even: pd.DataFrame
    rows: pd.DataFrame
    stopped_early: bool
    cut: bool


def in_rounds(
    samples: Sequence[pd.DataFrame],
    measure: Callable[[pd.DataFrame], pd.DataFrame],
    lagging: Callable[[pd.DataFrame], Collection[str]],
    narrows: bool,
    whole_rounds: float = math.inf,
) -> Sampled:
    """Each of `samples` holds the one before. `measure` gives images their `lead`.

    If it `narrows`, a method that is clearly ahead gets more images only of its `lagging` classes.
    """
    only: Collection[str] = ()
    even = rows = samples[0]
    for place, sample in enumerate(samples):
        if only:
            rows = measure(sample[sample["id"].isin(rows["id"]) | sample["class"].isin(only)])
            # If these images undo the lead, its round may have been a lucky one.
            if _lead(rows).low > 0:
                if only := lagging(rows):
                    continue
                break
        if place >= whole_rounds:
            return Sampled(even, rows, stopped_early=True, cut=True)
        even = rows = measure(sample)
        lead, early = _lead(rows), place + 1 < len(samples)
        settled = rounds.is_settled(lead, 0)
        if rows.empty or (settled and (lead.mean < 0 or not lagging(rows))):
            break
        only = lagging(rows) if narrows and settled else ()
    return Sampled(even, rows, early, cut=False)


def _lead(rows: pd.DataFrame) -> Estimate:
    return mean_interval(rows["lead"], rows["unit"])


def _curves_of(
    bench: Bench, method: Method | None, removal: str, images: pd.DataFrame
) -> pd.DataFrame:
    """For each of `images`: its `curves`, their areas, and their `lead` over the control's."""
    asked = questions(bench.indexed(images["id"]), images["predicted"])
    steps = _STEPS[bench.scope.preset]

    def drawn(method: Method | None) -> dict[int, np.ndarray]:
        stage = _CurveStage(bench.loader, method, bench.scope.seed, removal, steps)
        records = bench.run(stage, asked, f"Faithfulness, {method.name if method else _RANDOM}")
        return {place: record["curves"] for place, record in records}

    found, control = drawn(method) if method else None, drawn(None)
    found = control if found is None else found
    places = sorted(found.keys() & control.keys())
    own, theirs = (
        np.reshape([one[place] for place in places], (-1, 2, steps + 1)) for one in (found, control)
    )
    own[..., [0, -1]] = theirs[..., [0, -1]]
    deletion, insertion = np.trapezoid(own, dx=1 / steps).T
    gap, their_gap = insertion - deletion, np.diff(np.trapezoid(theirs, dx=1 / steps))[:, 0]
    return images.iloc[places][["id", "unit", "class"]].assign(
        method=method.name if method else _RANDOM,
        deletion=deletion,
        insertion=insertion,
        gap=gap,
        lead=gap - their_gap,
        fall=own[:, 0, 0] - own[:, 0, -1],
        curves=list(own),
    )


def run(
    bench: Bench,
    methods: Sequence[Method],
    mosaics: int,
    removal: str,
    brief: Collection[str],
    findings: Findings,
) -> tuple[list[Faithfulness], set[str], set[str]]:
    """Curves for the predicted class; the classes that behave like an absence, though the user did
    not call them so; and those of the `brief` methods that their few rounds did not settle."""
    # No pixel carries an absence, and removing a finding only makes it surer.
    pool = bench.predictions[~bench.predictions["predicted"].isin(bench.model.task.absences)]
    pool = pool.assign(**{"class": bench.model.class_names(pool["predicted"].tolist())})
    # A model of many classes strays into some once or twice, which no round could settle.
    times = pool["class"].value_counts()
    usual = times.index[times >= by_class.FEWEST_UNITS]
    named_absent = by_class.absent_by_name(bench.model.task)
    first = _curve_images(bench, mosaics) or len(pool)
    sample = cache(lambda count: bench.sample(pool, max(count, 1)))
    sampled: dict[str, Sampled] = {}

    if removal == "auto":
        removal, pixels = "blur", math.prod(bench.loader.preprocessing.size)
        tried = _curves_of(bench, None, removal, sample(first))["curves"].tolist()
        if tried and collapses(np.mean(tried, 0)[0]) and pixels <= _MOST_FOR_ROAD:
            removal = "road"

    def lags(rows: pd.DataFrame) -> list[Lag]:
        judged = rows[rows["class"].isin(usual)]
        return by_class.lagging_on_images(judged, judged["lead"]) if len(judged) else []

    def lagging(rows: pd.DataFrame) -> set[str]:
        return {lag.class_ for lag in lags(rows)} - named_absent - by_class.absent_by_removal(rows)

    def measure(method: Method | None) -> dict[str, pd.DataFrame]:
        curves_of = partial(_curves_of, bench, method, removal)
        if method is None:
            every = pd.concat(one.rows["id"] for one in sampled.values())
            rows = curves_of(pool[pool["id"].isin(every)])
            even = pd.concat(one.even["id"] for one in sampled.values())
            sampled[_RANDOM] = Sampled(rows[rows["id"].isin(even)], rows, False, False)
            return {_RANDOM: rows}
        most = controls.most_images(bench, method, max(first, _MOST_CURVES)) or first
        samples = [sample(count) for count in rounds.sizes(first, min(len(pool), most))]
        whole_rounds = _BRIEF_ROUNDS if method.name in brief else math.inf
        narrows = bench.scope.preset == "quick"
        sampled[method.name] = in_rounds(samples, curves_of, lagging, narrows, whole_rounds)
        return {method.name: sampled[method.name].rows}

    def entry(name: str, own: Sampled) -> Faithfulness:
        deletion, insertion = np.mean(own.even["curves"].tolist(), 0)
        return Faithfulness(
            method=name,
            control=name == _RANDOM,
            images=len(own.even),
            deletion=own.even["deletion"].mean(),
            insertion=own.even["insertion"].mean(),
            gap=controls.lead(own.even, tables[_RANDOM], "gap", own.stopped_early),
            deletion_curve=deletion.tolist(),
            insertion_curve=insertion.tolist(),
            removal=removal,
            lagging=lags(own.rows),
        )

    tables = controls.with_control("faithfulness", methods, measure, findings)
    absent = by_class.absent_by_removal(tables[_RANDOM]) if tables else set()
    unsettled = {name for name in tables if sampled[name].cut}
    return [entry(name, sampled[name]) for name in tables], named_absent | absent, unsettled
