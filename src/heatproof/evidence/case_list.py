"""What the case browser's script reads. An image is known by its place among all the rows, and a
text that may repeat by its place among the `words`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from heatproof.evidence.case_pictures import pictures_of, size_of
from heatproof.evidence.case_table import WORDS, in_turns, known_cases, with_listed
from heatproof.files import plain
from heatproof.report.blocks import CASES_A_PAGE
from heatproof.report.cases import CaseFacts, CaseSet
from heatproof.report.source import Source
from heatproof.report.words import clipped, sentences
from heatproof.seeds import digest
from heatproof.terminal import printable

# Of the budget. Rows go before pictures, since an image that has none cannot be found.
_MOST_FOR_ROWS = 0.95
_LONGEST_NAME, _LONGEST_WORDS = 240, 400
_KEY = "A row reads: label \N{RIGHTWARDS ARROW} prediction."


class CaseList:
    """`without_maps` tells the reader of a case that has none why, and what to run."""

    def __init__(
        self,
        source: Source,
        facts: Sequence[CaseFacts],
        lists: Sequence[CaseSet],
        without_maps: Mapping[str, str],
    ) -> None:
        self._source, self._facts, self._without_maps = source, facts, without_maps
        self._known = known_cases(facts)
        wrong = self._known.index[self._known.reindex(columns=["wrong"])["wrong"].eq(True)]
        own = [*lists, CaseSet("wrong", "Wrong predictions", list(wrong), text=_KEY)]
        self._lists = [one for one in own if len(one.ids)]
        self._scores = {key: score for one in facts for key, score in one.scores.items()}
        self._text = sentences(*(one.text for one in facts), len(self._known) and _KEY)
        self._panels = [kind for one in facts for kind in one.panels]

    def names(self) -> list[str]:
        return ["all", *(one.name for one in self._lists)]

    def contents(self, budget: int) -> dict[str, Any]:
        listed = list(in_turns(self._lists))
        kept = list(dict.fromkeys([*listed, *self._table.index]))
        while (size := size_of(data := self._rows_and_lists(kept))) > _MOST_FOR_ROWS * budget:
            if not (kept := kept[: int(0.97 * len(kept) * _MOST_FOR_ROWS * budget / size)]):
                return self._rows_and_lists([])
        pictures = self._pictures(kept, listed[: len(kept)], budget - size)
        stored = (self._table["stored"][kept] > 0).sum()
        note = sentences(
            len(kept) < len(self._table)
            and f"This file lists the {len(kept):,} that matter most of {len(self._table):,}.",
            len(pictures) < stored
            and f"To keep the file small, it pictures {len(pictures):,} of {stored:,} images.",
        )
        return data | {"pictures": pictures, "note": note}

    def pages(self) -> Iterator[dict[str, Any]]:
        for start in range(0, len(self._table), CASES_A_PAGE):
            own = list(self._table.index[start : start + CASES_A_PAGE])
            beside = [o for one in self._lists for n in own for o, _ in one.beside.get(n, ())]
            pictures = self._pictures([*own, *beside], [], math.inf)
            yield self._rows_and_lists(own, beside) | {"pictures": pictures, "first": start}

    @cached_property
    def _table(self) -> pd.DataFrame:
        rows = with_listed(self._source, self._known, self._lists)
        rows = rows.reindex(columns=[*WORDS, "wrong", *self._scores])
        kinds: list[Any] = [] if self._source.no_images else [self._source.scans, *self._panels]
        stored = sum(rows.index.isin(list(kind.ids)).astype(int) for kind in kinds)
        return rows.assign(place=range(len(rows)), stored=stored)

    def _pictures(self, ids: list[str], listed: list[str], budget: float) -> dict[int, Any]:
        if self._source.no_images:
            return {}
        rows = self._table.loc[list(dict.fromkeys(ids))]
        found = pictures_of(self._source, rows["predicted"], listed, self._panels, budget)
        return {int(rows["place"][name]): own for name, own in found.items()}

    @cached_property
    def _key(self) -> str:
        """A reader's marks belong to these predictions, whichever file shows them."""
        kind, no_images = self._source.summary["kind"], self._source.no_images
        # Without names, an image is known by its place among all the rows.
        rows = self._table if no_images else self._table.head(len(self._known) or None)
        table = rows["predicted"].astype(object).rename_axis("id").reset_index()
        pairs = map(str, table.itertuples(index=False))
        return digest(kind, no_images, *(pairs if no_images else sorted(pairs)))[:16]

    def _rows_and_lists(self, ids: Sequence[str], beside: Sequence[str] = ()) -> dict[str, Any]:
        """The images `beside` have rows, and are in no list."""
        rows = self._table[self._table.index.isin([*ids, *beside])]
        places, words = dict(zip(rows.index, rows["place"].tolist(), strict=True)), _Words()
        own = {name: places[name] for name in ids}
        everything = CaseSet("all", "All images", list(rows.index), text=self._text)
        # An audit opens on all of its predictions, and any other page on what it is about.
        opens_on_all = self._source.summary["kind"] == "audit" and len(self._known)
        lists = [everything, *self._lists] if opens_on_all else [*self._lists, everything]
        notes: dict[int, list[int]] = {}
        for facts in self._facts:
            for name in filter(own.__contains__, facts.notes):
                notes.setdefault(own[name], []).extend(words[text] for text in facts.notes[name])
        return {
            "rows": list(self._lines(rows, words)),
            "lists": [_packed(one, own, places, words) for one in lists],
            "notes": notes,
            "words": [clipped(printable(word), _LONGEST_WORDS) for word in words],
            "scores": {
                k: {"name": name, "doubt": sign} for k, (name, sign) in self._scores.items()
            },
            "withoutMaps": self._without_maps,
            "key": self._key,
            "total": len(self._table),
            "first": 0,
            "pictures": {},
            "note": "",
        }

    def _lines(self, rows: pd.DataFrame, words: "_Words") -> Iterator[list[Any]]:
        """Lists, since the names of the fields would fill the file."""
        codes = [rows[name].astype(object).map(words, na_action="ignore") for name in WORDS]
        numbers = pd.concat([*codes, rows["wrong"], rows["stored"]], axis=1).astype(float)
        scores = rows[list(self._scores)].to_numpy(float)
        # Confidence crowds near 1, where a threshold must still part it.
        scores = np.column_stack([scores[:, :1].round(8), scores[:, 1:].round(5)])
        lines = zip(numbers.fillna(-1).to_numpy(int).tolist(), scores.tolist(), strict=True)
        for (name, place), (coded, own) in zip(rows["place"].items(), lines, strict=True):
            while own and np.isnan(own[-1]):
                own.pop()
            shown = f"Image {place + 1}" if self._source.no_images else _name(str(name))
            yield [place, shown, *coded, *plain(own)]


class _Words(dict[str, int]):
    def __missing__(self, word: str) -> int:
        return self.setdefault(word, len(self))


def _packed(
    listed: CaseSet, own: Mapping[str, int], places: Mapping[str, int], words: _Words
) -> dict[str, Any]:
    ids = [name for name in dict.fromkeys(listed.ids) if name in own]

    def by_place(values: Mapping[str, Any]) -> Iterator[tuple[int, Any]]:
        return ((own[name], values[name]) for name in ids if name in values)

    return {
        "name": listed.name,
        "title": clipped(printable(listed.title), _LONGEST_NAME),
        "text": clipped(printable(listed.text), _LONGEST_WORDS),
        "places": [own[name] for name in ids],
        "remarks": {place: words[remark] for place, remark in by_place(listed.remarks)},
        "beside": {
            place: [[places[other], words[what]] for other, what in others if other in places]
            for place, others in by_place(listed.beside)
        },
        "columns": {
            heading: {place: plain(value) for place, value in by_place(values)}
            for heading, values in listed.columns.items()
        },
    }


def _name(text: str) -> str:
    """A long name keeps its end, where file names differ."""
    return clipped(printable(text)[::-1], _LONGEST_NAME)[::-1]
