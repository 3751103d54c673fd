"""The pictures of the case browser, within so many bytes."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from heatproof.pictures import decode, encode, shrink
from heatproof.report.cases import Panels
from heatproof.report.source import Source
from heatproof.report.tiles import jpeg_url

T = TypeVar("T")

_AT_ONCE = 100
# Of the bytes that are left: for the scans of the listed cases, and then for each kind of panel.
_SCANS_SHARE, _PANELS_SHARE = 0.5, 0.5
# Of the bytes for some scans, what the first of them may take unshrunk.
_SHARP_SHARE = 0.15
_LEAST_SIDE = 96


def pictures_of(
    source: Source,
    predicted: pd.Series,
    listed: Sequence[str],
    panels: Sequence[Panels],
    budget: float,
) -> dict[str, dict[str, Any]]:
    """For the images of `predicted`, by id: the `scan`, and the `parts`, each a list of panels.
    Scans go first to the `listed` images and to those with panels."""
    wanted = list(dict.fromkeys([*listed, *predicted.index]))
    first = {*listed, *(name for kind in panels for name in kind.ids)}
    share = _SCANS_SHARE if any(len(kind.ids) for kind in panels) else 1
    scans = dict(_scans(source, [name for name in wanted if name in first], share * budget))
    pictures: dict[str, dict[str, Any]] = {name: {"scan": url} for name, url in scans.items()}
    budget -= size_of(scans)
    # A map is of no use without the scan under it.
    shown = [name for name in wanted if name in scans or name not in source.scans.ids]
    for kind in panels:
        made = kind.of(predicted[[name for name in shown if name in kind.ids]].to_dict())
        plain = ((name, [asdict(p, dict_factory=_given) for p in own]) for name, own in made)
        for name, part in _within(plain, _PANELS_SHARE * budget):
            pictures.setdefault(name, {}).setdefault("parts", []).append(part)
            budget -= size_of(part)
    for name, url in _scans(source, [name for name in wanted if name not in scans], budget):
        pictures.setdefault(name, {})["scan"] = url
    return pictures


def _scans(source: Source, ids: Sequence[str], budget: float) -> Iterator[tuple[str, str]]:
    """Made smaller if all then fit, since a small picture is better than none."""
    ids = [name for name in ids if name in source.scans.ids]
    blurred_below = (1 - _SHARP_SHARE) * budget
    for place, (name, scan) in enumerate(in_order(source.scans.of, ids)):
        url, allowed = jpeg_url(scan), budget / (len(ids) - place)
        if budget < blurred_below and len(url) > allowed:
            url = jpeg_url(_smaller(scan, 0.9 * allowed / len(url)))
        if (budget := budget - size_of([name, url])) < 0:
            return
        yield name, url


def in_order(
    read: Callable[[list[str]], Mapping[str, T]], ids: Iterable[str]
) -> Iterator[tuple[str, T]]:
    """An album is read a little at a time, since a page may have room for few of its pictures."""
    left = iter(ids)
    while batch := list(islice(left, _AT_ONCE)):
        found = read(batch)
        yield from ((name, found[name]) for name in batch if name in found)


def _smaller(scan: np.ndarray, share: float) -> np.ndarray:
    """At about this share of its bytes, which fall a little slower than its area."""
    picture = decode(scan)
    height, width = picture.shape[:2]
    scale = max(share**0.6, _LEAST_SIDE / math.sqrt(height * width))
    if scale >= 1:
        return scan
    return encode(shrink(picture, round(scale * max(height, width))), "JPEG", optimize=True)


def _given(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if value}


def _within(parts: Iterator[tuple[str, Any]], budget: float) -> Iterator[tuple[str, Any]]:
    for part in parts:
        if (budget := budget - size_of(part)) < 0:
            return
        yield part


def size_of(value: Any) -> int:
    """As it lies in the page, where each character that could end a script takes six."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return len(text.encode(errors="replace")) + 5 * sum(map(text.count, "<>&'")) + 1
