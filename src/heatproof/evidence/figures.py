"""The figures of performance in a summary, as every page quotes them."""

from dataclasses import replace
from typing import Any

from heatproof import agreement, metrics
from heatproof.data.splits import TRAIN, VALIDATION
from heatproof.report.quantity import Quantity
from heatproof.report.words import STYLES, Entry, counted, estimate, sentences

# The keys of `performance` that stand beside the classes' names.
BY_PATIENT, BY_COLUMN = "by_patient", "by_column"
# The columns that are heatproof's own: images that have not leaked, and the trainings.
LEAKAGE, UNSEEN, TRAINING = "leakage", "unseen", "training"
# Before classes are numbered for sharing, a metric whose key a class shares gets this ending.
OVER_CLASSES = "_over_classes"
BY_NAME: dict[str, metrics.Metric[Any]] = {**agreement.BY_NAME, **metrics.BY_NAME}
# These are in the label's units, and so of any size.
IN_UNITS = {"mae", "rmse", "bias", "lower_limit", "upper_limit", "mae_of_mean", "rmse_of_mean"}
_SPLIT_WORDS = {VALIDATION: "validation", TRAIN: "training", "all": ""}


def figure_of(part: Entry, metric: str) -> Entry:
    """Over all classes, or of the one class that `part` is."""
    figure: Entry = part.get(metric + OVER_CLASSES) or part[metric]
    return figure


def without_leaks(split: Entry) -> Entry | None:
    return split.get(BY_COLUMN, {}).get(LEAKAGE, {}).get(UNSEEN)


def classes_apart(splits: Entry) -> Entry:
    """Where a class is named like a metric, each gets a key, so that the class can be numbered."""

    def apart(part: Entry) -> Entry:
        own = dict(part)
        for name in (name for name in BY_NAME if "sensitivity" in part.get(name, ())):
            own[name] = {key: value for key, value in part[name].items() if key in BY_NAME}
            own[name + OVER_CLASSES] = {k: v for k, v in part[name].items() if k not in BY_NAME}
        if BY_PATIENT in part:
            own[BY_PATIENT] = apart(part[BY_PATIENT])
        if BY_COLUMN in part:
            own[BY_COLUMN] = {name: classes_apart(p) for name, p in part[BY_COLUMN].items()}
        return own

    return {name: apart(part) for name, part in splits.items()}


def _style(metric: str, shares: str = "tenths") -> str:
    if metric in IN_UNITS:
        return "significant"
    return shares if BY_NAME[metric].at_decision else "fine"


def spelt(figure: Entry, metric: str, shares: str = "tenths") -> str:
    return estimate(figure, "estimate", style=_style(metric, shares))


def plainly(value: float, metric: str) -> str:
    return STYLES[_style(metric, "fine")](value)


def title(metric: str) -> str:
    """For the middle of a sentence."""
    name = BY_NAME[metric].title
    return name if name.split()[0].isupper() or metric == "brier" else name.lower()


def split_word(split: str | None) -> str:
    """To stand before "images"."""
    return _SPLIT_WORDS.get(split or "all", split or "")


def sample_of(count: int, split: str | None, unseen: bool = False) -> str:
    images = counted(count, sentences(split_word(split), "image"))
    return sentences(images, unseen and "that it never saw")


def quantity(figure: Entry, metric: str, class_: str | None = None, sample: str = "") -> Quantity:
    measure = sentences(title(metric), class_ is not None and f"for {class_}")
    return Quantity.of(measure, figure, sample, _style(metric), key="estimate")


def leading_figure(summary: Entry, place: int = 0, *, with_leaks: bool = False) -> Quantity:
    """The figure to quote, of the split at that `place` among those that were evaluated."""
    about = summary["evaluate"]
    split, lead, classes = about["splits"][place], about["lead"], about["classes"]
    part = summary["performance"][split["split"]]
    unseen = None if with_leaks else without_leaks(part)
    images = split["images"] - (split["leaked"] if unseen else 0)
    sample, part = sample_of(images, split["split"], bool(unseen)), unseen or part
    if lead != "auroc":
        return quantity(figure_of(part, lead), lead, sample=sample)
    if len(classes) > (2 if about["exclusive"] else 1):
        return replace(quantity(figure_of(part, lead), lead, sample=sample), measure="mean AUROC")
    # Two classes have the same one.
    name = classes[about["positive"] or 0]
    return quantity(part[name][lead], lead, None if about["positive"] is None else name, sample)


def figure_without_leaks(summary: Entry) -> Quantity | None:
    """Of the first split of which a part has leaked. Its baseline is the figure with the leaks."""
    for place, split in enumerate((summary.get("evaluate") or {}).get("splits", ())):
        if without_leaks(summary["performance"][split["split"]]):
            whole = leading_figure(summary, place, with_leaks=True)
            baseline = replace(whole, measure="with the leaked images")
            return replace(leading_figure(summary, place), baseline=baseline)
    return None
