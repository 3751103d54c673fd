"""How often the network is right, and what consensus does to its predictions."""

import pandas as pd

from heatproof.data.items import COLUMN
from heatproof.report.blocks import (
    MOST_ROWS,
    Beside,
    Block,
    Finding,
    Fold,
    Heading,
    Matrix,
    Section,
    Table,
    Text,
    table,
)
from heatproof.report.source import Source
from heatproof.report.words import (
    Entry,
    counted,
    estimate,
    listed,
    number,
    percent,
    sentences,
    whole,
)

_MATRIX_CLASSES = 12
_OTHER = "(any other)"
_SOURCES = {
    "network": "The network",
    "consensus": "Consensus without labels",
    "label-informed": "Label-informed consensus",
}


def section(source: Source) -> Section | None:
    result = source.summary.get("classification")
    if not result or result["accuracy"] is None:
        return None
    blocks: list[Block] = [Finding("serious", result["warning"])] if result["warning"] else []
    cells = source.table("confusion")
    blocks += [
        Text(
            f"The network is right on {estimate(result, 'accuracy', style='percent')} of "
            f"{counted(result['images'], 'labelled image')}. With every class counting equally "
            f"it is {percent(result['balanced_accuracy'])}, where guessing would get "
            f"{percent(result['chance'])}. {_mistakes(cells)}"
        ),
        Beside(
            [
                _matrix("confusion", "What each class is taken for", cells, _shown(cells), ""),
                _per_class(source.table("classes"), _MATRIX_CLASSES, "By class"),
            ]
        ),
        *_slices(result["slices"]),
    ]
    if source.summary.get("uncertainty") and source.has("consensus_confusion"):
        blocks += _consensus(source)
    return Section("accuracy", "Accuracy", blocks)


def _mistakes(cells: pd.DataFrame) -> str:
    common = cells[cells["label"] != cells["predicted"]].nlargest(3, "images").to_dict("records")
    named = [f"{c['label']} taken for {c['predicted']} ({c['images']:,})" for c in common]
    return f"Its commonest mistakes: {listed(named)}." if named else ""


def _shown(cells: pd.DataFrame) -> list[str]:
    """The labels with the most errors; then, if all fit, the other classes that were predicted."""
    errors = cells["images"].where(cells["label"] != cells["predicted"], 0)
    by_label = errors.groupby(cells["label"], sort=False).sum()
    labels = list(by_label.index[by_label.index.isin(by_label.nlargest(_MATRIX_CLASSES).index)])
    every = list(dict.fromkeys([*labels, *cells["predicted"]]))
    return every if len(every) <= _MATRIX_CLASSES else labels


def _matrix(name: str, title: str, cells: pd.DataFrame, shown: list[str], caption: str) -> Matrix:
    kept = cells[cells["label"].isin(shown)]
    across = kept["predicted"].where(kept["predicted"].isin(shown), _OTHER)
    counts = kept.groupby([kept["label"], across])["images"].sum().unstack(fill_value=0)
    columns = [*shown, *([_OTHER] if _OTHER in counts else [])]
    counts = counts.reindex([n for n in shown if n in counts.index], columns=columns, fill_value=0)
    labels = cells["label"].nunique()
    cut = labels > len(counts) and f"The {len(counts)} of {labels:,} classes with the most errors."
    return Matrix(name, title, sentences(caption or "Counts of images.", cut), counts)


def _per_class(classes: pd.DataFrame, most: int, title: str = "") -> Table:
    cut = len(classes) > most
    shown = classes.nsmallest(most, "f1") if cut else classes
    rows = (
        [
            row["class"],
            whole(row["images"]),
            *(number(row[n]) for n in ("precision", "recall", "f1")),
        ]
        for row in shown.to_dict("records")
    )
    columns = ["Class", "Images", "Precision", "Recall", "F1"]
    return table(columns, rows, "Lowest F1 first." if cut else "", total=len(classes), title=title)


def _slices(slices: list[Entry]) -> list[Block]:
    if not slices:
        return []
    rows = (
        [
            entry["split"] or "all",
            entry["value"]
            if entry["by"] == "leakage"
            else f"{entry['by'].removeprefix(COLUMN)}: {entry['value']}",
            whole(entry["images"]),
            estimate(entry, "accuracy", style="percent"),
        ]
        for entry in sorted(slices, key=lambda entry: entry["by"] != "leakage")
    )
    note = ""
    if any(entry["by"] == "leakage" for entry in slices):
        note = "A leaked image has a copy, or its patient, among the training images."
    parts = table(["Split", "Part", "Images", "Accuracy"], rows, note, words=2)
    return [Heading("Accuracy on parts of the data"), parts]


def _consensus(source: Source) -> list[Block]:
    cells, classes = source.table("consensus_confusion"), source.table("consensus_classes")
    by_source = {name: cells[cells["source"] == name] for name in _SOURCES}
    hits = {
        name: int(rows["images"][rows["label"] == rows["predicted"]].sum())
        for name, rows in by_source.items()
    }
    total, shown = int(by_source["network"]["images"].sum()), _shown(by_source["network"])
    captions = {name: f"{count:,} of {total:,} right." for name, count in hits.items()}
    captions["label-informed"] = (
        f"{hits['label-informed']:,} of {total:,} match the label. The label steered this "
        "result, so it is not an accuracy."
    )
    matrices: list[Block] = [
        _matrix(f"confusion-{name}", title, by_source[name], shown, captions[name])
        for name, title in _SOURCES.items()
    ]
    tables: list[Block] = []
    for name, title in _SOURCES.items():
        marked = f"{title} (not an accuracy)" if name == "label-informed" else title
        tables.append(_per_class(classes[classes["source"] == name], MOST_ROWS, marked))
    rule = source.summary["uncertainty"][0]["rule"]
    return [
        Heading("After consensus"),
        Text(
            f"The consensus ({rule}) blends an image's dropout passes into one prediction. Of "
            f"{counted(total, 'image')}, the network alone gets {hits['network']:,} right, and the "
            f"consensus without labels {hits['consensus']:,}. The label-informed consensus, as in "
            f"the thesis, matches the label on {hits['label-informed']:,}; it uses the answer to "
            "order the passes, so it is not an accuracy and says nothing of new images."
        ),
        Fold("The three confusion matrices", [Beside(matrices)]),
        Fold("Precision, recall and F1 of each", [Beside(tables)]),
    ]
