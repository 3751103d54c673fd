"""How often the model is right, in a run without the fuller figures of `evaluate`."""

from dataclasses import replace

from heatproof.analyses.performance import misses_page, reliance_page
from heatproof.analyses.performance.answer_page import (
    COMMONEST,
    GUESSING,
    against,
    answered,
    in_a_line,
    of_training_images,
    stated,
)
from heatproof.analyses.performance.results import (
    Accuracy,
    Classification,
    ClassificationResults,
    Slice,
)
from heatproof.analyses.performance.set_up_page import set_up
from heatproof.data.items import COLUMN
from heatproof.evidence.figures import LEAKAGE, UNSEEN, quantity, sample_of, split_word
from heatproof.files import typed
from heatproof.report.blocks import Beside, Block, Fold, Section, table
from heatproof.report.confusion import MATRIX_CLASSES, per_class
from heatproof.report.page import Action, Answer, Harm, Page
from heatproof.report.quantity import Quantity
from heatproof.report.questions import PERFORMANCE
from heatproof.report.source import Source
from heatproof.report.words import Entry, known, sentences, whole

_UNEVEN = 0.05


def _result(summary: Entry) -> Classification | None:
    return None if summary.get("evaluate") else typed(ClassificationResults, summary).classification


def _accuracy(found: Accuracy, sample: str = "") -> Quantity:
    return quantity(vars(found) | {"estimate": found.accuracy}, "accuracy", sample=sample)


def _answer(summary: Entry) -> Answer | None:
    if not (result := _result(summary)):
        return None
    split = (summary.get("data") or {}).get("split")
    sample = sample_of(result.images, split)
    actions = [*of_training_images(result.images if split == "train" else result.training_images)]
    if result.mae:
        figure = quantity(result.mae.fields("estimate"), "mae", sample=sample)
        figure = against(figure, "always answering the mean", result.mae_of_mean)
        line = in_a_line(figure, "mae", result.images)
        more = "Run `heatproof evaluate` for the other figures."
    elif result.accuracy is None:
        text = "Not measured: the images have no labels. Give class folders or a label file."
        return Answer(PERFORMANCE, "unmeasured", "", text)
    else:
        figure, more = against(_accuracy(result, sample), GUESSING, result.chance), ""
        line = in_a_line(figure, "accuracy", result.images)
        if known(result.commonest_share) and result.commonest_share < 1:
            figure = against(figure, COMMONEST, result.commonest_share)
        if 1 > result.commonest_share > result.chance + _UNEVEN:
            balanced = quantity({"estimate": result.balanced_accuracy}, "balanced_accuracy")
            balanced = against(balanced, GUESSING, result.chance)
            line = in_a_line(balanced, "balanced_accuracy", result.images)
            more = stated(balanced, with_sample=False)
        actions += misses_page.actions(summary)
    if result.near_chance and not result.warning and not result.missed:
        todo, sentence = (
            "Train further, or test on more images.",
            "It is hardly better than chance.",
        )
        actions.append(Action(Harm.SET_UP, "warning", sentence, todo, figure, "confusion"))
    parts = {e.value: e for e in result.slices if (e.by, e.split) == (LEAKAGE, split)}
    unseen = parts.get(UNSEEN) and _accuracy(
        parts[UNSEEN], sample_of(parts[UNSEEN].images, split, True)
    )
    if "leaked" in parts and not summary.get("check"):
        sentence = f"{parts['leaked'].images:,} of {sample} have leaked from training."
        actions.append(Action(Harm.LEAK, "warning", sentence, "Run `heatproof check` on the data."))
    without = unseen and stated(replace(unseen, measure="without leaks it"))
    return answered(line, sentences(stated(figure), more, without), actions)


def _section(source: Source) -> Section | None:
    if not (result := _result(source.summary)) or result.accuracy is None:
        return None
    split = source.summary["data"]["split"]
    matrix = misses_page.confusion(source, split, source.summary["model"]["classes"])
    by_class = per_class(source.table("classes"), MATRIX_CLASSES, "By class")
    blocks = [Beside([*matrix, by_class]), *misses_page.blocks(source, split)]
    return Section(PERFORMANCE, [*blocks, *_slices(result.slices)])


def _slices(slices: list[Slice]) -> list[Block]:
    rows = (
        [
            split_word(entry.split) or "all",
            entry.value
            if entry.by == LEAKAGE
            else f"{entry.by.removeprefix(COLUMN)}: {entry.value}",
            whole(entry.images),
            _accuracy(entry),
        ]
        for entry in sorted(slices, key=lambda entry: entry.by != LEAKAGE)
    )
    of_leaks = {entry.value for entry in slices if entry.by == LEAKAGE}
    note = sentences(
        of_leaks and "A leaked image has a copy, or its patient, among the training images.",
        "unchecked" in of_leaks and "The unchecked ones may have too: run `heatproof check`.",
    )
    parts = table(["Split", "Part", "Images", "Accuracy"], rows, note, words=2, file="summary.json")
    return [Fold("Accuracy on parts of the data", [parts])] if slices else []


def _numbered_values(slices: list[Entry]) -> list[Entry]:
    """A user's column may hold patients, so its values become numbers."""
    numbers: dict[str, dict[str, int]] = {}
    shared: list[Entry] = []
    for entry in slices:
        values = numbers.setdefault(entry["by"], {})
        place = values.setdefault(entry["value"], len(values) + 1)
        shared.append(entry if entry["by"] == LEAKAGE else {**entry, "value": f"value {place}"})
    return shared


PAGE = (
    Page(
        answers=[set_up, _answer],
        sections=[_section],
        shareable={
            "classification": "warning fitting_order",
            "classification.missed": "kind class metric",
            "task": "kind",
        },
        disguised={"classification.slices": _numbered_values},
    )
    + reliance_page.PAGE
)
