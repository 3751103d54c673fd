"""One method under one source of variation: its samples, and their scores."""

import math
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from heatproof.analyses.stability import StabilityOptions
from heatproof.analyses.stability.sampling import Jitter
from heatproof.analyses.stability.scores import between_images
from heatproof.analyses.stability.stages import (
    OWN_CLASS,
    LabelledImage,
    SampleAndScoreStage,
    SampleStage,
    ScoreStage,
)
from heatproof.data.masks.sources import Masks
from heatproof.evidence.bench import Bench
from heatproof.evidence.maps import questions
from heatproof.methods.protocol import Method
from heatproof.models.run.dropout import Dropout
from heatproof.runner.runner import Stored

_NONE_SAMPLED = "no image could be sampled"
# No consensus is made of a number's maps.
_NO_RULE = "none"
# Of a quick sample this small, even maps at full size are stored, and need not be drawn again.
_FEW = 16
_CARRIED = ["unit", "pixel_hash", "record", "at_random"]

# By id: an image's record, or one from each training.
StoredSamples = dict[str, tuple[Stored, ...]]


@dataclass(frozen=True)
class Sampling:
    """`benches` has every training for `weights`, and otherwise the model audited.

    `rate` is that of `dropout`, where None is the model's own. `cap` limits the images.
    With a `first_round`, the sample may end at that size or a double of it.
    """

    method: Method
    source: str
    benches: list[Bench]
    passes: int
    cap: int | None
    rate: float | None = None
    first_round: int | None = None

    @property
    def most(self) -> int:
        count = len(self.bench.images)
        return min(count, self.cap or count)

    @property
    def bench(self) -> Bench:
        return self.benches[0]

    @property
    def name(self) -> str:
        if self.source != "dropout":
            return self.source
        return "own" if self.rate is None else f"{self.rate:g}"

    @property
    def samples(self) -> int:
        return len(self.benches) * (1 + self.passes)

    @property
    def title(self) -> str:
        what = f"Dropout {self.name}" if self.source == "dropout" else f"Other {self.source}"
        return f"{what}, {self.method.name}"

    def stage(self) -> SampleStage:
        seed = self.bench.scope.seed
        variation = Dropout(self.rate, seed) if self.source == "dropout" else Jitter(seed)
        return SampleStage(self.bench.loader, self.method, variation, self.passes)

    def store(self, images: pd.DataFrame, target: int | None) -> StoredSamples:
        """The samples of those `images` that every training could draw."""
        asked = questions(self.bench.indexed(images["id"]), self.targets(images, target))
        each = [
            bench.run(self.stage(), asked, self.title).or_fail(_NONE_SAMPLED).stored()
            for bench in self.benches
        ]
        places = (place for place in each[0] if all(place in stored for stored in each))
        return {asked[place].name: tuple(stored[place] for stored in each) for place in places}

    def targets(self, images: pd.DataFrame, target: int | None) -> list[int]:
        """Only under dropout may the class change between an image's maps, as in the thesis."""
        if target is None and self.source != "dropout":
            return images["predicted"].tolist()
        return [OWN_CLASS if target is None else target] * len(images)


@dataclass(frozen=True)
class Measured:
    """`every_row` has one for each image and rule. `samples` is empty where the maps are not
    stored. `thumbnails` has, by id, the record that holds an image's."""

    sampling: Sampling
    every_row: pd.DataFrame
    samples: StoredSamples
    control: float
    thumbnails: dict[str, Stored]
    stopped_early: bool = False

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Those of the random sample, from which every figure is made."""
        rows = self.every_row[self.every_row["at_random"]]
        return rows.drop(columns="at_random").reset_index(drop=True)

    @property
    def cases(self) -> pd.DataFrame:
        """A row for each image, chosen or not, by the first rule."""
        return self.every_row.drop_duplicates("id").assign(variation=self.sampling.name)


def label_of(truth: int) -> int | None:
    return int(truth) if truth >= 0 else None


def measure(
    sampling: Sampling, options: StabilityOptions, masks: Masks | None, chosen: pd.DataFrame
) -> Measured:
    """Of a random sample, and of the `chosen` predictions besides."""
    bench, method, samples = sampling.bench, sampling.method, {}
    target = bench.model.class_index(options.target)
    drawn = bench.sample_at_random(bench.predictions, sampling.cap)
    images = pd.concat([drawn, chosen[drawn.columns]]).drop_duplicates("id", ignore_index=True)
    images["at_random"] = images["id"].isin(drawn["id"])
    few = sampling.cap is not None and len(images) <= _FEW
    if method.coarse or few or options.npz or options.export or sampling.source == "weights":
        samples = sampling.store(images, target)
        images = images[images["id"].isin(samples)].reset_index(drop=True)
    masked = bench.masked(
        images, masks, images["predicted"] if target is None else [target] * len(images)
    )
    subjects = [
        LabelledImage(image, label_of(truth), explained, samples.get(image.name, ()))
        for image, truth, explained in zip(
            masked, images["truth"], sampling.targets(images, target), strict=True
        )
    ]
    scoring = ScoreStage(
        bench.loader, options.rule, options.discard_dissent, masks is not None, sampling.source
    )
    if samples:
        step = "Consensus" if bench.model.task.has_classes else "Comparing"
        records = bench.run(scoring, subjects, f"{step}, {method.name}")
    else:
        records = bench.run(
            SampleAndScoreStage(sampling.stage(), scoring), subjects, sampling.title
        )
    scores, units = records.or_fail(_NONE_SAMPLED).table(), images["unit"].to_numpy()
    sketches = {place: record["sketch"] for place, record in records if images["at_random"][place]}
    control = between_images((units[place], sketches[place]) for place in sorted(sketches))
    thumbnails = {
        subjects[place].name: (*subjects[place].samples, own)[0]
        for place, own in records.stored().items()
    }
    images = images.loc[scores.index].assign(record=[stored.key for stored in thumbnails.values()])
    if not bench.model.task.has_classes:
        return Measured(
            sampling, _rows_of_number(sampling, images, scores), samples, control, thumbnails
        )
    rows = pd.concat([_rows(sampling, rule, images, scores) for rule in options.rule])
    for name in ("label", "predicted", "consensus_class", "informed_class"):
        rows[name] = pd.array(bench.model.class_names(rows[name]), dtype="str")
    return Measured(sampling, rows.reset_index(drop=True), samples, control, thumbnails)


def _front(sampling: Sampling, rule: str, images: pd.DataFrame) -> pd.DataFrame:
    return images[["id"]].assign(
        configuration=f"{sampling.method.name} {sampling.name} {rule}",
        method=sampling.method.name,
        dropout=math.nan if sampling.rate is None else sampling.rate,
        rule=rule,
    )


def _rows_of_number(sampling: Sampling, images: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    front = _front(sampling, _NO_RULE, images)
    front = front.assign(label=images["true_value"], predicted=images["value"])
    rows = pd.concat([front, scores, images[_CARRIED]], axis=1)
    return rows.assign(source=sampling.source).reset_index(drop=True)


def _rows(
    sampling: Sampling, rule: str, images: pd.DataFrame, scores: pd.DataFrame
) -> pd.DataFrame:
    front = _front(sampling, rule, images).assign(label=images["truth"])
    own = scores.rename(columns=lambda name: name.removeprefix(f"{rule}:"))
    own = own[[name for name in own.columns if ":" not in name]]
    rows = pd.concat([front, own, images[_CARRIED]], axis=1)
    return rows.assign(source=sampling.source, log_odds=images["log_odds"])
