"""A figure of both models as one object, and the samples on which the models were scored."""

from dataclasses import dataclass, replace

from scipy.special import ndtri

from heatproof.evidence.figures import (
    BY_NAME,
    BY_PATIENT,
    figure_of,
    quantity,
    split_word,
    without_leaks,
)
from heatproof.report.quantity import Quantity
from heatproof.report.words import Entry, counted, direction, known, sentences, whole
from heatproof.stats import Z95


def is_clear_fall(change: Entry, among: int) -> bool:
    """Whether its interval stays under 0 when it is corrected for so many tests."""
    if not known(change["high"]):
        return False
    widening = ndtri(1 - 0.025 / among) / Z95
    return bool(change["difference"] + widening * (change["high"] - change["difference"]) < 0)


@dataclass(frozen=True)
class Paired:
    """`b` has A's figure as its baseline. `trend` is 1 where B is clearly better, -1 where it is
    clearly worse, and else 0."""

    a: Quantity
    b: Quantity
    change: Quantity
    trend: int

    @classmethod
    def of(cls, change: Entry, like: Quantity, lower_is_better: bool = False) -> "Paired":
        """`like` gives the measure, the sample and the style."""
        a, b = (
            Quantity.of(like.measure, {"mean": change[side]}, like.sample, like.style)
            for side in ("first", "second")
        )
        styles = {"tenths": "points", "number": "signed", "fine": "change"}
        style = styles.get(like.style, like.style)
        gap = Quantity.of("B less A", change, like.sample, style, key="difference")
        b = replace(b, measure=f"B's {b.measure}", baseline=replace(a, measure="for A"))
        return cls(a, b, gap, -direction(change) if lower_is_better else direction(change))

    @property
    def gap(self) -> str:
        return sentences(f"{self.change:interval}", self.change.style == "points" and "points")

    def __str__(self) -> str:
        return f"{self.a.measure} goes from {self.a} to {self.b}, a change of {self.gap}"


@dataclass(frozen=True)
class Sample:
    """Both models' `figures` on some images or patients, by metric and by class."""

    name: str
    figures: Entry
    of_patients: bool = False

    def paired(self, metric: str, class_: str | None = None) -> Paired:
        change = figure_of(self.figures if class_ is None else self.figures[class_], metric)
        like = quantity({}, metric, class_, self.name)
        return Paired.of(change, like, BY_NAME[metric].lower_is_better)


def samples(summary: Entry) -> list[Sample]:
    """Those of `evaluate`, the one to quote first. Old comparisons do not say how large each is."""
    found = []
    for split, figures in (summary.get("performance") or {}).items():
        parts = [
            (without_leaks(figures), "images that neither model saw"),
            (figures, "images"),
            (figures.get(BY_PATIENT), "patients"),
        ]
        for part, noun in parts:
            if part:
                count = figure_of(part, summary["evaluate"]["lead"]).get("cases")
                name = sentences(whole(count) if count else "the", split_word(split), noun)
                found.append(Sample(name, part, noun == "patients"))
    return found


def of_predictions(change: Entry) -> Paired:
    """An accuracy of the summary's `models`: of all images, or of one class."""
    name = change.get("class")
    metric = "accuracy" if name is None else "sensitivity"
    sample = counted(change["images"], sentences(name, "image"))
    return Paired.of(change, quantity({}, metric, name, sample))
