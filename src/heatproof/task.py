"""What a model is asked: what a label is, which class is positive, how an output is decided."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from heatproof.errors import UsageError

# An image has one of several classes, any number of findings, one of ordered classes, or a number.
Kind = Literal["classes", "findings", "grades", "number"]
# By the value of `--task`.
KINDS: dict[str, Kind] = {
    "ordinal": "grades",
    "ordinal-conditional": "grades",
    "regression": "number",
}

_NOTHING = re.compile(
    r"0|no|n|false|neg|negative|none|absent|clean|normal|unremarkable|uninfected|unaffected"
    r"|((healthy|normal) )?controls?|healthy( .+)?|(no|without) .+"
    r"|non?(tumou?r|cancer|finding|disease)s?"
)
# Beside a healthy class, these are the finding; beside any other, they are its absence.
_NOTHING_GRAVE = re.compile(r"benign( .+)?|(not|non) .+")
_NEGATION = re.compile(r"(?:without|not|non|no|un) ?(.+)")


@dataclass(frozen=True)
class Task:
    """`positive` is, of two classes, the one that sensitivity, thresholds and curves are for; None
    where nothing tells. `absences` are the classes that the user called so.

    One finding that is audited alone has the two classes `not x` and `x`. Grades are `classes`,
    the lowest first. A number has one entry there, its name.
    """

    kind: Kind
    classes: tuple[str, ...]
    positive: int | None = None
    absences: tuple[int, ...] = ()
    # The probability from which the positive class, or each finding, is called.
    threshold: float | None = None

    @classmethod
    def of_classes(
        cls,
        classes: Sequence[str],
        class_of: Callable[[str, int | None], int],
        *,
        positive_class: str | None = None,
        negative_classes: Sequence[str] = (),
        lone_output: int | None = None,
        finding: bool = False,
        threshold: float | None = None,
        kind: Kind = "classes",
    ) -> "Task":
        """`class_of` reads a name of the user's, given the class that `yes` means.

        `lone_output` is the class that a single logit or column scores, and `finding` says that
        the user chose that output.
        """
        names = tuple(classes)
        if positive_class is not None and len(names) != 2:
            raise UsageError(
                f"--positive-class is for two classes, and there are {len(names):,}. "
                "Leave it out: each class gets its own figures."
            )
        positive = None if positive_class is None else class_of(str(positive_class), None)
        absences = tuple(sorted({class_of(str(name), positive) for name in negative_classes}))
        if positive is not None and positive in absences:
            raise UsageError(
                f"{names[positive]!r} is both --positive-class and --negative-class. Leave one out."
            )
        if finding:
            if positive not in (None, lone_output):
                raise UsageError("the --output is the positive class. Leave --positive-class out.")
            positive = lone_output
        elif positive is None and len(names) == 2:
            told = 1 - absences[0] if len(absences) == 1 else positive_by_name(names)
            positive = lone_output if told is None else told
        task = cls(kind, names, positive, absences, threshold)
        if threshold is not None:
            task.require_positive("--threshold")
        return task

    @classmethod
    def of_findings(cls, findings: Sequence[str], threshold: float | None = None) -> "Task":
        return cls("findings", tuple(findings), threshold=0.5 if threshold is None else threshold)

    @classmethod
    def of_number(cls, name: str) -> "Task":
        return cls("number", (name,))

    @classmethod
    def of_summary(cls, summary: Mapping[str, Any]) -> "Task":
        """Where it has no task, the names tell what they can."""
        evaluated = summary.get("evaluate") or {}
        classes = tuple((summary.get("model") or evaluated).get("classes", ()))
        if stored := summary.get("task"):
            # A later command into the folder may not repeat what `evaluate` was told.
            positive = (evaluated if evaluated.get("exclusive") else stored)["positive"]
            positive = positive if len(classes) == 2 else None
            return cls(
                stored["kind"], classes, positive, (*stored["absences"],), stored["threshold"]
            )
        if evaluated and not evaluated["exclusive"] and len(evaluated["classes"]) == len(classes):
            return cls.of_findings(classes)
        return cls("classes", classes, positive_by_name(classes))

    def fields(self) -> dict[str, Any]:
        """For a summary, which has the names of the classes elsewhere."""
        kept = {"kind": self.kind, "positive": self.positive, "threshold": self.threshold}
        return kept | {"absences": list(self.absences)}

    @property
    def exclusive(self) -> bool:
        """Whether an image has exactly one of the classes."""
        return self.kind in ("classes", "grades")

    @property
    def has_classes(self) -> bool:
        return self.kind != "number"

    @property
    def quantity(self) -> str | None:
        """What every map explains, where that is no class."""
        if self.kind == "number":
            return "the predicted number"
        return "the expected grade" if self.kind == "grades" else None

    def without_classes(self, what: str) -> str | None:
        """Why `what`, which needs classes, does not apply; None if it does."""
        if self.has_classes:
            return None
        return f"{what} needs classes, and the model predicts a number."

    def without_class_maps(self, what: str) -> str | None:
        """The same, for what needs a map of each class."""
        if self.kind == "grades":
            return f"{what} needs a map for each class, and a map of grades explains them all."
        return self.without_classes(what)

    @property
    def positive_name(self) -> str | None:
        return None if self.positive is None else self.classes[self.positive]

    def require_positive(self, flag: str) -> int:
        if len(self.classes) != 2:
            raise UsageError(f"{flag} needs two classes, or findings named by --output.")
        if self.positive is None:
            first, second = self.classes
            raise UsageError(
                f"is {flag} for {first!r} or for {second!r}? The names do not tell. "
                "Give --positive-class the one that is to be found."
            )
        return self.positive

    def seems_absent(self, index: int) -> bool:
        """Whether the class is one of the `absences`, or is named like one."""
        named = self.exclusive and _absence_rank(_words(self.classes[index])) > 0
        return index in self.absences or (named and index != self.positive)

    @property
    def healthy_classes(self) -> list[str]:
        """Those whose errors are false alarms, and not missed cases."""
        return [
            name
            for index, name in enumerate(self.classes)
            if self.seems_absent(index) or self.positive not in (None, index)
        ]

    def thresholds(self) -> list[float]:
        """For each class, the probability from which it is called; NaN if it has none."""
        threshold = math.nan if self.threshold is None else self.threshold
        if not self.exclusive:
            return [threshold] * len(self.classes)
        return [threshold if at == self.positive else math.nan for at in range(len(self.classes))]

    def among(self, kept: Sequence[int]) -> "Task":
        """The same task, with only some of its classes."""
        places = {old: new for new, old in enumerate(kept)}
        return replace(
            self,
            classes=tuple(self.classes[index] for index in kept),
            positive=None if self.positive is None else places.get(self.positive),
            absences=tuple(places[index] for index in self.absences if index in places),
        )


def positive_by_name(classes: Sequence[str]) -> int | None:
    """Of two classes, the one whose name is the less of an absence."""
    if len(classes) != 2:
        return None
    names = [_words(name) for name in classes]
    for plain, negated in ((0, 1), (1, 0)):
        rest = _NEGATION.fullmatch(names[negated])
        if rest and rest[1] == names[plain]:
            # `tumour` beside `no tumour`, but `not healthy` beside `healthy`.
            return negated if _absence_rank(names[plain]) else plain
        turned = re.sub(r"\bnegative\b", "positive", names[negated])
        if turned == names[plain] != names[negated]:
            return plain
    ranks = [_absence_rank(name) for name in names]
    return None if ranks[0] == ranks[1] else ranks.index(min(ranks))


def _words(name: str) -> str:
    """`0_NoTumor` is `no tumor`, and `0.0` is `0`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name).strip())
    bare = re.sub(r"^\d+[\W_]+(?=[^\W\d])|(?<=^0)[.,]0+$", "", spaced)
    return re.sub(r"[\s_-]+", " ", bare.casefold()).strip()


def _absence_rank(words: str) -> int:
    negated = re.fullmatch(r"(?:not|non|no) (.+)", words)
    if negated and _absence_rank(negated[1]):
        return 0
    return 2 if _NOTHING.fullmatch(words) else 1 if _NOTHING_GRAVE.fullmatch(words) else 0
