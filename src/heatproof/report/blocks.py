"""What a report is made of. Sections list blocks, and the templates lay them out.

Every string is plain text. Figures are drawn only when asked for, so listing them is cheap.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from heatproof.report.quantity import Quantity
from heatproof.report.questions import Question
from heatproof.report.words import clipped, sentences

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ROWS = 50
CASES_A_PAGE = 200
_LONGEST_CELL = 400

Status = Literal["good", "warning", "serious", "info", "unmeasured"]

STATUS_WORDS: dict[Status, str] = {
    "good": "Passed",
    "warning": "Look closer",
    "serious": "Serious",
    "info": "Measured",
    "unmeasured": "Not measured",
}


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Text:
    text: str
    quiet: bool = False


@dataclass(frozen=True)
class Link:
    """To another section of the page."""

    text: str
    anchor: str


@dataclass(frozen=True)
class Cases:
    """A link that opens the case browser on the list of this name."""

    list_name: str
    text: str


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Finding:
    status: Status
    text: str
    advice: str = ""
    label: str = ""


@dataclass(frozen=True)
class Tabulation:
    """The first `words` columns hold words and the others numbers."""

    columns: Sequence[str]
    rows: list[list[str]]
    note: str
    words: int
    title: str


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    caption: str
    draw: Callable[[], "Figure"]
    # A small drawing for a card of the verdict, with at most 6 words and numbers.
    brief: Callable[[], "Figure"] | None = None


@dataclass(frozen=True)
class Matrix:
    """Counts of images: labels down, predictions across."""

    name: str
    title: str
    caption: str
    counts: pd.DataFrame


@dataclass(frozen=True)
class Tile:
    """A uint8 RGB image, under a uint8 heatmap of any size or under RGBA marks.

    `frames` masks lines to draw on top. `with_bare` sets the image itself beside its overlay.
    """

    caption: str
    image: np.ndarray
    heatmap: np.ndarray | None = None
    marks: np.ndarray | None = None
    frames: np.ndarray | None = None
    with_bare: bool = False


@dataclass(frozen=True)
class Gallery:
    name: str
    title: str
    caption: str
    tiles: Callable[[], list[Tile]]
    # With "pairs", each tile is a sheet of images, and two stand side by side.
    size: Literal["small", "medium", "wide", "pairs"] = "medium"
    # At most 5 words, which stand for all captions where the verdict shows the first tiles.
    brief: str = ""


@dataclass(frozen=True)
class Browser:
    """The case browser. Its script reads `contents`, within so many bytes, or one of `pages`,
    which leave nothing out. `figures` show the same views."""

    contents: Callable[[int], dict[str, Any]]
    pages: Callable[[], Iterator[dict[str, Any]]]
    figures: Callable[[], dict[str, Callable[[], "Figure"]]]
    # The names of its lists.
    lists: Callable[[], list[str]]


@dataclass(frozen=True)
class Beside:
    """Side by side where there is room."""

    blocks: list["Block"]


@dataclass(frozen=True)
class Fold:
    """Detail that opens on a click, and in print."""

    title: str
    blocks: list["Block"]


@dataclass(frozen=True)
class Section:
    """Those of one question are joined. The first block is the picture of the answer."""

    question: Question
    blocks: list["Block"] = field(default_factory=list)
    # Whether it goes above what earlier analyses show of its question.
    first: bool = False


Block = (
    Heading
    | Text
    | Link
    | Cases
    | Code
    | Finding
    | Tabulation
    | Chart
    | Matrix
    | Gallery
    | Browser
    | Beside
    | Fold
)


def table(
    columns: Sequence[str],
    rows: Iterable[Sequence[object]],
    note: str = "",
    *,
    words: int = 1,
    total: int = 0,
    most: int = MOST_ROWS,
    title: str = "",
    file: str = "",
) -> Tabulation:
    """The first `most` rows. `total` counts them all, where `rows` was cut already, and the run's
    `file` has them. A quantity shows its interval."""
    remaining = iter(rows)
    kept = [[_cell(cell) for cell in row] for row in islice(remaining, most)]
    total = total or len(kept) + sum(1 for _ in remaining)
    rest = f"; {file} in the run's folder has them all" if file else ""
    cut = total > len(kept) and f"The first {len(kept):,} of {total:,} rows{rest}."
    return Tabulation(columns, kept, sentences(note, cut), words, title)


def _cell(value: object) -> str:
    return f"{value:interval}" if isinstance(value, Quantity) else clipped(value, _LONGEST_CELL)


def walk(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        yield block
        if isinstance(block, Beside | Fold):
            yield from walk(block.blocks)
