"""All the answers of a run as one verdict: what to do first, and a reply to each question."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from heatproof.report.blocks import Status
from heatproof.report.page import Action, Answer, Harm
from heatproof.report.questions import Question

MOST_CARDS = 3


@dataclass(frozen=True)
class Reply:
    """The answers to one question, the gravest first."""

    question: Question
    answers: Sequence[Answer]

    @property
    def status(self) -> Status:
        return self.answers[0].status

    @property
    def line(self) -> str:
        return next((answer.line for answer in self.answers if answer.line), "")

    @property
    def texts(self) -> list[str]:
        return list(dict.fromkeys(answer.text for answer in self.answers if answer.text))

    @property
    def actions(self) -> list[Action]:
        return _ranked(action for answer in self.answers for action in answer.actions)


@dataclass(frozen=True)
class Verdict:
    replies: Sequence[Reply]

    @classmethod
    def of(cls, answers: Sequence[Answer], order: Sequence[Question] = ()) -> "Verdict":
        """Questions that are not in `order` follow it, as they come."""
        asked: dict[Question, list[Answer]] = {question: [] for question in order}
        for answer in answers:
            asked.setdefault(answer.question, []).append(answer)
        return cls([Reply(one, sorted(own, key=_gravity)) for one, own in asked.items() if own])

    @property
    def actions(self) -> list[Action]:
        return _ranked(action for reply in self.replies for action in reply.actions)

    @property
    def headline(self) -> str:
        if count := len(self.actions):
            few = {1: "One thing to act on", 2: "Two things to act on", 3: "Three things to act on"}
            return few.get(count, "Act on these first")
        if all(reply.status == "unmeasured" for reply in self.replies):
            return "Nothing was measured"
        own = (answer.headline for reply in self.replies for answer in reply.answers)
        return next(filter(None, own), "These tests found nothing to act on")

    def reply_with(self, action: Action) -> Reply:
        return next(reply for reply in self.replies if action in reply.actions)


def _gravity(answer: Answer) -> tuple[int, tuple[bool, Harm, float]]:
    """A remark with no line of its own never hides that the question went unmeasured."""
    rank = {"serious": 0, "warning": 1, "unmeasured": 3}.get(answer.status, 2 if answer.line else 4)
    return rank, min((action.urgency for action in answer.actions), default=(True, Harm.OTHER, 0))


def _ranked(actions: Iterable[Action]) -> list[Action]:
    """Within a status, each harm has a turn before any has a second: three shortcuts must not
    push the missed cases off the screen."""
    seen: Counter[tuple[str, Harm]] = Counter()
    turns = []
    for action in sorted(actions, key=lambda action: action.urgency):
        seen[action.status, action.harm] += 1
        turns.append(((action.status != "serious", seen[action.status, action.harm]), action))
    return [action for _, action in sorted(turns, key=lambda turn: turn[0])]
