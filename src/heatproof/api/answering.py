"""Each question's line of the verdict, on the terminal as soon as it is known."""

from collections.abc import Sequence

from heatproof.api.reporting import answers_of_output, page_of, pages_of
from heatproof.evidence.analysis import Analysis
from heatproof.report.blocks import STATUS_WORDS
from heatproof.report.questions import OF_AN_AUDIT, Question
from heatproof.report.verdict import Reply, Verdict
from heatproof.report.words import Entry
from heatproof.terminal import Terminal

STYLES = {"good": "green", "warning": "yellow", "serious": "red", "info": "cyan"}


def line_of(reply: Reply) -> str:
    return f"{reply.question.name:<13} {STATUS_WORDS[reply.status]:<12} {reply.line}".rstrip()


class LiveAnswers:
    """Of one run, which may be that of a single `output` among several."""

    def __init__(self, terminal: Terminal, output: str | None) -> None:
        self._terminal, self._output = terminal, output
        self._told: dict[Question, str] = {}

    def tell(self, summary: Entry, done: Sequence[Analysis], is_last: bool) -> None:
        """A question waits for an analysis whose own page answers it: `evaluate` alone must not
        say that there is no shortcut. Any later analysis may change its line."""
        asked = {answer.question for answer in pages_of(done).first_screen(summary)}
        if self._output is None:
            answers = page_of(summary).first_screen(summary)
        else:
            answers = answers_of_output(self._output, summary)
        left = "" if is_last else self._terminal.time_left()
        for reply in Verdict.of(answers, OF_AN_AUDIT).replies:
            line, before = line_of(reply), self._told.get(reply.question)
            is_known = reply.question in asked and (reply.line or reply.status in STYLES)
            if line != before and (before or is_known):
                mark = "Update" if before else "So far"
                self._terminal.say(f"{mark} {line}", STYLES.get(reply.status), left)
                self._told[reply.question], left = line, ""
