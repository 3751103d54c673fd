"""The cases whose number or grade changed most."""

from typing import Any

from heatproof.pictures import decode
from heatproof.report.blocks import MOST_ROWS, Block, Fold, Gallery, Section, Text, Tile, table
from heatproof.report.source import Source
from heatproof.report.words import clipped, counted, significant
from heatproof.store.albums import SCANS

_SHOWN = {"Label": "label", "A": "predicted_first", "B": "predicted_second"}


def _spelt(row: dict[Any, Any]) -> list[str]:
    cells = (row[column] for column in _SHOWN.values())
    return [clipped(cell, 40) if isinstance(cell, str) else significant(cell) for cell in cells]


def section(source: Source) -> Section | None:
    if not source.has("moved"):
        return None
    every = source.table("moved")
    moved, is_number = every[every["difference"] != 0], every["label"].dtype.kind == "f"
    text = (
        f"On {counted(len(every), 'image')}, the two models' "
        f"{'answers' if is_number else 'expected grades'} lie "
        f"{significant(every['difference'].abs().mean())} apart on average."
    )
    blocks: list[Block] = [Text(text)]
    if len(moved) and not source.no_images:
        if is_number and source.has(SCANS):
            blocks.append(
                Gallery("moved", "", "The greatest change first.", lambda: _tiles(source))
            )
        rows = (
            [row["id"], *_spelt(row), significant(row["difference"], signed=True)]
            for row in moved.head(MOST_ROWS).to_dict("records")
        )
        cases = table(["Image", *_SHOWN, "B less A"], rows, total=len(moved))
        blocks.append(Fold("As a table", [cases]))
    return Section("moved", "The cases that changed most", blocks)


def _tiles(source: Source) -> list[Tile]:
    album, rows = source.album(SCANS), source.table("moved")
    rows = rows[rows["id"].isin(album.table["id"])]
    scans = album.of(rows["id"])
    return [
        Tile(
            "\n".join([*map("{}: {}".format, _SHOWN, _spelt(row)), clipped(row["id"], 120)]),
            decode(scans[row["id"]]["image"]),
        )
        for row in rows.to_dict("records")
    ]
