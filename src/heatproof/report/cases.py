"""What an analysis gives the case browser."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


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
