"""Leaks, conflicts and copies: a few pairs as a gallery, and all of them as lists of cases."""

from collections import defaultdict
from functools import partial

import numpy as np
import pandas as pd

from heatproof.analyses.check.actions_page import CONFLICTS, COPIES, LEAKS
from heatproof.analyses.check.twins import SIDE, Twins
from heatproof.pictures import decode, squared
from heatproof.report.blocks import Block, Cases, Gallery, Tile
from heatproof.report.cases import CaseSet
from heatproof.report.source import Source
from heatproof.report.words import clipped

_SHOWN, _GAP = 4, 6
_TIES = {"exact": "Exact copy", "near": "Near copy", "group": "Same patient"}
# By list: its title, and its gallery's caption and brief.
_WORDS = {
    LEAKS: (
        "Leaked from training",
        "In each pair, the held-out image is on the left and the training image on the right.",
        "Tested image; its training match",
    ),
    CONFLICTS: (
        "Copies with different labels",
        "Each pair shows one scan under two labels.",
        "One scan, two labels",
    ),
    COPIES: ("Copies", "Each pair shows one scan twice.", "One scan, twice"),
}


def _twins(source: Source) -> dict[str, pd.DataFrame]:
    """From the folder, since a page for sharing joins by names too. It shows none of them."""
    index = source.folder.table("index", ["id", "pixel_hash", "group"])
    return vars(Twins.of(source.folder.table("check"), index))


def blocks(source: Source, name: str) -> list[Block]:
    title, caption, brief = _WORDS[name]
    link = Cases(name, "See them all")
    is_pictured = not source.no_images and source.has("twins" if name == LEAKS else "check_scans")
    if not is_pictured:
        return [link]
    pairs = [] if name == LEAKS else _shown(source, name)
    if name == CONFLICTS and pairs:
        left, right = (clipped(pairs[0][side], 40) for side in ("label", "twin_label"))
        brief = f"Labelled {left} (left), {right} (right)"
    tiles = partial(_leak_tiles, source) if name == LEAKS else partial(_tiles, source, pairs)
    return [Gallery(name, title, caption, tiles, "wide", brief), link]


def _leak_tiles(source: Source) -> list[Tile]:
    rows = source.table("twins").head(_SHOWN).to_dict("records")
    return [_tile(row, **source.pictures(f"check/{row['picture']}")) for row in rows]


def _shown(source: Source, name: str) -> list[dict]:
    """Each image shows once."""
    shown: list[dict] = []
    ids: set[str] = set()
    for row in _twins(source)[name].head(10 * _SHOWN).to_dict("records"):
        if len(shown) < _SHOWN and (pair := {row["id"], row["twin"]}) <= source.scans.ids - ids:
            shown.append(row)
            ids |= pair
    return shown


def _tiles(source: Source, shown: list[dict]) -> list[Tile]:
    ids = {row[side] for row in shown for side in ("id", "twin")}
    scans = {key: squared(decode(scan), SIDE) for key, scan in source.scans.of(ids).items()}
    whole = (row for row in shown if row["id"] in scans and row["twin"] in scans)
    return [_tile(row, scans[row["id"]], scans[row["twin"]]) for row in whole]


def _tile(row: dict, image: np.ndarray, twin: np.ndarray) -> Tile:
    labels = [row["label"], row["twin_label"]]
    differ = pd.notna(labels).all() and labels[0] != labels[1]
    left, right = (clipped(label, 40) for label in labels)
    caption = _TIES[row["kind"]] + (f": labelled {left}, and {right}" if differ else "")
    names = "\n".join(clipped(row[side], 120) for side in ("id", "twin"))
    gap = np.full((len(image), _GAP, 3), 255, np.uint8)
    return Tile(f"{caption}\n{names}", np.hstack([image, gap, twin]))


def lists(source: Source) -> list[CaseSet]:
    if not source.summary.get("check"):
        return []
    found = {name: _list(name, pairs) for name, pairs in _twins(source).items()}
    if not found[LEAKS].ids and source.has("predictions"):
        rows = source.predictions(["id", "leak"]).dropna()
        found[LEAKS] = CaseSet(LEAKS, _WORDS[LEAKS][0], rows["id"].tolist())
    return list(found.values())


def _list(name: str, pairs: pd.DataFrame) -> CaseSet:
    beside = defaultdict(list)
    for own, twin, kind in pairs[["id", "twin", "kind"]].to_numpy():
        beside[own].append((twin, _TIES[kind]))
        if name == COPIES:
            # The first of a set is in no list of copies, and shows that it has some all the same.
            beside[twin] = beside[twin] or [(own, _TIES[kind])]
    first = pairs.drop_duplicates("id").set_index("id")
    remark = {LEAKS: "{} in training", CONFLICTS: "{} under another label"}.get(name)
    kinds = first["kind"].map(_TIES).str.lower().to_dict() if len(first) else {}
    return CaseSet(
        name,
        _WORDS[name][0],
        first.index.tolist(),
        {own: remark.format(kind) for own, kind in kinds.items()} if remark else {},
        beside,
        columns={"tie": kinds},
    )
