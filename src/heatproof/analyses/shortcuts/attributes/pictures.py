"""The pictures that a run keeps of an attribute: typical images of its cells, or for one that was
inferred from pixels, the images of each class with most and least of it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from heatproof.analyses.shortcuts.pictures import SIDE, stacked
from heatproof.errors import ImageError
from heatproof.evidence.analysis import Findings
from heatproof.evidence.attributes.attribute import NAMED, Attribute, Cases
from heatproof.evidence.attributes.testing import TestedAttribute
from heatproof.evidence.attributes.wording import (
    PICTURED_CLASSES,
    by_harm,
    chief_cells,
    is_inferred,
)
from heatproof.evidence.bench import Bench
from heatproof.pictures import shrink

_MOST_PICTURED = 6
_TYPICAL, _EXTREME = 3, 6


def with_pictures(
    bench: Bench, cases: Cases, tested: list[TestedAttribute], findings: Findings
) -> list[TestedAttribute]:
    """The scores of inferred attributes are those of the table `attributes`."""
    shown = by_harm(one.row for one in tested)[:_MOST_PICTURED]
    pictured = []
    for number, one in enumerate(tested, start=1):
        asked = [own for own in (one.attribute, *one.together) if own.asked]
        if one.row in shown or asked:
            name, rows = f"attribute-{number}", _held_out(one, cases)
            ranking = [one.attribute] if is_inferred(one.row) else asked
            chosen = [] if is_inferred(one.row) else list(_typical(one, rows))
            if ranking:
                chosen += _extremes(one, ranking[0], rows, findings.tables["attributes"])
            arrays = {key: list(_scans(bench, ids)) for key, ids in chosen}
            findings.pictures[name] = {key: stacked(own) for key, own in arrays.items() if own}
            one = one.changed(picture=name)
        pictured.append(one)
    return pictured


def _held_out(one: TestedAttribute, cases: Cases) -> pd.DataFrame:
    ids, names = cases.held_out.ids, dict(enumerate(cases.class_names(one.target)))
    return pd.DataFrame(
        {
            "unit": cases.held_out.unit,
            "label": pd.Series(cases.true_classes(one.target), ids).map(names),
            "group": one.attribute.groups.reindex(ids),
            "odds": cases.pulled(one.target),
        },
        ids,
    )


def _typical(one: TestedAttribute, rows: pd.DataFrame) -> Iterator[tuple[str, pd.Index]]:
    """Those whose score is nearest their cell's median, each of another patient."""
    for cells in chief_cells(one.row, PICTURED_CLASSES, 2):
        for cell in cells:
            own = rows[(rows["label"] == cell.class_) & (rows["group"] == cell.group)]
            off = (own["odds"].rank(method="first") - (len(own) + 1) / 2).abs()
            own = own.loc[off.sort_values(kind="stable").index].drop_duplicates("unit")
            yield f"cell-{one.row.cells.index(cell)}", own.index[:_TYPICAL]


def _extremes(
    one: TestedAttribute, ranking: Attribute, rows: pd.DataFrame, table: pd.DataFrame
) -> Iterator[tuple[str, pd.Index]]:
    """Each is named by the place of its class's first cell."""
    scores = table[table["attribute"] == ranking.name].set_index("id")["value"]
    rows = rows.assign(score=scores.astype(float)).dropna(subset="score")
    has_value = rows["group"].isin(one.row.groups)
    rises = ranking.origin in NAMED or bool(rows["score"].corr(has_value) >= 0)
    rows = rows.sort_values("score", ascending=rises)
    for cell, *_ in chief_cells(one.row, PICTURED_CLASSES, 2):
        own, place = rows[rows["label"] == cell.class_], one.row.cells.index(cell)
        for end, ranked in (("least", own), ("most", own[::-1])):
            half = ranked[: len(ranked) // 2]
            yield f"{end}-{place}", half.drop_duplicates("unit").index[:_EXTREME]


def _scans(bench: Bench, ids: Iterable[str]) -> Iterator[np.ndarray]:
    for image in bench.indexed(ids):
        with suppress(ImageError):  # The file may have gone.
            yield shrink(bench.loader.input_and_scan(image)[1], SIDE)
