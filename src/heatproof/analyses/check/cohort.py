"""For a paper: the table of the cases, and the flow of images. Neither reads a pixel."""

from collections.abc import Iterable, Iterator
from functools import partial

import pandas as pd

from heatproof.analyses.check.flow import NOTE, flow_cells, flow_diagram, flow_of
from heatproof.data.items import COLUMN, Item
from heatproof.data.labels.bins import numbers_in
from heatproof.data.labels.gaps import GAPS
from heatproof.data.labels.locating import UNLISTED
from heatproof.data.labels.multilabel import FindingLabels
from heatproof.data.sources import ImageSet
from heatproof.data.splits import TRAIN, by_preference
from heatproof.evidence.analysis import Findings
from heatproof.report import style
from heatproof.report.paper_tables import table_files
from heatproof.report.words import MISSING, Entry, percent

COHORT = "cohort"
WORDS = 3
CASES_NOTE = (
    "Every usable image, whether or not it was analysed. Counts, shares, medians and quartiles are "
    "of images, but for the row of patients; a patient may be in several classes or splits."
)

# More classes than this get a row each, and no column.
_MOST_COLUMNS = 10
_MOST_VALUES = 50
# So few different numbers are codes or grades.
_MOST_CODES = 6

Line = tuple[str, list[str]]


def describe_cohort(
    data: ImageSet, usable: Iterable[Item], findings: FindingLabels | None, summary: Entry
) -> Findings:
    """`usable` are the data's items that are not known to be unreadable, each in its split."""
    rows = _rows(list(usable), findings)
    lost = {
        "unmatched": sum(one.reason != UNLISTED for one in data.skipped),
        "ignored": data.ignored,
        "unreadable": len(data.items) - len(rows),
    }
    flow = flow_of(rows, lost, summary)
    kind = (summary.get("task") or {}).get("kind")
    cells = case_cells(rows, kind == "number" or bool((summary.get("check") or {}).get("spreads")))
    files = table_files("paper/cases", cells, CASES_NOTE, WORDS)
    files |= table_files("paper/flow", flow_cells(flow), NOTE, 2)
    files["paper/flow.svg"] = lambda: style.svg(partial(flow_diagram, flow), "flow").encode()
    return Findings({"flow": flow}, {COHORT: cells}, files=files)


def _rows(items: list[Item], findings: FindingLabels | None) -> pd.DataFrame:
    """Several findings are no classes, and stand as columns do."""
    names = ["label", "split", "group"]
    rows = pd.DataFrame([[getattr(item, name) for name in names] for item in items], columns=names)
    rows = rows.join(pd.DataFrame([dict(item.columns) for item in items]).add_prefix(COLUMN))
    if not findings:
        return rows.assign(labelled=rows["label"].notna())
    truth = pd.DataFrame(findings.truth(item.id for item in items), columns=findings.labels.columns)
    present = truth.dropna(axis=1, how="all").map({1: "present", 0: "absent"}.get)
    rows = rows.assign(**{COLUMN + str(name): present[name] for name in present})
    return rows.assign(label=None, labelled=truth.notna().any(axis=1))


def case_cells(rows: pd.DataFrame, is_number: bool) -> pd.DataFrame:
    """For each split, a line for each characteristic, with a column for each class. `rows` has
    `label`, `split`, `group` and the user's columns."""
    classes = [] if is_number else sorted(rows["label"].dropna().unique())
    columns = [(name.removeprefix(COLUMN), rows[name]) for name in rows if name.startswith(COLUMN)]
    if is_number or len(classes) > _MOST_COLUMNS:
        classes, columns = [], [("Label", rows["label"]), *columns]
    among = [pd.Series(True, rows.index), *(rows["label"] == name for name in classes)]
    headings = ["All", *classes]
    if classes and rows["label"].isna().any():
        among, headings = [*among, rows["label"].isna()], [*headings, "No label"]
    lines = []
    for split, inside in _splits(rows["split"]):
        parts = [rows.index[inside & one] for one in among]
        lines.append([split, "Images", "n", *(str(len(part)) for part in parts)])
        if rows["group"].notna().any():
            lines += [[split, "Patients", v, *c] for v, c in _patients(rows["group"], parts)]
        for name, column in columns:
            as_numbers = is_number if column.name == "label" else None
            lines += [[split, name, v, *c] for v, c in _characteristic(column, parts, as_numbers)]
    fixed = ["Split", "Characteristic", "Value"]
    own = [f"{name} (class)" if name in (*fixed, "All", "No label") else name for name in classes]
    headings[1 : 1 + len(classes)] = own
    return pd.DataFrame(lines, columns=[*fixed, *headings])


def _splits(splits: pd.Series) -> Iterator[tuple[str, pd.Series]]:
    for name in sorted(by_preference(splits.dropna()), key=lambda name: name != TRAIN):
        yield name, splits == name
    if splits.isna().any():
        yield "all" if splits.isna().all() else "no split", splits.isna()


def _patients(groups: pd.Series, parts: list[pd.Index]) -> Iterator[Line]:
    yield "n", [str(groups[part].nunique()) for part in parts]
    if groups.isna().any():
        yield "images without one", _shares(groups.isna(), parts)


def _characteristic(
    column: pd.Series, parts: list[pd.Index], as_numbers: bool | None
) -> Iterator[Line]:
    """Without `as_numbers`, the cells decide. A label's values are all listed."""
    cells = column.where(~column.isin(GAPS)) if as_numbers is None else column
    distinct = sorted(cells.dropna().unique())
    numbers = numbers_in(distinct) if as_numbers is not False else {}
    if as_numbers or len(numbers) > max(_MOST_CODES, len(distinct) - len(numbers)):
        values = cells.map(numbers).astype(float)
        yield "median (quartiles)", [_quartiles(values[part].dropna()) for part in parts]
        if len(numbers) < len(distinct):
            yield "not a number", _shares(cells.notna() & values.isna(), parts)
    elif as_numbers is None and len(distinct) > _MOST_VALUES:
        yield "different values", [str(cells[part].nunique()) for part in parts]
    else:
        counts = [cells[part].value_counts() for part in parts]
        for value in distinct:
            pairs = zip(counts, parts, strict=True)
            yield value, [_share(own.get(value, 0), len(part)) for own, part in pairs]
    yield "missing", _shares(cells.isna(), parts)


def _shares(marked: pd.Series, parts: list[pd.Index]) -> list[str]:
    return [_share(marked[part].sum(), len(part)) for part in parts]


def _share(count: int, total: int) -> str:
    return f"{count} ({percent(count / total, 1)})" if total else MISSING


def _quartiles(values: pd.Series) -> str:
    if values.empty:
        return MISSING
    return "{:g} ({:g} to {:g})".format(*values.quantile([0.5, 0.25, 0.75]))
