"""How often the network is right."""

from functools import partial

import pandas as pd

from heatproof.analyses.performance import reliance_page
from heatproof.analyses.performance.results import (
    Classification,
    ClassificationResults,
    Evaluation,
    Slice,
)
from heatproof.analyses.performance.set_up import set_up
from heatproof.data.items import COLUMN
from heatproof.evidence.figures import LEAKAGE, UNSEEN
from heatproof.files import typed
from heatproof.pictures import decode
from heatproof.report.blocks import (
    Beside,
    Block,
    Finding,
    Gallery,
    Heading,
    Section,
    Status,
    Text,
    Tile,
    table,
)
from heatproof.report.confusion import MATRIX_CLASSES, matrix, per_class, shown_classes
from heatproof.report.page import Answer, Page
from heatproof.report.source import Source
from heatproof.report.words import (
    Entry,
    clipped,
    counted,
    estimate,
    listed,
    percent,
    precise,
    sentences,
    significant,
    whole,
)
from heatproof.store.albums import SCANS

_UNEVEN = 0.05
_PICTURED = 10


def section(source: Source) -> Section | None:
    result = typed(ClassificationResults, source.summary).classification
    if not result or (result.accuracy is None and not result.mae):
        return None
    blocks: list[Block] = [Finding("serious", result.warning)] if result.warning else []
    if result.mae:
        # Performance says it all, unless a warning points here.
        blocks.append(Text(_errors(result, source.summary["data"]["split"])))
        is_needed = result.warning or not source.summary.get("evaluate")
        return Section("accuracy", "Accuracy", blocks) if is_needed else None
    cells, split = source.table("confusion"), source.summary["data"]["split"]
    stored = source.summary.get("evaluate")
    evaluated = typed(Evaluation, stored) if stored else None
    if evaluated and split and evaluated.splits[0].split != split:
        text = f"The heatmaps are rated on the {split} images, and this section is about those."
        blocks.append(Text(f"{text} The figures to quote are under Performance."))
    if other := evaluated and _other_decision(evaluated):
        blocks.append(Text(f"This section is about {other}, so it may differ from Performance."))
    images = counted(result.images, sentences("labelled", split, "image"))
    confusion = matrix("confusion", "What each class is taken for", cells, shown_classes(cells), "")
    if evaluated and not other:
        text = f"Performance has the figures of these {images}."
        blocks += [Text(sentences(text, _mistakes(cells))), confusion]
        blocks += _slices([s for s in result.slices if (s.by, s.value) != (LEAKAGE, UNSEEN)])
    else:
        text = (
            f"The network is right on {_spelt(result)} of {images}. With every class counting "
            f"equally it is {percent(result.balanced_accuracy)}, where guessing would get "
            f"{percent(result.chance)}."
        )
        commonest = (
            f"Always naming the commonest class is right on {percent(result.commonest_share)}."
        )
        blocks += [
            Text(sentences(text, _is_uneven(result) and commonest, _mistakes(cells))),
            Beside([confusion, per_class(source.table("classes"), MATRIX_CLASSES, "By class")]),
            *_slices(result.slices),
        ]
    if result.accuracy != 1 and source.has(SCANS) and not source.no_images:
        caption = "Each class in turn. Either the model is wrong here, or the label is."
        tiles = partial(_surest_mistakes, source)
        blocks.append(Gallery("mistakes", "The surest mistakes", caption, tiles))
    return Section("accuracy", "Accuracy", blocks)


def _spelt(found: Classification | Slice) -> str:
    return estimate(vars(found), "accuracy", style="percent")


def _errors(found: Classification, split: str | None) -> str:
    return sentences(
        f"The mean absolute error is {estimate(vars(found.mae), style='significant')} on",
        f"{counted(found.images, sentences(split, 'image'))}; always answering the mean would get",
        f"{significant(found.mae_of_mean)}.",
        found.near_chance and "It is not clearly better than that.",
    )


def _other_decision(evaluated: Evaluation) -> str:
    if evaluated.operating_point is not None:
        return "the model's own decision, not that at the operating point"
    return "the first training alone" if evaluated.folds else ""


def _surest_mistakes(source: Source) -> list[Tile]:
    names = ["id", "label", "predicted", "confidence", "log_odds", "split", "pixel_hash"]
    rows = source.predictions(names)
    rows = rows[rows["label"].notna() & (rows["label"] != rows["predicted"])]
    rows = rows.drop_duplicates("pixel_hash")
    rows = rows.sort_values("log_odds", ascending=False).fillna({"split": ""})
    rows = rows.assign(turn=rows.groupby("label").cumcount()).nsmallest(_PICTURED, "turn")
    scans = source.album(SCANS).of(rows["id"])
    return [
        Tile(
            f"{clipped(row['label'], 40)}, taken for\n{clipped(row['predicted'], 40)} "
            f"({precise(row['confidence'], 2)})\n{clipped(row['id'], 120)}"
            + (f"\n({row['split']} image)" if row["split"] else ""),
            decode(scans[row["id"]]["image"]),
        )
        for row in rows.to_dict("records")
        if row["id"] in scans
    ]


def _mistakes(cells: pd.DataFrame) -> str:
    common = cells[cells["label"] != cells["predicted"]].nlargest(3, "images").to_dict("records")
    named = [f"{c['label']} taken for {c['predicted']} ({c['images']:,})" for c in common]
    return f"Its commonest mistakes: {listed(named)}." if named else ""


def _is_uneven(result: Classification) -> bool:
    return 1 > result.commonest_share > result.chance + _UNEVEN


def _slices(slices: list[Slice]) -> list[Block]:
    if not slices:
        return []
    rows = (
        [
            entry.split or "all",
            entry.value
            if entry.by == LEAKAGE
            else f"{entry.by.removeprefix(COLUMN)}: {entry.value}",
            whole(entry.images),
            _spelt(entry),
        ]
        for entry in sorted(slices, key=lambda entry: entry.by != LEAKAGE)
    )
    note = ""
    if any(entry.by == LEAKAGE for entry in slices):
        note = "A leaked image has a copy, or its patient, among the training images."
    if any(entry.value == "unchecked" for entry in slices if entry.by == LEAKAGE):
        note += " The unchecked ones may have too: run `heatproof check`."
    parts = table(["Split", "Part", "Images", "Accuracy"], rows, note, words=2)
    return [Heading("Accuracy on parts of the data"), parts]


def _accuracy(summary: Entry) -> Answer | None:
    topic = "How often is the model right?"
    result = typed(ClassificationResults, summary).classification
    # `evaluate` gives the fuller answer.
    if not result or summary.get("evaluate"):
        return None
    split = (summary.get("data") or {}).get("split")
    if result.mae:
        advice = "Run `heatproof evaluate` for the other figures."
        if trained := result.training_images:
            advice = f"This includes {counted(trained, 'training image')}: expect less on new ones."
        status: Status = "warning" if result.near_chance or trained else "info"
        return Answer(
            "How far is the model off?", status, _errors(result, split), advice, "accuracy"
        )
    if result.accuracy is None:
        text = "Not measured: the images have no labels."
        return Answer(topic, "unmeasured", text, "Give class folders or a label file.", "not-run")
    text = f"On {_spelt(result)} of "
    text += counted(result.images, sentences(split, "image"))
    # Plain accuracy is set against what plain accuracy a model with no skill would get.
    if _is_uneven(result):
        text += (
            f"; always naming the commonest class would get {percent(result.commonest_share)}. "
            f"Balanced accuracy, in which every class counts equally, is "
            f"{percent(result.balanced_accuracy)}, against {percent(result.chance)} for that."
        )
    else:
        text += f"; guessing would get {percent(result.chance)}."
    advice = "It misses most of some class: read it by class." if result.near_chance else ""
    if split == "train":
        advice = "These are training images, so expect less on new ones."
    elif trained := result.training_images:
        advice = f"This includes {counted(trained, 'training image')}, so expect less on new ones."
    elif any(e.value == "leaked" and e.split == split for e in result.slices):
        advice = "This includes leaked images: quote the accuracy on the unseen ones."
    doubtful = advice or result.near_chance or result.warning
    status = "warning" if doubtful else "info"
    return Answer(topic, status, text, advice, "accuracy", figure="mistakes")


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
        answers=[set_up, _accuracy],
        sections=[section],
        shareable={"classification": "warning fitting_order", "task": "kind"},
        disguised={"classification.slices": _numbered_values},
    )
    + reliance_page.PAGE
)
