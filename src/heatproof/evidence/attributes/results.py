"""What the test of attributes puts in a run's summary. docs/shortcuts.md explains each field."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import nan
from typing import Any, Literal

from heatproof.files import typed

KIND = "attribute"
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)

Verdict = Literal[
    "followed",  # It goes with the label, and the model follows it.
    "untestable",  # It goes with the label so closely that no case can tell.
    "unclear",  # It goes with the label, and the cases are too few to tell.
    "explained",  # The model follows it only as far as it goes with `explained_by`.
    "not_followed",  # It goes with the label, and the model does not follow it.
    "unlinked",  # It was not shown to go with the label.
]

# Why an attribute is not tested, as the end of a sentence that begins with its name.
REASONS = {
    "identifier": "names or numbers single cases",
    "date": "holds dates",
    "text": "holds paths or free text",
    "fold": "divides the data into folds",
    "label": "is another label, or an outcome",
    "refines": "only restates or refines the label",
    "input": "is an input of the model",
    "too_few": "cannot be inferred from so few labelled images",
    "constant": "has one value in the held-out images",
}

# What a reader must know of a user's own phrase or examples.
CAVEATS = {
    "label": "Its score is little but the label, so it may be the subject itself.",
    "one_class": "The examples may share only their class. Add some from another class: copies "
    "from the data, or images in subfolders that are named after their classes.",
    "unlike": "The examples are little more alike than any other images. Add clearer ones.",
    "absent": "It seems absent from these images, so its score ranks them by something else.",
    "unread": "The model of images and text cannot read this phrase. Write it in English.",
    "cut": "The phrase is too long for the model of images and text, which read only its start.",
}


@dataclass(frozen=True)
class Prevalence:
    target: float
    source: float


@dataclass(frozen=True, kw_only=True)
class Cell:
    """The held-out images of one class in one group. `with_value` says that the group is among
    those that go with the target, and `quantiles` are the `QUANTILES` of the target's probability,
    the expected grade or a number's residual. `link_images` counts those of the images that the
    link was measured on. A number has a mean absolute `error`, and no `accuracy`."""

    class_: str
    group: str
    with_value: bool
    images: int
    link_images: int
    accuracy: float = nan
    error: float = nan
    quantiles: list[float] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Through:
    """The property through which an attribute acts. `within` is the class whose images gave and
    took it; None for a cue that the search confirmed between the classes."""

    kind: str
    description: str
    target: str
    source: str | None
    within: str | None = None
    effect: float
    low: float = nan
    high: float = nan
    images: int
    picture: str | None = None


@dataclass(frozen=True, kw_only=True)
class AttributeShortcut:
    """A row of `shortcuts`. `groups` are those that go with `target`; `value` has them in words.

    `effect` is `with_cue` less `control`: within a class, the target's mean probability in those
    groups and in the others. Where the labels have a `scale` (`grades` or `number`), the target is
    a cut of it, and the effect is in its units.
    """

    finding: int = 0
    kind: str = KIND
    attribute: str
    origin: str
    description: str
    value: str
    groups: list[str]
    target: str
    source: str | None
    scale: str | None = None
    verdict: Verdict
    confirmed: bool = False
    suspected: bool = False
    expected: bool = False
    # Whether it is the user's own phrase or examples, and then some keys of `CAVEATS`.
    asked: bool = False
    caveats: list[str] = field(default_factory=list)
    # A name for it from the built-in vocabulary.
    guess: str | None = None
    # For one that was inferred from pixels: what shows that it is not the disease.
    confirmed_by: str | None = None
    # Other attributes that divide the images alike, and so are this finding too.
    together_with: list[str] = field(default_factory=list)
    explained_by: str | None = None
    # It shows on the split that performance leads with, and not on the audited one.
    only_on_leading_split: bool = False
    link: float = nan
    link_low: float = nan
    link_high: float = nan
    link_in_training: bool
    link_images: int = 0
    prevalence: Prevalence
    pull: float = nan
    pull_low: float = nan
    pull_high: float = nan
    # The unrelated images or patients that go against the link, on which the pull rests.
    crossed: int = 0
    effect: float = nan
    low: float = nan
    high: float = nan
    with_cue: float = nan
    control: float = nan
    images: int
    auroc: float = nan
    auroc_low: float = nan
    auroc_high: float = nan
    auroc_within: float = nan
    auroc_within_low: float = nan
    auroc_within_high: float = nan
    auroc_alone: float = nan
    auroc_alone_low: float = nan
    auroc_alone_high: float = nan
    worst_group: float = nan
    worst_cell: Cell | None = None
    cells: list[Cell] = field(default_factory=list)
    through: Through | None = None
    picture: str | None = None
    cue: str | None = None
    # Fields that every row of `shortcuts` has.
    accuracy_cost: float = nan
    placement: str | None = None
    shared_with: list[str] | None = None
    check_feature: str | None = None


@dataclass(frozen=True)
class Tried:
    """Its gravest verdict, for any class."""

    attribute: str
    origin: str
    verdict: Verdict
    asked: bool = False


@dataclass(frozen=True)
class NotTried:
    attribute: str
    origin: str
    # A key of `REASONS`.
    reason: str


@dataclass(frozen=True, kw_only=True)
class AttributeSearch:
    images: int
    # The unrelated images or patients among them.
    units: int
    tested: list[Tried]
    not_tested: list[NotTried]
    # The model of images and text, if one was used, and what it took the images to be.
    words_model: str | None = None
    image_kind: str | None = None
    # How many built-in phrases it tried.
    vocabulary: int = 0


def attribute_rows(summary: Mapping[str, Any]) -> list[AttributeShortcut]:
    rows = summary.get("shortcuts") or ()
    return [typed(AttributeShortcut, row) for row in rows if row["kind"] == KIND]


def cue_rows(summary: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The other rows, and the cue of each attribute that keeps one as if it had its own."""
    rows = [row for row in summary.get("shortcuts") or () if row["kind"] != KIND or row["cue"]]
    return [row | row["through"] if row["kind"] == KIND else row for row in rows]


def attribute_search(summary: Mapping[str, Any]) -> AttributeSearch | None:
    stored = summary.get("attribute_search")
    return typed(AttributeSearch, stored) if stored else None
