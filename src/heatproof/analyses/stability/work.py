"""`uncertainty`: sample each image under dropout, and score the samples under each rule."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from heatproof.analyses.focus.localisation import share_inside
from heatproof.analyses.stability.cases import pick_cases, picture_of
from heatproof.analyses.stability.rules import SampleSet
from heatproof.analyses.stability.sampling import draw_samples, pass_classes
from heatproof.analyses.stability.scores import label_free_scores, rule_outcome
from heatproof.analyses.stability.summary import summarise
from heatproof.data.masks import Masks
from heatproof.errors import HeatproofError
from heatproof.jobs.context import Analysis, Context, Findings, Plan
from heatproof.methods.protocol import Method, scale_maps, to_input_size
from heatproof.models.dropout import Dropout
from heatproof.models.network import Network
from heatproof.pictures import encode, shrink
from heatproof.pipeline.indexing import Loader, Source
from heatproof.pipeline.predicting import NOT_FINITE
from heatproof.pipeline.stage import Outcome, Stage, Task
from heatproof.runs.folder import file_name, file_path
from heatproof.runs.parts import Parts, Record
from heatproof.seeds import digest

_QUICK_IMAGES = 300
_THUMBNAIL = 112
_AUTO_RATES = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05)
_AUTO_IMAGES = 40
_AUTO_LOYALTY = 0.95


@dataclass(frozen=True, slots=True)
class _Subject:
    source: Source
    label: int | None


@dataclass(frozen=True)
class _SampleStage(Stage):
    """Scores are taken while the maps are at hand, since full-size maps are not stored."""

    loader: Loader
    method: Method
    dropout: Dropout
    passes: int
    target: int | None
    rules: tuple[str, ...]
    discard_dissent: bool
    masks: Masks | None
    keep_maps: bool

    name = "sample"

    @property
    def forwards(self) -> float:
        return (1 + self.passes) * self.method.forwards

    def load(self, subject: _Subject) -> tuple[Tensor, np.ndarray | None]:
        return self.loader.input_and_mask(subject.source, self.masks)

    def compute(
        self, network: Network, subjects: list[_Subject], loaded: list[tuple[Tensor, Any]]
    ) -> list[Outcome]:
        x = torch.stack([inputs for inputs, _ in loaded])
        contents = [subject.source.pixel_hash for subject in subjects]
        targets = None if self.target is None else torch.full((len(x),), self.target)
        raw = draw_samples(network, self.method, x, contents, self.dropout, self.passes, targets)
        return [
            self._record(subject.label, *inputs, maps, probabilities.numpy())
            if maps.isfinite().all() and probabilities.isfinite().all()
            else NOT_FINITE
            for subject, inputs, maps, probabilities in zip(
                subjects, loaded, raw.maps, raw.probabilities, strict=True
            )
        ]

    def _record(
        self,
        label: int | None,
        x: Tensor,
        mask: np.ndarray | None,
        maps: Tensor,
        probabilities: np.ndarray,
    ) -> Record:
        samples = SampleSet(scale_maps(to_input_size(maps, x.shape[-2:])), probabilities)
        record = label_free_scores(samples)
        for rule in self.rules:
            outcome = rule_outcome(samples, label, rule, self.discard_dissent)
            if self.masks is not None:
                outcome |= self._on_mask(samples, rule, mask)
            record |= {f"{rule}:{name}": value for name, value in outcome.items()}
        thumbnail = shrink(self.loader.preprocessing.display(x), _THUMBNAIL)
        record |= {"probabilities": probabilities, "thumbnail": encode(thumbnail, "JPEG")}
        return record | {"maps": maps.numpy()} if self.keep_maps else record

    def _on_mask(self, samples: SampleSet, rule: str, mask: np.ndarray | None) -> Record:
        result = None if mask is None else samples.consensus(None, rule, self.discard_dissent)
        if mask is None or result is None or not mask.any():
            return {"baseline_inside": math.nan, "consensus_inside": math.nan}
        return {
            "baseline_inside": share_inside(samples.maps[0], mask.ravel()),
            "consensus_inside": share_inside(result.heatmap.numpy(), mask),
        }


@dataclass(frozen=True)
class _LoyaltyStage(Stage):
    """How many passes keep the baseline's class."""

    loader: Loader
    dropout: Dropout
    passes: int

    name = "loyalty"

    @property
    def forwards(self) -> float:
        return 1 + self.passes

    def load(self, subject: Source) -> Tensor:
        return self.loader.input(subject)

    def compute(
        self, network: Network, subjects: list[Source], loaded: list[Tensor]
    ) -> list[Record]:
        contents = [source.pixel_hash for source in subjects]
        classes = pass_classes(network, torch.stack(loaded), contents, self.dropout, self.passes)
        return [{"loyal": int((row[1:] == row[0]).sum())} for row in classes]


def _automatic_rate(context: Context) -> float:
    """The largest rate at which 95% of passes keep their baseline's class, else the smallest."""
    settings, ids = context.settings, context.sample(context.predictions, _AUTO_IMAGES)["id"]
    for rate in _AUTO_RATES[:0:-1]:
        stage = _LoyaltyStage(context.loader, Dropout(rate, settings.seed), settings.passes)
        tasks = context.tasks(ids, rate)
        parts = context.runner.run(stage, tasks, f"Trying dropout {rate:g}")
        loyal = parts.table([task.key for task in tasks]).get("loyal", pd.Series())
        if len(loyal) and loyal.sum() / (len(loyal) * settings.passes) >= _AUTO_LOYALTY:
            return rate
    return _AUTO_RATES[0]


@dataclass(frozen=True)
class _Sampling:
    """One method at one rate, done."""

    stage: _SampleStage
    tasks: dict[str, Task]
    parts: Parts


def _stage(context: Context, method: Method, rate: float | None, keep_maps: bool) -> _SampleStage:
    settings = context.settings
    return _SampleStage(
        context.loader,
        method,
        Dropout(rate, settings.seed),
        settings.passes,
        context.class_index(settings.target),
        settings.rule,
        settings.discard_dissent,
        context.masks,
        keep_maps,
    )


def _sample(context: Context, stage: _SampleStage, images: pd.DataFrame, title: str) -> _Sampling:
    tasks = {}
    common = (stage.method.fingerprint, stage.dropout.rate, stage.keep_maps)
    for task, truth in zip(context.tasks(images["id"], *common), images["truth"], strict=True):
        item, masks = task.subject.item, context.masks
        key = digest(task.key, truth, masks.stamp(item) if masks and item in masks else None)
        subject = _Subject(task.subject, int(truth) if truth >= 0 else None)
        tasks[task.name] = Task(key, task.name, subject)
    return _Sampling(stage, tasks, context.runner.run(stage, list(tasks.values()), title))


def _rows(context: Context, sampling: _Sampling, images: pd.DataFrame) -> pd.DataFrame:
    """A row for each image and rule."""
    stage, rate = sampling.stage, sampling.stage.dropout.rate
    records = sampling.parts.table([task.key for task in sampling.tasks.values()])
    if records.empty:
        name, reason = list(context.runner.skipped.items())[-1]
        raise HeatproofError(f"no image could be sampled; {name}: {reason}")
    images = images.loc[records.index]
    scores = records[[n for n in records.columns if ":" not in n and n != "key"]]
    tables = []
    for rule in stage.rules:
        own = [name for name in records.columns if name.startswith(f"{rule}:")]
        front = images[["id"]].assign(
            configuration=f"{stage.method.name} {_rate_name(rate)} {rule}",
            method=stage.method.name,
            dropout=math.nan if rate is None else rate,
            rule=rule,
            label=images["truth"],
        )
        outcome = records[own].rename(columns=lambda name: name.partition(":")[2])
        back = images[["unit", "pixel_hash"]].assign(record=records["key"])
        tables.append(pd.concat([front, scores, outcome, back], axis=1))
    table = pd.concat(tables, ignore_index=True)
    for name in ("label", "predicted", "consensus_class", "informed_class"):
        table[name] = pd.Series(context.class_names(table[name]), dtype="str")
    return table


def _rate_name(rate: float | None) -> str:
    return "own" if rate is None else f"{rate:g}"


def _export(context: Context, sampling: _Sampling) -> None:
    stage, names = sampling.stage, {task.key: name for name, task in sampling.tasks.items()}
    home = file_name(f"{stage.method.name}-{_rate_name(stage.dropout.rate)}")
    for key, record in sampling.parts.records(names):
        arrays = {"heatmaps": _heatmaps(context, record), "probabilities": record["probabilities"]}
        context.runner.folder.write_arrays(f"samples/{home}/{file_path(names[key])}", arrays)


def _heatmaps(context: Context, record: Record) -> np.ndarray:
    maps = to_input_size(torch.from_numpy(record["maps"]), context.loader.preprocessing.size)
    return scale_maps(maps).numpy()


def _cases(context: Context, sampling: _Sampling, table: pd.DataFrame, findings: Findings) -> None:
    """Pictures of the images that matter most in the first configuration."""
    stage = sampling.stage
    cases = pick_cases(
        table[table["configuration"] == table["configuration"].iloc[0]], stage.keep_maps
    )
    if not stage.keep_maps:
        images = context.predictions[context.predictions["id"].isin(cases["id"])]
        again = _stage(context, stage.method, stage.dropout.rate, keep_maps=True)
        sampling = _sample(context, again, images, "Pictures of cases")
    tasks = {sampling.tasks[name].key: sampling.tasks[name] for name in cases["id"]}
    names = {name: f"case-{place}" for place, name in enumerate(cases["id"])}
    for key, record in sampling.parts.records(tasks):
        subject = tasks[key].subject
        image = context.picture(subject.source)
        if image is not None:
            samples = SampleSet(_heatmaps(context, record), record["probabilities"])
            findings.pictures[names[tasks[key].name]] = picture_of(
                image, samples, subject.label, stage.rules[0], stage.discard_dissent
            )
    cases = cases.assign(picture=cases["id"].map(names))
    findings.tables["cases"] = cases[cases["picture"].isin(findings.pictures)]


def _cap(context: Context, method: Method) -> int | None:
    return context.settings.cap(_QUICK_IMAGES, method.forwards)


def _run(context: Context) -> Findings:
    settings, findings = context.settings, Findings()
    automatic = _automatic_rate(context) if "auto" in settings.dropout else None
    words = {"auto": automatic, "own": None}
    rates = dict.fromkeys(words[r] if isinstance(r, str) else r for r in settings.dropout)

    def sample(method: Method) -> list[tuple[_Sampling, pd.DataFrame]]:
        images, done = context.sample(context.predictions, _cap(context, method)), []
        for rate in rates:
            stage = _stage(context, method, rate, keep_maps=method.coarse or settings.npz)
            title = f"Dropout {_rate_name(rate)}, {method.name}"
            sampling = _sample(context, stage, images, title)
            done.append((sampling, _rows(context, sampling, images)))
            if settings.npz:
                _export(context, sampling)
        return done

    by_method = findings.each_method("uncertainty", settings.methods, sample)
    done = [entry for entries in by_method.values() for entry in entries]
    table = pd.concat([rows for _, rows in done], ignore_index=True)
    summarise(context, table, findings)
    _cases(context, done[0][0], table, findings)
    return findings


def _plan(context: Context) -> Plan:
    settings = context.settings
    counts = {
        method: min(len(context.images), _cap(context, method) or math.inf)
        for method in settings.methods
    }
    maps = (1 + settings.passes) * len(settings.dropout)
    listed = ", ".join(f"{method.name} on {count:,}" for method, count in counts.items())
    forwards = maps * sum(method.forwards * count for method, count in counts.items())
    return Plan(f"{settings.passes} dropout passes, {listed} images", forwards)


UNCERTAINTY = Analysis(
    name="uncertainty",
    keys=("uncertainty", "study"),
    settings=("methods", "dropout", "passes", "rule", "target", "discard_dissent", "npz", "masks"),
    plan=_plan,
    run=_run,
)
