"""The kinds of chart, each from plain numbers to a Matplotlib figure."""

import pickle
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from heatproof.files import checksum
from heatproof.report import style
from heatproof.report.quantity import Quantity
from heatproof.report.style import BLUE, FONT, GREY, INK, ORANGE, label
from heatproof.report.words import MISSING, Entry, capital, counted, known, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Curve = tuple[Any, Any]

# The ticks of a stretched scale of probabilities, in the order in which they get room.
_TICKS = (0.5, 0.1, 0.9, 0.01, 0.99, 0.001, 0.999, 0.25, 0.75, 0.03, 0.97)
_NEAREST_AN_END = 1e-4
# More dots than this are drawn as one picture, which keeps a page small.
_MOST_DOTS = 500
_MOST_KEPT = 100
_drawn: dict[str, str] = {}


@dataclass(frozen=True)
class Spread:
    """Five quantiles of the probabilities of so many images: two tails, a box and its middle."""

    name: str
    images: int
    quantiles: Sequence[float]
    marked: bool


@dataclass(frozen=True)
class Shift:
    """A share of so many images, before and after a change."""

    name: str
    images: int
    before: float
    after: float


Row = TypeVar("Row", Spread, Shift)


def _reference(axes: "Axes", value: float | None) -> None:
    if value is not None:
        axes.axvline(value, color=GREY, linewidth=1, linestyle=(0, (4, 3)))


def _estimates(axes: "Axes", entries: Sequence[Entry], key: str, colour: str) -> None:
    values = np.array([[e[key], e.get("low"), e.get("high")] for e in entries], float).reshape(
        -1, 3
    )
    places = np.arange(len(values))
    axes.hlines(places, values[:, 1], values[:, 2], color=colour, linewidth=1.8)
    axes.plot(values[:, 0], places, "o", color=colour, markersize=5, clip_on=False)


def intervals(
    rows: Sequence[tuple[str, Entry]],
    key: str,
    x: str,
    reference: float | None = None,
    limits: tuple[float, float] | None = None,
) -> "Figure":
    """A dot and its interval for each named entry."""
    figure, axes = style.rows_panel([name for name, _ in rows], x)
    _reference(axes, reference)
    _estimates(axes, [entry for _, entry in rows], key, BLUE)
    if limits:
        axes.set_xlim(*limits)
    else:
        axes.locator_params(axis="x", nbins=5)
    return figure


def forest(
    rows: Mapping[str, Quantity],
    x: str = "",
    *,
    marked: Collection[str] = (),
    reference: Quantity | None = None,
    limits: tuple[float, float] | None = None,
    brief: bool = False,
) -> "Figure":
    """A dot, an interval and a figure for each row. The first row's measure names the axis, unless
    `x` does. `brief` draws bars for a card, of the first three rows."""
    if brief:
        return _bars(dict(list(rows.items())[:3]), marked)
    first = next(iter(rows.values()))
    figure, axes = style.rows_panel(rows, label(x or capital(first.measure), 60), 0.2)
    figure.set_figwidth(1.4 * style.WIDTH)
    for place, (name, row) in enumerate(rows.items()):
        _forest_row(axes, place, row, f"{row:interval}", name in marked)
    _named_reference(axes, reference)
    if limits:
        axes.set_xlim(*limits)
    _ticks_like(axes, first)
    return figure


def forests(
    panels: Mapping[str, Mapping[str, Quantity]],
    x: str,
    marked: Collection[tuple[str, str]],
    reference: Quantity,
) -> "Figure":
    """A `forest` whose rows stand under headings, each with its sample. `marked` has headings and
    rows' names."""
    places = [(heading, name) for heading, rows in panels.items() for name in (None, *rows)]
    figure, axes = style.rows_panel((name or "" for _, name in places), label(x, 80), 0.2)
    figure.set_figwidth(1.7 * style.WIDTH)
    for place, (heading, name) in enumerate(places):
        if name is None:
            _beside(axes, -0.01, place, label(heading), weight="bold", ha="right")
            continue
        row = panels[heading][name]
        text = ", ".join(filter(None, [f"{row:interval}", label(row.sample, 40)]))
        _forest_row(axes, place, row, text, (heading, name) in marked)
    _named_reference(axes, reference)
    axes.locator_params(axis="x", nbins=5)
    axes.xaxis.set_major_formatter(lambda value, _: reference.spell(round(value, 9)))
    return figure


def _forest_row(axes: "Axes", place: int, row: Quantity, text: str, is_marked: bool) -> None:
    colour, found = ORANGE if is_marked else BLUE, row.estimate
    axes.plot([found.low, found.high], [place] * 2, color=colour, linewidth=1.8)
    axes.plot(found.mean, place, "o", color=colour, markersize=6, clip_on=False)
    _beside(axes, 1.03, place, text, color=INK)


def _beside(axes: "Axes", across: float, place: float, text: str, **look: Any) -> None:
    """On a row. `across` is a share of the axes' width."""
    axes.text(
        across, place, text, transform=axes.get_yaxis_transform(), va="center", size=FONT, **look
    )


def _ticks_like(axes: "Axes", figure: Quantity) -> None:
    axes.locator_params(axis="x", nbins=5)
    axes.xaxis.set_major_formatter(
        lambda value, _: figure.spell(round(value, 9)).replace(".0%", "%")
    )


def _named_reference(axes: "Axes", reference: Quantity | None) -> None:
    if reference and known(at := reference.estimate.mean):
        _reference(axes, at)
        name = f"{label(reference.measure, 36)}: {reference}"
        axes.text(at, -0.7, name, ha="center", va="bottom", size=FONT, color=GREY)


def _bars(rows: Mapping[str, Quantity], marked: Collection[str]) -> "Figure":
    """Each under its name and its figure. A share's bar lies on a track that is the whole."""
    figure, axes = style.card_panel()
    values = np.nan_to_num([row.estimate.mean for row in rows.values()])
    # An AUROC runs to 1 as a share does.
    of_shares = all(row.is_share or row.style == "fine" for row in rows.values())
    least, most = min(0, *values), max(float(of_shares), 1e-9, *values)
    look: dict[str, Any] = {"size": style.CARD_FONT, "color": INK, "va": "bottom"}
    for place, ((name, row), value) in enumerate(zip(rows.items(), values, strict=True)):
        axes.barh(place, most - least, 0.22, least, color=style.FAINT)
        axes.barh(place, value, 0.22, color=ORANGE if name in marked else BLUE)
        axes.text(least, place - 0.16, label(name, 26), **look)
        axes.text(
            most, place - 0.16, row.spell(row.estimate.mean), ha="right", weight="bold", **look
        )
    middle, half = (len(rows) - 1.3) / 2, max(len(rows), 2) / 2
    axes.set(xlim=(least, most), ylim=(middle + half, middle - half))
    return figure


def distributions(
    values: Mapping[str, np.ndarray], entries: Sequence[Entry], x: str, reference: float
) -> "Figure":
    """A histogram over 0 to 1 about each row, under the row's mean and interval."""
    figure, axes = style.rows_panel(values, x, extra=0.1 * len(values))
    _reference(axes, reference)
    for place, scores in enumerate(values.values()):
        counts, edges = np.histogram(scores[np.isfinite(scores)], 40, (0, 1))
        half = 0.42 * counts / max(counts.max(), 1)
        axes.stairs(place + half, edges, baseline=place - half, fill=True, color="#9ccbe8", lw=0)
    _estimates(axes, entries, "mean", INK)
    axes.set_xlim(0, 1)
    return figure


def _rows_under_headings(
    panels: Mapping[str, Sequence[Row]], x: str, extra: float = 0
) -> tuple["Figure", "Axes", dict[int, Row]]:
    """Each row has its name on the left and its count on the right. Returns them by place."""
    lines: list[str | Row] = []
    for name in panels:
        lines.append(name)
        lines.extend(panels[name])
    names = ["" if isinstance(line, str) else line.name for line in lines]
    figure, axes = style.rows_panel(names, label(x, 50), extra=extra - 0.04 * len(lines))
    rows = {}
    for place, line in enumerate(lines):
        if isinstance(line, str):
            ground = {"color": "white", "pad": 1}
            _beside(axes, 0, place + 0.1, label(line, 36), weight="bold", bbox=ground)
        else:
            _beside(axes, 1.02, place, counted(line.images, "image"), color=GREY)
            rows[place] = line
    return figure, axes, rows


def shifts(panels: Mapping[str, Sequence[Shift]], x: str) -> "Figure":
    """A line from each share before to the share after, under its panel's name."""
    figure, axes, rows = _rows_under_headings(panels, x, extra=0.25)
    places = [place for place, row in rows.items() if row.images]
    before, after = [rows[at].before for at in places], [rows[at].after for at in places]
    axes.hlines(places, before, after, color=GREY, linewidth=1.2)
    handles = [
        *axes.plot(before, places, "o", color=GREY, markerfacecolor="white", markersize=7),
        *axes.plot(after, places, "o", color=BLUE, markersize=5),
    ]
    axes.set_xticks(np.linspace(0, 1, 5), ["0%", "25%", "50%", "75%", "100%"])
    axes.set_xlim(-0.03, 1.03)
    style.legend(figure, handles, ["before", "after"])
    return figure


def spreads(panels: Mapping[str, Sequence[Spread]], x: str, *, of_chances: bool = True) -> "Figure":
    """A box for each spread, under its panel's name. The scale of chances is that of log odds, on
    which a rare finding's scores can be told apart too."""
    figure, axes, rows = _rows_under_headings(panels, x)
    ends: list[float] = []
    for place, row in rows.items():
        if row.quantiles:
            low, first, middle, third, high = (
                _log_odds(row.quantiles) if of_chances else row.quantiles
            )
            colour = ORANGE if row.marked else BLUE
            axes.hlines(place, low, high, color=colour, linewidth=1.2)
            axes.hlines(place, first, third, color=colour, linewidth=9)
            axes.plot(middle, place, "o", color=colour, markerfacecolor="white", markersize=5)
            ends += [low, high]
    if not of_chances:
        return figure
    least, most = min(ends, default=0) - 0.6, max(ends, default=0) + 0.6
    ticks: dict[float, str] = {}
    for tick, at in zip(_TICKS, _log_odds(_TICKS), strict=True):
        if least <= at <= most and all(abs(at - other) > (most - least) / 7 for other in ticks):
            ticks[at] = f"{100 * tick:g}%"
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set_xlim(least, most)
    return figure


def _log_odds(chances: Sequence[float]) -> np.ndarray:
    inside = np.clip(chances, _NEAREST_AN_END, 1 - _NEAREST_AN_END)
    return np.log(inside / (1 - inside))


def dots(
    names: Sequence[str], series: Mapping[str, Sequence[Any]], x: str, reference: float | None
) -> "Figure":
    """A few values between 0 and 1 on each row, told apart by a legend."""
    figure, axes = style.rows_panel(names, x, extra=0.22 * -(-len(series) // 3))
    _reference(axes, reference)
    handles = []
    for place, values in enumerate(series.values()):
        look = style.line_style(place)
        look.update(linestyle="", markersize=5, clip_on=False)
        rows = np.arange(len(names)) + 0.08 * (place - (len(series) - 1) / 2)
        handles += axes.plot(np.array(values, float), rows, **look)
    axes.set_xlim(0, 1)
    style.legend(figure, handles, series)
    return figure


def lines(
    curves: Mapping[str, Curve],
    x: str,
    y: str,
    *,
    control: tuple[str, Curve] | None = None,
    steps: Sequence[str] | None = None,
    limits: tuple[float | None, float | None] = (0, None),
    order: Sequence[str] = (),
    bands: Mapping[str, Curve] | None = None,
) -> "Figure":
    """`control` is dashed and grey. `steps` names the whole numbers along x. A name's place in
    `order` sets its colour, so that it is the same in every chart. `bands` are the low and the high
    ends at a curve's points."""
    names = [*curves, *([control[0]] if control else [])]
    figure, axes = style.panel(2.7 + 0.2 * -(-len(names) // 3) + 0.3 * bool(steps), x, y)
    handles = []
    places = list(dict.fromkeys([*order, *curves]))
    for name, (across, up) in curves.items():
        look = style.line_style(places.index(name))
        look.update(markevery=max(1, len(across) // 10))
        handles += axes.plot(across, np.array(up, float), **look)
        if bands:
            axes.fill_between(across, *bands[name], color=look["color"], alpha=0.15, linewidth=0)
    if control:
        handles += axes.plot(*control[1], color=GREY, linewidth=1.1, linestyle=(0, (4, 3)))
    if steps:
        ticks = [label(step, 16) for step in steps]
        axes.set_xticks(range(len(steps)), ticks, rotation=30, ha="right", rotation_mode="anchor")
    axes.set_ylim(*limits)
    style.legend(figure, handles, names)
    return figure


def scatter(points: Curve, x: str, y: str, guides: Mapping[str, Sequence[Curve]]) -> "Figure":
    """A dot for each image, under named lines. The first of those is grey."""
    figure, axes = style.panel(3.6, x, y)
    count = len(points[0])
    look = {"alpha": max(0.05, min(0.7, 15 / count**0.6)), "rasterized": count > _MOST_DOTS}
    axes.scatter(*points, s=12, color=BLUE, linewidths=0, **look)
    handles = []
    for curves, colour, dashes in zip(guides.values(), (GREY, ORANGE), ("--", "-"), strict=False):
        drawn = [axes.plot(*curve, dashes, color=colour, linewidth=1.2) for curve in curves]
        handles += drawn[0]
    axes.locator_params(nbins=6)
    style.legend(figure, handles, guides)
    return figure


def histogram(values: np.ndarray, x: str, reference: float | None = None) -> "Figure":
    figure, axes = style.panel(2.4, x, "Images")
    finite = values[np.isfinite(values)]
    span = (min(0, finite.min(initial=0)), max(1, finite.max(initial=0)))
    axes.stairs(*np.histogram(finite, 40, span), fill=True, color=BLUE)
    axes.locator_params(axis="y", integer=True, nbins=5)
    _reference(axes, reference)
    return figure


def matrix(counts: pd.DataFrame) -> "Figure":
    """Shaded by each cell's share of its row."""
    rows, columns = counts.shape
    figure = style.blank(2.4 + 0.45 * columns, 1.8 + 0.4 * rows)
    axes = figure.add_subplot()
    shares = counts.div(counts.sum(axis=1), axis=0).to_numpy(float)
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=1)
    for (row, column), count in np.ndenumerate(counts.to_numpy()):
        if count:
            colour = "white" if shares[row, column] > 0.6 else INK
            place = column + 0.5, row + 0.5
            axes.text(*place, f"{count:,}", ha="center", va="center", size=FONT, color=colour)
    across = [label(name) for name in counts.columns]
    axes.set_xticks(np.arange(columns) + 0.5, across, rotation=40, ha="right")
    axes.set_yticks(np.arange(rows) + 0.5, [label(name) for name in counts.index])
    axes.tick_params(labelsize=FONT, length=0)
    axes.set(xlabel="Predicted", ylabel="Label", ylim=(rows, 0))
    axes.spines[:].set_visible(False)
    return figure


def probabilities(names: Sequence[str], bars: Sequence[Entry]) -> "Figure":
    """Each entry's `values` as bars, and its margin: from the `rival` class to the first class."""
    figure, axes = style.rows_panel(names, "Probability", extra=0.4 + 0.12 * len(names))
    handles = []
    for entry, shift, colour in zip(bars, (-0.19, 0.19), (GREY, BLUE), strict=False):
        values = entry["values"]
        handles.append(axes.barh(np.arange(len(names)) + shift, values, 0.34, color=colour))
        ends = values[entry["rival"]], values[0]
        axes.plot([ends[0]] * 2, [shift, entry["rival"] + shift], ":", color=ORANGE, linewidth=1)
        axes.plot(ends, [shift] * 2, "|-", color=ORANGE, linewidth=1.6)
        text = f" margin {number(entry['margin'], signed=True)}"
        axes.text(max(ends), shift, text, va="center", size=FONT - 1, color=INK)
    axes.set_xlim(0, 1.4)
    axes.set_xticks(np.linspace(0, 1, 5))
    style.legend(figure, handles, [entry["name"] for entry in bars])
    return figure


def pairs(
    rows: Mapping[str, Quantity],
    names: tuple[str, str],
    x: str,
    *,
    marked: Collection[str] = (),
    reference: float | None = None,
) -> "Figure":
    """On each row, a quantity's baseline as a ring, and under it the quantity as a dot."""
    figure, axes = style.rows_panel(rows, label(x, 70), 0.3 + 0.1 * len(rows))
    figure.set_figwidth(1.4 * style.WIDTH)
    _reference(axes, reference)
    for place, (name, row) in enumerate(rows.items()):
        colour = ORANGE if name in marked else BLUE
        sides = (row.baseline, place - 0.16, GREY, "white"), (row, place + 0.16, colour, colour)
        if row.baseline:
            ends = row.baseline.estimate.mean, row.estimate.mean
            axes.plot(ends, [place - 0.16, place + 0.16], ":", color=GREY, linewidth=0.8)
        for side, at, edge, face in sides:
            if side and known((found := side.estimate).mean):
                axes.hlines(at, found.low, found.high, color=edge, linewidth=1.4)
                axes.plot(found.mean, at, "o", color=edge, markerfacecolor=face, clip_on=False)
        text = f"{row.baseline or MISSING} \N{RIGHTWARDS ARROW} {row}"
        _beside(axes, 1.04, place, text, color=ORANGE if name in marked else INK)
    first = next(iter(rows.values()))
    if first.style in ("percent", "tenths"):
        axes.set_xlim(0, 1)
    _ticks_like(axes, first)
    ring = axes.scatter([], [], color="white", edgecolors=GREY)
    style.legend(figure, [ring, axes.scatter([], [], color=BLUE)], names)
    return figure


def svg(draw: Callable[[], "Figure"], salt: str) -> str:
    """A chart of this module depends on its numbers alone, so paper/ and the report share one
    drawing of it. Any other may read a folder that has changed since."""
    if not (isinstance(draw, partial) and draw.func.__module__ == __name__):
        return style.svg(draw, salt)
    key = checksum(pickle.dumps((draw, salt)))
    if key not in _drawn:
        if len(_drawn) >= _MOST_KEPT:
            _drawn.clear()
        _drawn[key] = style.svg(draw, salt)
    return _drawn[key]
