"""A confusion matrix and a table by class, cut to what a reader can take in."""

import pandas as pd

from heatproof.report.blocks import Matrix, Tabulation, table
from heatproof.report.words import number, sentences, whole

MATRIX_CLASSES = 12
_OTHER = "(any other)"


def shown_classes(cells: pd.DataFrame) -> list[str]:
    """The labels with the most errors; then, if all fit, the other classes that were predicted."""
    errors = cells["images"].where(cells["label"] != cells["predicted"], 0)
    by_label = errors.groupby(cells["label"], sort=False).sum()
    labels = list(by_label.index[by_label.index.isin(by_label.nlargest(MATRIX_CLASSES).index)])
    every = list(dict.fromkeys([*labels, *cells["predicted"]]))
    return every if len(every) <= MATRIX_CLASSES else labels


def matrix(name: str, title: str, cells: pd.DataFrame, shown: list[str], caption: str) -> Matrix:
    kept = cells[cells["label"].isin(shown)]
    across = kept["predicted"].where(kept["predicted"].isin(shown), _OTHER)
    counts = kept.groupby([kept["label"], across])["images"].sum().unstack(fill_value=0)
    columns = [*shown, *([_OTHER] if _OTHER in counts else [])]
    counts = counts.reindex([n for n in shown if n in counts.index], columns=columns, fill_value=0)
    labels = cells["label"].nunique()
    cut = labels > len(counts) and f"The {len(counts)} of {labels:,} classes with the most errors."
    return Matrix(name, title, sentences(caption or "Counts of images.", cut), counts)


def per_class(classes: pd.DataFrame, most: int, title: str = "") -> Tabulation:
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
