"""What one analysis puts in the report."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from heatproof.flags import several
from heatproof.report.blocks import Section, Status
from heatproof.report.source import Source
from heatproof.report.words import Entry

Procedure = str | Callable[[Entry], str]


@dataclass(frozen=True)
class Answer:
    """`advice` is what to do next, and `anchor` the id of the report's section of evidence."""

    topic: str
    status: Status
    text: str
    advice: str
    anchor: str
    # Whether it goes above the answers of earlier analyses.
    first: bool = False
    # The name of the figure that shows the problem.
    figure: str = ""

    @property
    def urgency(self) -> tuple[bool, bool, int]:
        """To sort by: the worst problem comes first, and what was not measured last."""
        rank = {"serious": 0, "warning": 1}.get(self.status, 2)
        return self.status == "unmeasured", not self.first, rank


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

    def __add__(self, other: "Page") -> "Page":
        return Page(
            [*self.answers, *other.answers],
            [*self.sections, *other.sections],
            {**self.procedures, **other.procedures},
            {**self.shareable, **other.shareable},
            {**self.disguised, **other.disguised},
            other.heading or self.heading,
        )

    def first_screen(self, summary: Entry) -> list[Answer]:
        found = [answer for ask in self.answers for answer in several(ask(summary))]
        return sorted(found, key=lambda answer: answer.urgency)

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


def unmeasured(summary: Entry, topic: str, analysis: str) -> Answer:
    could_run = summary.get("model") and not was_asked_for(summary, analysis)
    advice = f"Run `heatproof {analysis}` to find out." if could_run else ""
    return Answer(
        topic, "unmeasured", f"Not measured: {why_not(summary, analysis)}", advice, "not-run"
    )
