"""One row for each image that the case browser knows, from every analysis's facts and lists."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, zip_longest

import numpy as np
import pandas as pd

from heatproof.report.cases import CaseFacts, CaseSet
from heatproof.report.source import Source

WORDS = ["label", "predicted", "split", "verdict"]
# Where an image that was not evaluated, such as a training copy, has its label and its split.
_REGISTERS = ("doubted_cases", "index")


def known_cases(facts: Sequence[CaseFacts]) -> pd.DataFrame:
    """By id. The first facts give the rows and their order, and later ones add columns."""
    tables = [
        one.rows.drop_duplicates("id").set_index("id") for one in facts if one.rows is not None
    ]
    rows = tables[0] if tables else pd.DataFrame(columns=["label", "predicted"])
    for table in tables[1:]:
        rows = rows.join(table.drop(columns=rows.columns, errors="ignore"))
    if "wrong" not in rows and not pd.api.types.is_float_dtype(rows["predicted"]):
        judged = rows[["label", "predicted"]].dropna()
        rows = rows.assign(wrong=judged["label"] != judged["predicted"])
    return rows


def with_listed(source: Source, rows: pd.DataFrame, lists: Sequence[CaseSet]) -> pd.DataFrame:
    """`rows`, and then the other images that the lists name."""
    rows = _spelt(source, rows)
    lacking = pd.Index(list(in_turns(lists)), dtype="str").difference(rows.index, sort=False)
    if lacking.empty:
        return rows
    others = pd.DataFrame(index=lacking)
    for name in filter(source.has, _REGISTERS):
        table = source.table(name).set_index("id").filter([*WORDS, "confidence"])
        others = others.combine_first(table[table.index.isin(lacking)])
    return pd.concat([rows, others.reindex(lacking)])


def in_turns(lists: Sequence[CaseSet]) -> Iterator[str]:
    """Each listed image once, with those beside it. Lists take turns, so short ones are whole
    before any is cut."""
    turns = zip_longest(*(one.ids for one in lists))
    listed = (name for name in chain.from_iterable(turns) if name is not None)
    besides = [one.beside for one in lists if one.beside]
    groups = (
        [name, *(other for beside in besides for other, _ in beside.get(name, ()))]
        for name in listed
    )
    return iter(dict.fromkeys(chain.from_iterable(groups)))


def _spelt(source: Source, rows: pd.DataFrame) -> pd.DataFrame:
    """A number as text. In a page for sharing, an exact age or weight could tell who a case is."""
    if not pd.api.types.is_float_dtype(rows["predicted"]):
        return rows
    digits = 2 if source.no_images else 5
    spell = partial(np.format_float_positional, precision=digits, fractional=False, trim="-")
    sides = ("label", "predicted")
    return rows.assign(**{n: rows[n].map(spell, na_action="ignore").astype(object) for n in sides})
