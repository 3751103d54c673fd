"""What an analysis gives the case browser: lists of images, and what it knows of each image."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class CaseSet:
    """A whole list of images, in the order to look at them. `name` stands in the page's address,
    so it is a fixed word or a numbered one, and never a user's text."""

    name: str
    title: str
    ids: Sequence[str]
    # By id, a few words on why the image is here. They name no image.
    remarks: Mapping[str, str] = field(default_factory=dict)
    # By id, other images to show beside it, each with what it is to it: "Exact copy". The browser
    # adds their names, labels and splits.
    beside: Mapping[str, Sequence[tuple[str, str]]] = field(default_factory=dict)
    # A sentence above the list: its order, and what to look for.
    text: str = ""
    # Further columns of its download: by heading, the value for each id.
    columns: Mapping[str, Mapping[str, str | float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Overlay:
    """Pictures are data URLs. `map` and `regions` lie over `image`, or else over the panel's."""

    caption: str
    map: str | None = None
    image: str | None = None
    regions: str | None = None
    # A status, and its words.
    badge: tuple[str, str] | None = None


@dataclass(frozen=True)
class Panel:
    """A row of pictures of one case. Without an `image`, they lie over its scan."""

    title: str
    tiles: Sequence[Overlay] = ()
    note: str = ""
    image: str | None = None
    folded: bool = False
    # The name of a list in which this panel goes first.
    leads: str = ""
    # In place of tiles: bars of probabilities, or a volume to move through.
    bars: Mapping[str, Any] | None = None
    volume: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Panels:
    """`of` gives the panels of each of some `ids`, in the order asked. It is asked for as many as
    the page has room for, with the `predicted` class of each."""

    ids: Collection[str]
    of: Callable[[Mapping[str, Any]], Iterator[tuple[str, list[Panel]]]]


@dataclass(frozen=True)
class CaseFacts:
    """What an analysis knows of each case, whichever list shows it.

    `rows` has `id`, and any of `label`, `predicted`, `split`, `wrong`, `verdict` and the `scores`.
    `scores` has the name of each column to sort by, and the sign that makes it doubt.
    `notes` are sentences by id, and `text` tells the order of the rows.
    """

    rows: pd.DataFrame | None = None
    scores: Mapping[str, tuple[str, int]] = field(default_factory=dict)
    notes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    panels: Sequence[Panels] = ()
    text: str = ""


Figures = dict[str, Callable[[], "Figure"]]
