"""A sample of what `explain` drew."""

from functools import partial

import pandas as pd

from heatproof.report.blocks import Block, Gallery, Section, Text, Tile, table
from heatproof.report.source import Source
from heatproof.report.words import clipped, whole


def section(source: Source) -> Section | None:
    if not (entries := source.summary.get("explain")):
        return None
    blocks: list[Block] = [
        Text(
            "Each heatmap is brightest where its method finds the most evidence for the class "
            "named under it. The run's overlays folder has every image."
        ),
        table(
            ["Method", "Images", "Empty maps"],
            ([e["method"], whole(e["images"]), whole(e["empty"])] for e in entries),
        ),
    ]
    if not source.no_images:
        pictured = source.table("overlays").dropna(subset="picture")
        for method, rows in pictured.groupby("method", sort=False):
            caption = "An even sample of the images. Dark is low relevance, and yellow is high."
            tiles = partial(_tiles, source, rows)
            blocks.append(Gallery(f"heatmaps-{method}", str(method), caption, tiles, "wide"))
    return Section("heatmaps", "Heatmaps", blocks)


def _tiles(source: Source, rows: pd.DataFrame) -> list[Tile]:
    return [
        Tile(
            f"{clipped(row['target'], 60)}\n{clipped(row['id'], 120)}",
            source.pictures(f"explain/{row['picture']}")["overlay"],
        )
        for row in rows.to_dict("records")
    ]
