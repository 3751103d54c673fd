"""What the case browser's script reads: a row for each image, and pictures while there is room."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from heatproof.evidence.doubt import DOUBT, SCORES
from heatproof.evidence.doubted_cases import with_neighbours
from heatproof.files import plain
from heatproof.pictures import decode, encode, shrink
from heatproof.report.blocks import CASES_A_PAGE, Browser
from heatproof.report.source import Source
from heatproof.report.tiles import coloured, data_url, jpeg_url
from heatproof.report.words import clipped, counted, sentences
from heatproof.seeds import digest
from heatproof.store.albums import SCAN_MAPS, SCANS
from heatproof.terminal import printable

# In the order of their bits, which cases.js reads.
_TRAITS = ("sampled", "flag", "flipped", "rule_error", "review")
_WORDS = ["label", "predicted", "reason", "split"]
_COLUMNS = ["id", *_WORDS, "picture", "suggested", *_TRAITS]
# Of the bytes that the cases may take: for the rows at most, and of the rest for the passes,
# and for the doubted labels.
_ROWS_SHARE, _PASSES_SHARE, _DOUBTED_SHARE = 0.9, 0.3, 0.3
_NEIGHBOUR_SIDE = 200
_AT_ONCE = 100


@dataclass(frozen=True)
class CaseList:
    """`rows` are in the order of their need of a look. One with a `picture` has a stored case,
    which `stored` turns into what the script shows. `settings` are the script's own.
    `scores` has the name of each column to sort by, and the sign that makes it doubt.
    The run's doubted labels are added to any list."""

    source: Source
    rows: pd.DataFrame
    stored: Callable[[str], dict[str, Any]]
    settings: dict[str, Any] = field(default_factory=dict)
    scores: Mapping[str, tuple[str, int]] = field(
        default_factory=lambda: {key: (SCORES[key], sign) for key, sign in DOUBT.items()}
    )

    def contents(self, budget: int) -> dict[str, Any]:
        rows = self._table
        budget -= _size(_suggested(rows))
        listed = list(_within(self._lines(rows), _ROWS_SHARE * budget))
        rows, budget = rows.head(len(listed)), budget - _size(listed)
        pictures: dict[int, Any] = {}
        kept = 0
        if not self.source.no_images:
            scanned = rows["id"].isin(self.source.album(SCANS).table["id"])
            kept = (scanned | rows["picture"].notna() | rows["suggested"].notna()).sum()
            stored = dict(_within(self._stored(rows), _PASSES_SHARE * budget))
            doubted = dict(_within(self._doubted(rows), _DOUBTED_SHARE * budget))
            scans = dict(_within(self._scans(rows), budget - _size(stored) - _size(doubted)))
            pictures = _merged(stored, doubted, scans)
        note = sentences(
            len(rows) < len(self._table)
            and f"This file lists the {len(rows):,} that matter most of {len(self._table):,}.",
            len(pictures) < kept
            and f"To keep the file small, {counted(len(pictures), 'image has', 'images have')} "
            "pictures, errors and doubtful cases first.",
        )
        return self._whole(listed, pictures, 0) | {"note": note}

    def pages(self) -> Iterator[dict[str, Any]]:
        for start in range(0, len(self._table), CASES_A_PAGE):
            rows = self._table.iloc[start : start + CASES_A_PAGE]
            pictures = _merged(
                *(dict(of(rows)) for of in (self._stored, self._doubted, self._scans))
            )
            yield self._whole(list(self._lines(rows)), pictures, start) | {"note": ""}

    @cached_property
    def _table(self) -> pd.DataFrame:
        rows = self.rows
        if self.source.has("doubted_cases"):
            cases, labels = map(self.source.table, ("doubted_cases", "doubted_labels"))
            rows = pd.concat([rows, cases[~cases["id"].isin(rows["id"])]], ignore_index=True)
            labels = labels.set_index("id")
            rows["label_doubt"] = rows["id"].map(labels["score"])
            rows["suggested"] = rows["id"].map(labels["suggested"][labels["doubted"]])
        return rows.reindex(columns=[*_COLUMNS, *self._scores]).reset_index(drop=True)

    @cached_property
    def _scores(self) -> dict[str, tuple[str, int]]:
        of_labels = {"label_doubt": ("doubt of the label", 1)}
        return {**self.scores, **(of_labels if self.source.has("doubted_cases") else {})}

    @cached_property
    def _words(self) -> pd.Index:
        """The classes, reasons and splits, which rows give by their place."""
        return pd.Index(self._table[_WORDS].stack().dropna().unique())

    @cached_property
    def _key(self) -> str:
        """A reader's marks belong to these predictions, whichever file shows them."""
        pairs = (
            self._table[["id", "predicted"]]
            .head(len(self.rows))
            .astype(object)
            .itertuples(index=False)
        )
        # Without names, an image is known by its place in the list.
        listed = map(str, pairs) if self.source.no_images else sorted(map(str, pairs))
        return digest(self.source.summary["kind"], self.source.no_images, *listed)

    def _whole(self, rows: list[Any], pictures: dict[int, Any], start: int) -> dict[str, Any]:
        return {
            "rows": rows,
            "first": start,
            "total": len(self._table),
            "pictures": pictures,
            "suggested": _suggested(self._table.iloc[start : start + len(rows)]),
            "words": [_name(word) for word in self._words],
            "scores": {
                key: {"name": name, "doubt": sign} for key, (name, sign) in self._scores.items()
            },
            "splits": [_name(split) for split in sorted(self._table["split"].dropna().unique())],
            "key": self._key[:16],
            "score": next(iter(self.scores)),
            "number": False,
            "review": False,
            "passes": True,
        } | self.settings

    def _lines(self, rows: pd.DataFrame) -> Iterator[list[Any]]:
        """Lists, since the names of the fields would fill the file."""
        words = [self._words.get_indexer(rows[name]) for name in _WORDS]
        bits = (rows[list(_TRAITS)] == 1).to_numpy() @ (1 << np.arange(len(_TRAITS)))
        numbers = np.column_stack([*words, bits]).tolist()
        scores = rows[list(self._scores)].to_numpy(float)
        # Confidence crowds near 1, where a threshold must still part it.
        scores = np.column_stack([scores[:, :1].round(8), scores[:, 1:].round(5)]).tolist()
        for place, name, codes, own in zip(rows.index, rows["id"], numbers, scores, strict=True):
            while own and np.isnan(own[-1]):
                own.pop()
            shown = f"Image {place + 1}" if self.source.no_images else _name(name)
            yield [shown, *codes, *plain(own)]

    def _stored(self, rows: pd.DataFrame) -> Iterator[tuple[int, Any]]:
        return ((at, self.stored(name)) for at, name in rows["picture"].dropna().items())

    def _doubted(self, rows: pd.DataFrame) -> Iterator[tuple[int, Any]]:
        places = {name: at for at, name in rows["id"][rows["suggested"].notna()].items()}
        for name, scan, neighbours in with_neighbours(self.source, places):
            shown = [[_name(one.id), _name(one.label), _thumbnail(one.scan)] for one in neighbours]
            yield places[name], _pictures(scan, {}) | {"neighbours": shown}

    def _scans(self, rows: pd.DataFrame) -> Iterator[tuple[int, Any]]:
        albums = self.source.album(SCANS), self.source.album(SCAN_MAPS)
        for start in range(0, len(rows), _AT_ONCE):
            ids = rows["id"].iloc[start : start + _AT_ONCE]
            scans, maps = (album.of(ids) for album in albums)
            for at, name in ids.items():
                if name in scans:
                    yield at, _pictures(scans[name]["image"], maps.get(name, {}))


def case_browser(cases: Callable[[], CaseList], figures: Callable[[], dict[str, Any]]) -> Browser:
    """The list is made only once a page is written."""
    return Browser(lambda budget: cases().contents(budget), lambda: cases().pages(), figures)


def _pictures(scan: np.ndarray, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    methods: dict[str, dict[str, str]] = {}
    for key, encoded in arrays.items():
        kind, _, method = key.partition("/")
        own = methods.setdefault(method, {})
        if kind == "image":
            own["image"] = jpeg_url(encoded)
        else:
            own["map"] = data_url(coloured(decode(encoded), signed=kind == "signed"))
    return {"image": jpeg_url(scan), "methods": methods}


def _thumbnail(scan: np.ndarray) -> str:
    return jpeg_url(encode(shrink(decode(scan), _NEIGHBOUR_SIDE), "JPEG"))


def _suggested(rows: pd.DataFrame) -> dict[Any, str]:
    """For each row whose label is doubted, by its place."""
    return {at: _name(label) for at, label in rows["suggested"].dropna().items()}


def _merged(*parts: dict[int, Any]) -> dict[int, Any]:
    """Where two have the same picture of a row, the later one's is kept."""
    return {
        at: {key: value for part in parts for key, value in part.get(at, {}).items()}
        for at in sorted(set().union(*parts))
    }


def _within(parts: Iterator[Any], budget: float) -> Iterator[Any]:
    for part in parts:
        if (budget := budget - _size(part)) < 0:
            return
        yield part


def _size(value: Any) -> int:
    """As it lies in the page, where each character that could end a script takes six."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return len(text.encode(errors="replace")) + 5 * sum(map(text.count, "<>&'")) + 1


def _name(text: str) -> str:
    """A long name keeps its end, where file names differ."""
    return clipped(printable(text)[::-1], 240)[::-1]
