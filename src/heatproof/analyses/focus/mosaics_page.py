"""Focus in detail: the mosaics, and the scores by method, layout and class."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from heatproof.analyses.focus.quantities import BY_CHANCE, focus
from heatproof.analyses.focus.results import Rating, ShownMosaic, Verdict
from heatproof.analyses.focus.verdict import LEAST_LEAD
from heatproof.evidence.mosaics.dealing import LAYOUTS
from heatproof.evidence.mosaics.focus import CHANCE
from heatproof.report import charts
from heatproof.report.blocks import MOST_ROWS, Beside, Block, Chart, Fold, Gallery, Tile, table
from heatproof.report.quantity import Quantity
from heatproof.report.references import method_name
from heatproof.report.source import Source
from heatproof.report.words import clipped, counted, known, listed, number, sentences, whole
from heatproof.stats import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CHARTED_CLASSES = 12


def folds(source: Source, ranked: list[Rating], verdict: Verdict) -> list[Block]:
    among = f", of all {verdict.shown_among:,}" if verdict.shown_among else ""
    contents = {
        f"The best and the worst mosaics{among}": _mosaics(source, verdict, ranked),
        "Focus in figures": [
            _ranking(ranked),
            _spread(source, ranked),
            *_differences(verdict, ranked),
        ],
        "Focus by position and by class": _layouts_and_classes(source, ranked),
    }
    return [Fold(title, blocks) for title, blocks in contents.items() if blocks]


def _ranking(ranked: list[Rating]) -> Block:
    rows = (
        [
            method_name(e.method),
            focus(e),
            whole(e.mosaics),
            whole(e.undefined),
            number(e.seconds_per_mosaic, 3),
        ]
        for e in ranked
    )
    bare = {method_name(entry.method): entry.no_interval for entry in ranked if entry.no_interval}
    note = sentences(
        "An empty map has no Focus, and is left out.",
        any(entry.stopped_early for entry in ranked)
        and "A method got no more mosaics once it was clearly above or below chance.",
        bare and f"No interval for {listed(bare)}: {next(iter(bare.values()))}.",
        *(
            f"The median {e.error_name.removesuffix(' error')} error of {method_name(e.method)} is "
            f"{e.error:.2g}."
            for e in ranked
            if e.error_name and known(e.error)
        ),
    )
    return table(["Method", "Focus", "Mosaics", "Empty maps", "Seconds each"], rows, note)


def _spread(source: Source, ranked: list[Rating]) -> Chart:
    def draw() -> "Figure":
        scores = source.table("focus", ["method", "focus"]).groupby("method")["focus"]
        values = {method_name(e.method): scores.get_group(e.method).to_numpy(float) for e in ranked}
        return charts.distributions(values, list(map(vars, ranked)), "Focus", CHANCE)

    caption = "The shape is the spread over the mosaics, the dot their mean; dashes mark chance."
    return Chart("focus-spread", "Focus of each mosaic", caption, draw)


def _differences(verdict: Verdict, ranked: list[Rating]) -> list[Block]:
    best, rows = (verdict.leaders or [ranked[0].method])[0], {}
    for pair in verdict.differences:
        ends = {"mean": pair.difference, "low": pair.low, "high": pair.high}
        if pair.second == best:
            ends = {"mean": pair.difference, "low": pair.high, "high": pair.low}
            ends = {key: value and -value for key, value in ends.items()}
        if best in (pair.first, pair.second):
            other = method_name(pair.first if pair.second == best else pair.second)
            rows[other] = Quantity.of("difference in Focus", ends, "", "signed")
    title = f"Lead of {method_name(best)} over each other method"
    caption = f"On the mosaics that both were shown. A clear lead counts from {LEAST_LEAD}."
    draw = partial(charts.forest, rows, reference=Quantity("no lead", Estimate(0), "", "signed"))
    return [Chart("focus-differences", title, caption, draw)] if rows else []


def _layouts_and_classes(source: Source, ranked: list[Rating]) -> list[Block]:
    methods = [entry.method for entry in ranked]
    names = list(map(method_name, methods))
    layouts = {
        name: [entry.layouts[place].mean for entry in ranked] for place, name in enumerate(LAYOUTS)
    }
    classes = source.table("focus_classes")
    own = classes[classes["method"] == methods[0]].sort_values("mean", kind="stable")
    weakest = {
        row["class"]: Quantity.of("Focus", row, counted(row["mosaics"], "mosaic"))
        for row in own.head(_CHARTED_CLASSES).to_dict("records")
    }
    cut = len(own) > len(weakest) and f"The lowest {len(weakest)} of {len(own):,} classes."
    means = classes.pivot(index="class", columns="method", values="mean")
    means = means.reindex(own["class"].head(MOST_ROWS), columns=methods)
    rows = ([name, *map(number, values)] for name, values in means.iterrows())
    by_layout = Chart(
        "focus-layouts",
        "Focus by where the class's two images lie",
        "Marks far apart on one row mean that the method favours a position.",
        partial(charts.dots, names, layouts, "Focus", CHANCE),
    )
    by_class = Chart(
        "focus-classes",
        f"Focus of {names[0]} by class",
        sentences("A class with few images has no interval.", cut),
        partial(charts.forest, weakest, reference=BY_CHANCE, limits=(0, 1)),
    )
    every = table(["Class", *names], rows, total=len(own), file="tables/focus_classes.csv")
    return [Beside([by_layout, by_class]), every]


def _mosaics(source: Source, verdict: Verdict, ranked: list[Rating]) -> list[Block]:
    caption = sentences(
        "The heat belongs on the two framed images.",
        len({entry.mosaics for entry in ranked}) > 1
        and "Only methods that were rated on it are shown.",
        source.of_volumes and "The middle slice is shown, under the heat of all slices.",
    )
    return [
        Gallery(
            f"mosaic-{end}-{place + 1}",
            f"The {'next ' if place else ''}{end} mosaic, by mean Focus",
            caption,
            partial(_mosaic_tiles, source, shown, [entry.method for entry in ranked]),
        )
        for end in (() if source.no_images else ("best", "worst"))
        for place, shown in enumerate(one for one in verdict.shown if one.end == end)
    ]


def _mosaic_tiles(source: Source, shown: ShownMosaic, methods: list[str]) -> list[Tile]:
    arrays = source.pictures(f"focus/{shown.picture}")
    scores = source.table("focus", ["number", "method", "target", "layout", "focus"])
    scores = scores[scores["number"] == shown.number].set_index("method")
    image, target = arrays["image"], clipped(scores["target"].iloc[0], 60)
    frames = _frames(image.shape[0], image.shape[1], LAYOUTS[scores["layout"].iloc[0]])
    tiles = [Tile(f"Where is {target}?", image, frames=frames)]
    for method in (one for one in methods if f"map/{one}" in arrays):
        caption = f"{method_name(method)} for {target}\nFocus {number(scores['focus'][method])}"
        tiles.append(Tile(caption, image, arrays[f"map/{method}"], frames=frames))
    return tiles


def _frames(height: int, width: int, tiles: tuple[int, ...]) -> np.ndarray:
    mask = np.zeros((height, width), bool)
    rows, columns, line = height // 2, width // 2, max(1, width // 80)
    for tile in tiles:
        top, left = tile // 2 * rows, tile % 2 * columns
        quarter = mask[top : top + rows, left : left + columns]
        quarter[:], quarter[line:-line, line:-line] = True, False
    return mask
