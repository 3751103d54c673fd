"""An attribute, and the labelled cases that it is tested on."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
import pandas as pd
from scipy.special import expit

from heatproof.data.labels.bins import ranges_of
from heatproof.data.splits import TRAIN
from heatproof.seeds import digest

Origin = Literal["column", "file", "frame", "found", "words", "examples"]
# The others are inferred from pixels, and so may be the disease itself.
DECLARED = ("column", "file")
# These say that an image has something, so a row is about the class that has it.
NAMED = ("words", "examples")
_MOST_TARGETS = 50


@dataclass(frozen=True, eq=False)
class Attribute:
    """`values` are by image id, of training images too where they are known.

    Floats are a score, which is tested in quartiles. An ordered category is tested at each cut,
    and anything else value by value. An image with a missing value is left out.
    """

    name: str
    origin: Origin
    values: pd.Series
    # What it is, as a noun phrase for the pages. By default, its name.
    description: str = ""
    # A class and the groups that went with it in an earlier run. It is then tested just so, and
    # gets a row whatever its link is now. Groups that are not known are chosen as usual.
    stated: tuple[str, tuple[str, ...] | None] | None = None
    # The user's own phrase or examples. It gets a row whatever its link is, and can be confirmed.
    asked: bool = False
    # Keys of `CAVEATS`.
    caveats: tuple[str, ...] = ()

    @property
    def is_doubted(self) -> bool:
        """Whether it may be something other than the user meant."""
        return bool(set(self.caveats) - {"cut"})

    @property
    def is_vouched_for(self) -> bool:
        """Whether the data or the user says that it is not the subject."""
        return self.origin in DECLARED or (self.asked and not self.is_doubted)

    @cached_property
    def groups(self) -> pd.Series:
        """Each image's group, as a category of text."""
        if pd.api.types.is_float_dtype(self.values):
            return ranges_of(self.values.where(np.isfinite(self.values)))
        return self.values.astype("category").cat.rename_categories(str)

    def codes(self, ids: Iterable[str]) -> np.ndarray:
        """Each image's place among the categories of `groups`, or -1."""
        places = self.groups.index.get_indexer(pd.Index(ids))
        return np.append(self.groups.cat.codes.to_numpy(np.int64), -1)[places]


def scorer_file(name: str) -> str:
    """Where a run keeps the scorer of a phrase or of examples, which are no names for a file."""
    return f"cues/attribute-{digest(name)[:16]}"


@dataclass(frozen=True)
class Labelled:
    """Related images share a number in `unit`. `truth` is (images, classes): 1, 0, or NaN where
    a finding has no label."""

    ids: pd.Index
    unit: np.ndarray
    truth: np.ndarray

    @staticmethod
    def of(rows: pd.DataFrame, truth: np.ndarray) -> "Labelled":
        return Labelled(pd.Index(rows["id"]), pd.factorize(rows["unit"])[0], truth)


def learnt_from(listed: pd.DataFrame, truth: np.ndarray) -> tuple[Labelled, bool]:
    """Of all labelled images, those of the training split; and whether there is one."""
    trained = (listed["split"] == TRAIN).to_numpy()
    if trained.any():
        return Labelled.of(listed[trained], truth[trained]), True
    return Labelled.of(listed, truth), False


@dataclass(frozen=True)
class Cases:
    """Held-out images with the model's answers, which are (images, classes) like their `truth`.

    `learnt` has the images in which a link is looked for: the training split's, or else all.
    """

    held_out: Labelled
    log_odds: np.ndarray
    called: np.ndarray
    classes: tuple[str, ...]
    # Whether an image has exactly one of the classes.
    exclusive: bool
    positive: int | None
    learnt: Labelled
    learnt_in_training: bool
    # `grades` or `number`, where the labels have an order.
    scale: ClassVar[str | None] = None

    @cached_property
    def targets(self) -> list[int]:
        """Of two classes, one's test is the other's mirrored. Of many, the commonest."""
        if self.exclusive and len(self.classes) == 2:
            return [1 if self.positive is None else self.positive]
        sizes = (self.held_out.truth == 1).sum(0)
        commonest = np.argsort(-sizes, kind="stable")[:_MOST_TARGETS]
        return sorted(commonest[sizes[commonest] > 0].tolist())

    def targets_named(self, name: str) -> list[int]:
        return [at for at, own in enumerate(self.classes) if own == name]

    def true_classes(self, target: int, rows: Labelled | None = None) -> np.ndarray:
        """Each image's place among `class_names`, or -1. By default, of the held-out images."""
        truth = (rows or self.held_out).truth
        if self.exclusive:
            return np.where((truth == 1).any(1), (truth == 1).argmax(1), -1)
        return np.nan_to_num(truth[:, target], nan=-1).astype(int)

    def class_names(self, target: int) -> tuple[str, ...]:
        name = self.classes[target]
        return self.classes if self.exclusive else (f"not {name}", name)

    def scores(self, target: int) -> np.ndarray:
        """What ranks the target's images above the others."""
        return self.log_odds[:, target]

    def pulled(self, target: int) -> np.ndarray:
        """What a pull compares, between images of one of the `strata`."""
        return self.scores(target)

    def strata(self, target: int) -> np.ndarray:
        return self.true_classes(target)

    def outputs(self, target: int) -> np.ndarray:
        """The same, in units that a reader knows."""
        return expit(self.scores(target))

    def right(self, target: int) -> np.ndarray:
        agrees = self.called == (self.held_out.truth == 1)
        return agrees.all(1) if self.exclusive else agrees[:, target]

    def merits(self, target: int) -> tuple[str, np.ndarray]:
        """The field of a `Cell` that says how well the model does, and each image's part in it."""
        return "accuracy", self.right(target)
