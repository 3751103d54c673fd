"""Cells that give no label: blanks, `NA`, and the -1 of an uncertain finding."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from heatproof.data.items import Item
from heatproof.data.labels.numbers import whole_number
from heatproof.data.labels.outputs import answer, output_label
from heatproof.data.labels.tables import Table
from heatproof.data.options import DataOptions
from heatproof.errors import some

# How R, pandas and Excel write a gap. `None` is not among them: it is a common grade.
GAPS = frozenset(
    {"", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>"}
    | {"#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}
)
_TAKEN_AS = {"negative": "count as negative", "positive": "count as positive"}


def is_uncertain(cell: str) -> bool:
    return whole_number(cell) == -1


def settle_doubts(
    table: Table, column: int, options: DataOptions, notes: list[str]
) -> dict[str, str | None]:
    """The label for each blank or -1 of a yes-or-no column, or of a column of findings."""
    counts = Counter(row[column] for row in table.rows)
    blank, uncertain = counts.keys() & GAPS, set(filter(is_uncertain, counts))
    certain = {cell: answer(cell) for cell in sorted(counts.keys() - blank - uncertain)}
    spellings = {False: "0", True: "1"} | {said: cell for cell, said in certain.items()}
    name = table.header[column]
    blanks = sum(counts[cell] for cell in blank)
    zeros = sum(counts[cell] for cell, said in certain.items() if said is False)
    if None not in spellings and options.blank_labels is None and blanks > zeros:
        # Without them, the few written 0s would stand for every case that lacks the finding.
        raise table.error(
            f"the column {name!r} has more blanks ({blanks:,}) than 0s ({zeros:,}). Give "
            "--blank-labels negative if a blank means that the finding is absent, or "
            "--blank-labels skip if it is unknown."
        )
    if None in spellings:
        if options.output is None:
            raise table.error(
                f"--blank-labels and --uncertain-labels are for 0s and 1s, and the column {name!r} "
                f"holds {spellings[None]!r}. Leave them out, or choose a finding with --output."
            )
        spellings = {said: str(output_label(options.output, said)) for said in (False, True)}
    settled: dict[str, str | None] = {}
    for cells, kind, flag, choice in (
        (blank, "blank", "--blank-labels", options.blank_labels),
        (uncertain, "-1 (uncertain)", "--uncertain-labels", options.uncertain_labels),
    ):
        label = spellings[choice == "positive"] if choice in _TAKEN_AS else None
        settled |= dict.fromkeys(cells, label)
        if cells:
            fate = _TAKEN_AS.get(choice or "", "give no label")
            how = f" ({flag})." if choice else f". Choose with {flag} negative, positive or skip."
            notes.append(
                f"{table.name}: cells of the column {name!r} that are {kind}, "
                f"{sum(counts[cell] for cell in cells):,} of {len(table.rows):,}, {fate}{how}"
            )
    return settled


def without_gaps(items: Sequence[Item], classes: Collection[str], notes: list[str]) -> list[Item]:
    """`NA` is no label, unless the model has such a class or its images such a folder."""
    doubtful = [item for item in items if item.label in GAPS]
    named = {name.casefold() for name in classes} | {
        folder.casefold() for item in doubtful for folder in PurePosixPath(item.id).parent.parts
    }
    gaps = Counter(item.label for item in doubtful if str(item.label).casefold() not in named)
    if gaps:
        notes.append(
            f"{some(map(repr, gaps))} is read as no label ({gaps.total():,} of {len(items):,} "
            "rows). If it is a class, name it in --classes or put its images in a folder so named."
        )
    return [replace(item, label=None) if item.label in gaps else item for item in items]
