"""The review's verdict on each image, for the case browser, and its queue as figures."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from heatproof.evidence.doubt import DOUBT, SCORES
from heatproof.report.blocks import Tile
from heatproof.report.cases import CaseFacts, Figures, Overlay, Panel, Panels
from heatproof.report.source import Source
from heatproof.report.tiles import coloured, data_url, gallery_figure
from heatproof.report.words import clipped, precise
from heatproof.store.albums import SCANS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GALLERY = 30
_COLUMNS = ["id", "label", "predicted", "split", "review", "skipped", "picture"]


def facts(source: Source) -> CaseFacts | None:
    if not source.has("review"):
        return None
    rows = source.table("review").reindex(columns=[*_COLUMNS, *DOUBT])
    rows["verdict"] = rows["review"].map({True: "needs a look", False: "accepted"})
    # The review's own score comes first, which is the one that the list shows.
    keys = dict.fromkeys([source.summary["review"]["score"], *DOUBT])
    scores = {key: (SCORES[key], DOUBT[key]) for key in keys if rows[key].notna().any()}
    skipped = rows.set_index("id")["skipped"].dropna()
    notes = {
        str(name): [f"The run skipped it: {'see tables/review.csv.' if source.no_images else why}"]
        for name, why in skipped.items()
    }
    pictures = rows.set_index("id")["picture"].dropna()
    # An older review kept only these pictures.
    panels = [] if source.has(SCANS) else [Panels(pictures.index, partial(_kept, source, pictures))]
    return CaseFacts(rows, scores, notes, panels, "The most doubtful images come first.")


def _kept(
    source: Source, pictures: pd.Series, predicted: Mapping[str, Any]
) -> Iterator[tuple[str, list[Panel]]]:
    for name in predicted:
        arrays = source.pictures(f"review/{pictures[name]}")
        caption = "A heatmap, whose method and class this review did not record"
        tiles = [Overlay(caption, data_url(coloured(arrays["map"])))] if "map" in arrays else []
        yield name, [Panel("Where the model looked", tiles, image=data_url(arrays["image"]))]


def figures(source: Source) -> Figures:
    if not source.has("review"):
        return {}
    pictured = source.table("review").dropna(subset="picture")
    return {
        f"review-{start // _GALLERY + 1}": partial(_sheet, source, pictured.iloc[start:][:_GALLERY])
        for start in range(0, len(pictured), _GALLERY)
    }


def _sheet(source: Source, rows: pd.DataFrame) -> "Figure":
    score, tiles = source.summary["review"]["score"], []
    for row in rows.to_dict("records"):
        arrays = source.pictures(f"review/{row['picture']}")
        caption = f"{row['rank']}. {clipped(row['predicted'], 40)}, {precise(row[score])}"
        caption += f"\n{clipped(row['id'], 120)}"
        tiles.append(Tile(caption, arrays["image"], arrays.get("map"), with_bare=True))
    return gallery_figure(tiles)
