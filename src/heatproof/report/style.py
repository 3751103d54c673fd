"""The look that every figure shares. Colours are Okabe and Ito's, which suit colour-blind eyes."""

import io
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from heatproof.report.words import clipped
from heatproof.terminal import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

INK, GREY, FAINT = "#1f2933", "#66707b", "#e3e6ea"
BLUE, GREEN, YELLOW, ORANGE = "#0072b2", "#009e73", "#f0e442", "#d55e00"
_LINE_COLOURS = (BLUE, ORANGE, GREEN, "#cc79a7", "#e69f00", "#56b4e9", INK)
_MARKERS = "os^Dv<>P"
# One column of the report, and about one of a paper, in inches.
WIDTH = 4.5
FONT = 9
# A card of the verdict, in inches, and the size of its few words.
CARD = (3.9, 1.95)
CARD_FONT = 12
_POINTS_AN_INCH = 72


def label(text: object, length: int = 24) -> str:
    """A user's text for a figure: short, on one line, and never read as mathematics."""
    return clipped(printable(str(text)).replace("\n", " "), length).replace("$", r"\$")


def blank(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure

    figure = Figure((width, height), layout="constrained")
    # So that it shows itself in a notebook, where pyplot may never have been imported.
    vars(figure)["_repr_png_"] = partial(_png, figure)
    return figure


def _png(figure: "Figure") -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=120)
    return picture.getvalue()


def svg(draw: Callable[[], "Figure"], salt: str) -> str:
    """Text stays text, which Matplotlib escapes and a browser draws in any script."""
    from matplotlib import rc_context, rcParamsDefault
    from matplotlib.backends.backend_svg import FigureCanvasSVG

    text = io.StringIO()
    # It must not depend on the user's own style, or on having LaTeX.
    look: Any = {key: rcParamsDefault[key] for key in rcParamsDefault if key != "backend"}
    look |= {"svg.fonttype": "none", "svg.hashsalt": salt}
    with rc_context(look), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure = FigureCanvasSVG(draw()).figure
        # Left to itself, savefig would draw the whole figure once more, only to lay it out.
        if layout := figure.get_layout_engine():
            figure.set_dpi(_POINTS_AN_INCH)
            with suppress(ValueError):  # As Matplotlib does.
                layout.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(text, format="svg", metadata=metadata)
    return text.getvalue()


def panel(height: float, x: str, y: str = "") -> tuple["Figure", "Axes"]:
    figure = blank(WIDTH, height)
    axes = figure.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(labelsize=FONT, color=GREY, labelcolor=INK, length=3)
    axes.set_xlabel(x, size=FONT, color=INK)
    axes.set_ylabel(y, size=FONT, color=INK)
    return figure, axes


def card_panel() -> tuple["Figure", "Axes"]:
    """For a chart's `brief`: no ticks and no frame."""
    figure = blank(*CARD)
    axes = figure.add_subplot()
    axes.set_axis_off()
    return figure, axes


def rows_panel(names: Iterable[object], x: str, extra: float = 0) -> tuple["Figure", "Axes"]:
    """A panel with a named row for each of `names`, the first at the top."""
    labels = [label(name) for name in names]
    figure, axes = panel(0.8 + 0.3 * max(len(labels), 2) + extra, x)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x", color=FAINT, linewidth=0.6)
    axes.set_axisbelow(True)
    return figure, axes


def line_style(place: int) -> dict[str, Any]:
    """Colour and marker both change, so that lines differ in grey print too."""
    colour, marker = _LINE_COLOURS[place % len(_LINE_COLOURS)], _MARKERS[place % len(_MARKERS)]
    return {"color": colour, "marker": marker, "markersize": 3.5, "linewidth": 1.3}


def legend(figure: "Figure", handles: list, names: Iterable[object]) -> None:
    # Names are passed outright, as Matplotlib would drop a line's label that starts with "_".
    labels = [label(name, 20) for name in names]
    columns = 3 if max(map(len, labels), default=0) <= 14 else 2
    figure.legend(
        handles, labels, loc="outside lower center", ncols=columns, frameon=False, fontsize=FONT
    )
