"""Every column of the label file as an attribute, or the reason why it is none."""

import re
from collections.abc import Callable, Collection, Iterator

import numpy as np
import pandas as pd

from heatproof.data.images import image_suffix
from heatproof.data.items import split_frame
from heatproof.data.labels.bins import numbers_in, parts_of_column, ranges_of
from heatproof.data.labels.gaps import GAPS, is_uncertain
from heatproof.data.labels.numbers import whole_number
from heatproof.data.labels.other_columns import other_columns
from heatproof.data.labels.outputs import answer
from heatproof.data.labels.tables import column_key
from heatproof.data.sources import ImageSet
from heatproof.evidence.attributes import headings
from heatproof.evidence.attributes.attribute import Attribute, Cases
from heatproof.evidence.attributes.grouping import BLANK, groups_of, mostly_rare, numbered
from heatproof.evidence.attributes.results import NotTried

_DATE = re.compile(
    r"\d{1,4}([-/.])\d{1,2}\1\d{2,4}|(19|20)\d\d[01]\d[0-3]\d|\d?\d:\d\d"
    r"|(\d?\d[ -]?)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ -]?(\d?\d,? )?\d\d",
    re.IGNORECASE,
)
# Days since 1900, from 1982 to 2036.
_SPREADSHEET_DAY = re.compile(r"[34]\d{4}([.,]\d+)?")
_LONGEST_VALUE = 64
_MOST_UNBINNED = 6
# Under a heading that says nothing, more values than this may be people's names: they are
# numbered. More than the second are taken for ids.
_MOST_NAMED, _MOST_UNKNOWN = 8, 50
# Whole numbers from here up are ids, not measures.
_LONG_NUMBER = 100_000
# What "always" allows for slips of the pen.
_SLIPS = 0.02


def column_attributes(
    data: ImageSet, cases: Cases, outputs: Collection[str] = ()
) -> list[Attribute | NotTried]:
    """`outputs` are all the model's findings. One of `--columns` is tested whatever it holds."""
    table = other_columns(data)
    patients = pd.Series({i.id: i.group or split_frame(i.id)[0] for i in data.items}, dtype=object)
    patients = patients.reindex(table.index)
    asked, inputs = (
        {
            column_key(sheet.table.header[at])
            for sheet in data.sheets
            for at in places(sheet.columns)
        }
        for places in (lambda own: [at for _, at in own.extra], lambda own: own.inputs)
    )
    names = [*cases.classes, *outputs, *filter(None, {item.label for item in data.items})]
    is_number = cases.scale == "number"
    names = [] if is_number else names
    labels = {column_key(n) for n in names if answer(n) is None and whole_number(n) is None}
    # Where each finding has a column of 0s and 1s, the model may know only some of them.
    wide = bool(data.written) and not labels.isdisjoint(map(column_key, table))

    label_headings = [
        sheet.table.header[at]
        for sheet in data.sheets
        for at, role in sheet.columns.roles.items()
        if role == "label"
    ]

    def read(heading: str, cells: pd.Series) -> pd.Series | str:
        if column_key(heading) in asked:
            return _asked_for(heading, cells, patients)
        if column_key(heading) in inputs:
            return "input"
        reason = headings.reason_against(heading, labels) or _reason_in(cells, labels)
        if is_number and not reason and _restates_number(heading, cells, label_headings, cases):
            return "refines"
        opinion = headings.names_people(heading) or (wide and not headings.is_circumstance(heading))
        if not reason and opinion and _yes_or_no(cells):
            return "label"
        return reason or _unasked(heading, cells, patients, cases)

    found = {str(heading): read(str(heading), cells) for heading, cells in table.items()}
    return [
        NotTried(name, "column", one) if isinstance(one, str) else Attribute(name, "column", one)
        for name, one in found.items()
    ]


def _filled(cells: pd.Series) -> pd.Series:
    return cells[~cells.isin(GAPS)]


def _yes_or_no(cells: pd.Series) -> bool:
    return all(answer(cell) is not None or is_uncertain(cell) for cell in _filled(cells).unique())


def _reason_in(cells: pd.Series, labels: Collection[str]) -> str | None:
    """From what most of the cells look like."""
    counts = _filled(cells).value_counts()
    if counts.empty:
        return "constant"
    looks: dict[str, Callable[[str], object]] = {
        "date": _DATE.match,
        "text": lambda cell: len(cell) > _LONGEST_VALUE or image_suffix(cell) or "://" in cell,
        "label": lambda cell: column_key(cell) in labels,
    }
    for reason, test in looks.items():
        like = counts[[bool(test(cell)) for cell in counts.index]]
        # One value may be named like a class by chance, as `none` or `other` is.
        if like.sum() > counts.sum() / 2 and len(like) > (1 if reason == "label" else 0):
            return reason
    return None


def _measures(heading: str, cells: pd.Series) -> pd.Series | None:
    """The numbers of a column that measures something."""
    distinct = _filled(cells).unique().tolist()
    numbers = {} if headings.holds_codes(heading) else numbers_in(distinct)
    if len(numbers) <= max(_MOST_UNBINNED, len(distinct) / 2):
        return None
    return cells.map(numbers).astype(float)


def _asked_for(heading: str, cells: pd.Series, patients: pd.Series) -> pd.Series | str:
    if (numbers := _measures(heading, cells)) is not None:
        return ranges_of(numbers)
    if _reason_in(cells, ()) == "date":
        cells = parts_of_column(cells)[0].astype(object).fillna("")
    groups = groups_of(cells, patients)
    return "identifier" if mostly_rare(groups) else groups


def _unasked(heading: str, cells: pd.Series, patients: pd.Series, cases: Cases) -> pd.Series | str:
    known = headings.is_circumstance(heading)
    if not known and all(map(_SPREADSHEET_DAY.fullmatch, _filled(cells).unique())):
        return "date"
    if (numbers := _measures(heading, cells)) is not None:
        if _are_ids(numbers.dropna(), patients) and not known:
            return "identifier"
        return "refines" if not known and _decides(numbers, cases) else ranges_of(numbers)
    groups = groups_of(cells, patients)
    count = groups.nunique()
    # Values such as `Hospital 2` say what a heading in another language does not.
    known = known or all(map(headings.is_circumstance, set(groups.unique()) - {BLANK}))
    if mostly_rare(groups) or (not known and count > _MOST_UNKNOWN):
        return "identifier"
    if not known and _refines(groups, cells, cases):
        return "refines"
    private = headings.names_people(heading) or (not known and count > _MOST_NAMED)
    return numbered(groups) if private else groups


def _restates_number(heading: str, cells: pd.Series, labels: list[str], cases: Cases) -> bool:
    """As `age_group` or `months` do where the label is an age, which is no circumstance then."""
    if any(headings.share_a_circumstance(heading, label) for label in labels):
        return True
    if (numbers := _measures(heading, cells)) is None:
        return False
    # So it falls into the label's own ranges. Another measure of the patient does not.
    levels = pd.Series(cases.true_classes(0, cases.learnt), cases.learnt.ids)
    ends = numbers.groupby(levels).quantile(np.array([_SLIPS, 1 - _SLIPS])).dropna()
    return len(ends) > 2 and ends.is_monotonic_increasing


def _are_ids(numbers: pd.Series, patients: pd.Series) -> bool:
    each_their_own = numbers.nunique() >= (1 - _SLIPS) * patients[numbers.index].nunique()
    return bool((numbers % 1 == 0).all() and (each_their_own or numbers.median() >= _LONG_NUMBER))


def _by_target(values: pd.Series, cases: Cases) -> Iterator[tuple[pd.Series, np.ndarray]]:
    """For each target, the values of the labelled images and whether each is of the target."""
    values = values.reindex(cases.learnt.ids.append(cases.held_out.ids))
    for target in cases.targets:
        truth = np.concatenate([cases.learnt.truth[:, target], cases.held_out.truth[:, target]])
        if (truth == 1).any() and (truth == 0).any():
            yield values[~np.isnan(truth)], truth[~np.isnan(truth)] == 1


def _of_one_class(filled: np.ndarray, is_target: np.ndarray) -> bool:
    """As a tumour's stage is filled in for tumours alone."""
    fewer, more = sorted([filled[is_target].mean(), filled[~is_target].mean()])
    return bool(fewer < _SLIPS * more)


def _decides(numbers: pd.Series, cases: Cases) -> bool:
    """As a measure does from which the label was computed."""
    for own, is_target in _by_target(numbers, cases):
        ours, theirs = (
            own[side].quantile([_SLIPS, 1 - _SLIPS]) for side in (is_target, ~is_target)
        )
        apart = ours.min() > theirs.max() or theirs.min() > ours.max()
        if apart or _of_one_class(own.notna().to_numpy(), is_target):
            return True
    return False


def _refines(groups: pd.Series, cells: pd.Series, cases: Cases) -> bool:
    """Two words that split two classes perfectly may be two hospitals, so those are tested."""
    values = set(groups.unique()) - {BLANK}
    coded = _yes_or_no(cells) or len(numbers_in(list(values))) == len(values)
    keys = [column_key(name) for name in cases.classes]
    shortened = all(len(v) > 1 and any(k.startswith(column_key(v)) for k in keys) for v in values)
    for own, is_target in _by_target(groups, cases):
        if len(values) > 1 and _of_one_class((own != BLANK).to_numpy(), is_target):
            return True
        ours, theirs = (own[side].value_counts(normalize=True) for side in (is_target, ~is_target))
        overlap = np.minimum(ours, theirs.reindex(ours.index, fill_value=0)).sum()
        if overlap <= _SLIPS and (coded or shortened or len(values) > 2):
            return True
    return False
