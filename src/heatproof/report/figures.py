"""Every figure of a report, by name, as a Matplotlib figure."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from heatproof.report import charts
from heatproof.report.blocks import Browser, Chart, Gallery, Matrix, Section, walk
from heatproof.report.tiles import gallery_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _gallery(block: Gallery) -> "Figure":
    return gallery_figure(block.tiles())


def figures_of(sections: list[Section]) -> dict[str, Callable[[], "Figure"]]:
    """In the order of the report. Each call gives a new figure that pyplot knows nothing of."""
    figures: dict[str, Callable[[], Figure]] = {}
    for section in sections:
        for block in walk(section.blocks):
            if isinstance(block, Chart):
                figures[block.name] = block.draw
            elif isinstance(block, Matrix):
                figures[block.name] = partial(charts.matrix, block.counts)
            elif isinstance(block, Gallery):
                figures[block.name] = partial(_gallery, block)
            elif isinstance(block, Browser):
                figures |= block.figures()
    return figures
