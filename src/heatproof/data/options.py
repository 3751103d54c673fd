"""How to read the data. Each field is a flag, a keyword and a setting of the run.

Importing this loads no heavy library.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from heatproof.data.splits import read_roles
from heatproof.errors import UsageError
from heatproof.flags import (
    Flag,
    comma_separated,
    numbers,
    option,
    several,
    text_or_none,
    unless_alone,
)

_LABEL_CHOICES = ("negative", "positive", "skip")

OUTPUT = Flag(
    "output",
    list[str],
    "An output of a multi-label task, or `all`. Repeatable.",
    "NAME",
    unless_alone,
    shareable=True,
)


def _range(text: str) -> tuple[float, float]:
    low, high = numbers(float)(text)
    return low, high


def _listing(name: str, help: str, metavar: str, kind: Any = str, **more: Any) -> Any:
    return option(Flag(name, kind, help, metavar, lists_images=True, **more))


@dataclass(frozen=True)
class DataOptions:
    group: str | None = _listing("group", "The patient column, or `folder`.", "COLUMN")
    columns: tuple[str, ...] = _listing(
        "columns",
        "Columns to examine, such as site or scanner.",
        "A,B",
        list[str],
        convert=comma_separated,
        default=(),
        binds=False,
    )
    images: str | None = _listing(
        "images",
        "The folder that a label file's paths start from.",
        "DIR",
        check=text_or_none,
        record=None,
    )
    image_column: str | tuple[str, ...] | None = _listing(
        "image_column",
        "The label file's column of paths or ids; or one a channel.",
        "COLUMN",
        list[str],
        convert=unless_alone,
    )
    inputs: tuple[str, ...] = option(
        Flag(
            "inputs",
            list[str],
            "Numeric columns that the model takes second.",
            "COLUMN",
            comma_separated,
            default=(),
        )
    )
    label_column: str | None = _listing(
        "label_column", "The label file's column of labels, or `none`.", "COLUMN"
    )
    split_column: str | None = _listing(
        "split_column", "The label file's column of splits, or `none`.", "COLUMN"
    )
    split_role: tuple[str, ...] = _listing(
        "split_role",
        "What a split is for: train, val, test or ignore. Repeatable.",
        "NAME=ROLE",
        list[str],
        default=(),
    )
    label_pattern: str | None = _listing(
        "label_pattern", "Where the label is in a file's name.", "REGEX"
    )
    output: str | None = option(replace(OUTPUT, check=text_or_none))
    blank_labels: str | None = _listing(
        "blank_labels",
        "What a blank in --output's column means.",
        "|".join(_LABEL_CHOICES),
        shareable=True,
    )
    uncertain_labels: str | None = _listing(
        "uncertain_labels",
        "What a -1 among the labels means.",
        "|".join(_LABEL_CHOICES),
        shareable=True,
    )
    slice_axis: int | None = option(
        Flag(
            "slice_axis", int, "The axis that NIfTI volumes are cut along.", "0|1|2", shareable=True
        )
    )
    array: str | None = option(Flag("array", str, "The image's array in each .npz file.", "NAME"))
    intensity_range: tuple[float, float] | None = option(
        Flag(
            "intensity_range",
            str,
            "The values shown as black and white.",
            "LOW,HIGH",
            _range,
            shareable=True,
        )
    )
    as_stored: bool = option(
        Flag(
            "as_stored",
            bool,
            "Ignore EXIF rotation and transparency, as torchvision does; allow mixed axis orders.",
            default=False,
            shareable=True,
        )
    )

    @property
    def roles(self) -> dict[str, str]:
        return read_roles(self.split_role)

    @property
    def image_columns(self) -> tuple[str, ...]:
        return tuple(several(self.image_column))

    def __post_init__(self) -> None:
        from heatproof.data.formats.decoding import check_axis, check_range

        check_axis(self.slice_axis)
        check_range(self.intensity_range)
        for kind, choice in (("blank", self.blank_labels), ("uncertain", self.uncertain_labels)):
            if choice not in (None, *_LABEL_CHOICES):
                raise UsageError(f"--{kind}-labels is {choice!r}; give negative, positive or skip.")
        if isinstance(self.columns, str):
            raise UsageError(f"columns takes a list of names, such as [{self.columns!r}].")
        roles: Any = self.split_role or ()
        if isinstance(roles, Mapping):
            roles = [f"{name}={role}" for name, role in roles.items()]
        object.__setattr__(self, "split_role", tuple(several(roles)))
        read_roles(self.split_role)
        object.__setattr__(self, "inputs", tuple(several(self.inputs)))
        if not isinstance(self.image_column, str | None):
            names = tuple(self.image_column)
            if len(set(names)) < len(names):
                raise UsageError("--image-column names a column twice. Give each channel once.")
            given = names if len(names) > 1 else next(iter(names), None)
            object.__setattr__(self, "image_column", given)
        if self.label_pattern is None:
            return
        try:
            captures = re.compile(self.label_pattern).groups
        except re.error as error:
            raise UsageError(f"--label-pattern is not a regular expression: {error}.") from error
        if not captures:
            raise UsageError("--label-pattern needs brackets round the label, as in '^([a-z]+)_'.")
