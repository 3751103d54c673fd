"""What one analysis puts in the report."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import Any, Literal

from heatproof.flags import several
from heatproof.report.blocks import Section, Status
from heatproof.report.cases import CaseSet
from heatproof.report.quantity import Quantity
from heatproof.report.questions import Question
from heatproof.report.source import Source
from heatproof.report.words import Entry

Procedure = str | Callable[[Entry], str]


class Harm(IntEnum):
    """Gravest first."""

    # The figures are void: wrong preprocessing or classes, or most images left out.
    SET_UP = auto()
    # The model reads something that is not the disease.
    SHORTCUT = auto()
    # Ill cases are missed, a group is served worse, or a bound does not hold.
    MISSED = auto()
    # The paper's figure is flattered.
    LEAK = auto()
    LABELS = auto()
    HEATMAPS = auto()
    OTHER = auto()


@dataclass(frozen=True)
class Action:
    """Something to act on. The gravest are the cards of the verdict."""

    harm: Harm
    status: Literal["serious", "warning"]
    # At most 14 words, with one figure, which is `quantity`.
    sentence: str
    # An imperative of at most 8 words.
    todo: str
    quantity: Quantity | None = None
    # The name of the chart, matrix or gallery that proves it.
    picture: str = ""
    # The name of its list in the case browser.
    cases: str = ""
    # What its section and the terminal add: why, caveats, the exact command.
    detail: str = ""
    # From 0 to 1. It breaks ties.
    size: float = 0

    @property
    def urgency(self) -> tuple[bool, Harm, float]:
        return self.status != "serious", self.harm, -self.size


@dataclass(frozen=True)
class Answer:
    """`line`, of at most 6 words, stands in the verdict, and `text` opens the question's section.
    A serious answer or a warning has at least one action."""

    question: Question
    status: Status
    line: str
    text: str
    actions: Sequence[Action] = ()
    # It heads the verdict of a page that has no action.
    headline: str = ""


@dataclass(frozen=True)
class Page:
    """Pages add up, in order. A function that has nothing to show gives None."""

    answers: Sequence[Callable[[Entry], Answer | list[Answer] | None]] = ()
    sections: Sequence[Callable[[Source], Section | None]] = ()
    # For each key of the summary that holds something, a sentence of the methods paragraph.
    procedures: Mapping[str, Procedure] = field(default_factory=dict)
    # With `no_images`: under each path of the summary, or `tables.NAME`, the fields whose text may
    # be shown;
    shareable: Mapping[str, str] = field(default_factory=dict)
    # and the paths whose value is changed first. All other text is withheld.
    disguised: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)
    # The report's title and the sentence under it, where the run is of a kind of its own.
    heading: Callable[[Entry], tuple[str, str]] | None = None
    # The lists of the case browser.
    lists: Sequence[Callable[[Source], CaseSet | list[CaseSet] | None]] = ()

    def __add__(self, other: "Page") -> "Page":
        return Page(
            [*self.answers, *other.answers],
            [*self.sections, *other.sections],
            {**self.procedures, **other.procedures},
            {**self.shareable, **other.shareable},
            {**self.disguised, **other.disguised},
            other.heading or self.heading,
            [*self.lists, *other.lists],
        )

    def first_screen(self, summary: Entry) -> list[Answer]:
        return [answer for ask in self.answers for answer in several(ask(summary))]

    def outline(self, source: Source) -> list[Section]:
        built = filter(None, (build(source) for build in self.sections))
        return sorted(built, key=lambda section: not section.first)

    def paragraph(self, summary: Entry) -> Iterator[str]:
        for key, procedure in self.procedures.items():
            if summary.get(key):
                yield procedure if isinstance(procedure, str) else procedure(summary)


def was_asked_for(summary: Entry, analysis: str) -> bool:
    return analysis in summary.get("timing", {})


def why_not(summary: Entry, analysis: str) -> str:
    reasons = [e["reason"] for e in summary.get("not_run") or [] if e["analysis"] == analysis]
    return reasons[0] if reasons else "it was not asked for."


def unmeasured(summary: Entry, question: Question, analysis: str) -> Answer:
    could_run = summary.get("model") and not was_asked_for(summary, analysis)
    advice = f" Run `heatproof {analysis}` to find out." if could_run else ""
    text = f"Not measured: {why_not(summary, analysis)}{advice}"
    return Answer(question, "unmeasured", "", text)
