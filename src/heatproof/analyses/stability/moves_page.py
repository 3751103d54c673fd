"""The maps that move most under the variation that the answer names: pictured, and listed."""

import numpy as np
import pandas as pd

from heatproof.analyses.stability.answer_page import MOVES
from heatproof.analyses.stability.judging import Judgement, cause, judge
from heatproof.analyses.stability.results import STABLE_CORRELATION, Stability, StabilityResults
from heatproof.evidence.variations import case_stability, change
from heatproof.pictures import decode, overlay
from heatproof.report.blocks import Block, Cases, Gallery, Tile
from heatproof.report.cases import CaseSet
from heatproof.report.references import method_name
from heatproof.report.source import Source
from heatproof.report.tiles import PLANES, SIGNS
from heatproof.report.words import clipped, counted, number, sentences
from heatproof.store.albums import MOVED_MAPS, Entry
from heatproof.task import Task

_PICTURED = 4
_AFTER = {"dropout": "with noise", "input": "shifted", "weights": "retrained"}
_GAP = 4


def sampled(source: Source, entry: Stability) -> pd.DataFrame:
    """The rows that the figures of `entry` were made of, the map that moves most first."""
    rows = case_stability(source)
    rows = rows[rows["at_random"] & (rows["variation"] == entry.name)]
    return rows.sort_values("map_correlation", kind="stable")


def _judged_rows(source: Source, judged: Judgement) -> pd.DataFrame:
    rows = sampled(source, judged.entry).dropna(subset="map_correlation")
    return rows[rows["predicted"] == judged.predicted] if judged.predicted else rows


def moving_cases(source: Source) -> CaseSet | None:
    found = StabilityResults.of(source.summary)
    if not (judged := found and judge(source.summary, found)):
        return None
    rows = _judged_rows(source, judged).query(f"map_correlation < {STABLE_CORRELATION}")
    likeness = dict(zip(rows["id"], rows["map_correlation"], strict=True))
    when = f"when {change(judged.entry.source)}"
    return CaseSet(
        MOVES,
        "Heatmaps that change",
        list(likeness),
        dict.fromkeys(likeness, f"its heatmap changes {when}"),
        text=f"Of {judged.moved.sample}, those whose {method_name(judged.entry.method)} heatmap "
        f"changes {when}. The one that changes most is first.",
        columns={"map_correlation": likeness},
    )


def link(source: Source, judged: Judgement) -> list[Block]:
    count = int((_judged_rows(source, judged)["map_correlation"] < STABLE_CORRELATION).sum())
    text = f"See the {counted(count, 'heatmap that changes', 'heatmaps that change')}"
    return [Cases(MOVES, text)] if count else []


def gallery(source: Source, judged: Judgement) -> Gallery | None:
    if source.no_images:
        return None
    rows = _judged_rows(source, judged)
    album, entry = source.album(MOVED_MAPS), judged.entry
    rows = rows[rows["id"].isin(album.table["id"])].head(_PICTURED)
    if rows.empty:
        return None
    task, method = Task.of_summary(source.summary), method_name(entry.method)
    target = source.manifest["settings"].get("uncertainty", {}).get("target")
    moved = None if judged.fault == "one map" else f"moved/{entry.name}"

    def tiles() -> list[Tile]:
        maps, scans = album.of(rows["id"]), source.scans.of(rows["id"])
        found = []
        for name, predicted, alike in rows[["id", "predicted", "map_correlation"]].to_numpy():
            pair = _overlays(maps[name], scans.get(name), moved, signed=not task.has_classes)
            explained = task.quantity or (predicted if target is None else _class(task, target))
            caption = f"{method} for {clipped(explained, 30)}"
            caption += f"\nmap correlation {number(alike)}" if moved else ""
            found += [Tile(caption, _side_by_side(pair))] if pair else []
        return found

    notes = sentences(source.of_volumes and PLANES, not task.has_classes and SIGNS)
    if not moved:
        caption = sentences(f"The {method} heatmaps of {counted(len(rows), 'image')}.", notes)
        title = "Different images, the same heatmap"
        return Gallery(MOVES, title, caption, tiles, brief=title)
    caption = sentences(
        "Left: the heatmap of the image as it is. Right: its least alike heatmap when "
        f"{change(entry.source)}.",
        notes,
    )
    title = f"The heatmaps that change most with {cause(entry)}"
    return Gallery(MOVES, title, caption, tiles, "wide", f"As it is, and {_AFTER[entry.source]}")


def _class(task: Task, target: str | int) -> str:
    is_place = str(target) not in task.classes and str(target).isdigit()
    return task.classes[int(target)] if is_place else str(target)


def _overlays(
    maps: Entry, scan: np.ndarray | None, moved: str | None, *, signed: bool
) -> list[np.ndarray]:
    keys, under = ["map", *([moved] if moved else [])], maps.get("image", scan)
    if under is None or any(key not in maps for key in keys):
        return []
    image = np.atleast_3d(decode(under))
    image = np.ascontiguousarray(np.broadcast_to(image, (*image.shape[:2], 3)))
    levels = (decode(maps[key]) for key in keys)
    return [overlay(image, (one - 128).view(np.int8) if signed else one) for one in levels]


def _side_by_side(pictures: list[np.ndarray]) -> np.ndarray:
    spaced = [np.pad(one, ((0, 0), (0, _GAP), (0, 0)), constant_values=255) for one in pictures]
    return np.hstack(spaced)[:, :-_GAP]
