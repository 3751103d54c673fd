"""The verdict as the first screen: its cards and lines, fitted to what is read in a minute."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from markupsafe import Markup

from heatproof.report.blocks import Chart, Gallery, Matrix
from heatproof.report.page import Action
from heatproof.report.verdict import MOST_CARDS, Reply, Verdict
from heatproof.report.words import clipped

MOST_WORDS = 150
# The gallery that shows heatmaps on the first screen.
MAPS = "verdict-maps"

_LONGEST_NAME, _MOST_WORDS_IN_A_NAME = 26, 3

Picture = Chart | Gallery | Matrix


@dataclass(frozen=True)
class Screen:
    verdict: Verdict
    pictures: Mapping[str, Picture]
    # Of the run's classes, which are clipped where they are long.
    names: Sequence[str]
    most_cards: int = MOST_CARDS
    with_subtitle: bool = True
    # How many questions give up their line, starting with those that have a card.
    silent: int = 0

    @property
    def cards(self) -> list[Action]:
        return self.verdict.actions[: self.most_cards]

    def anchor(self, action: Action) -> str:
        """Of its picture, or else of its section."""
        if action.picture in self.pictures:
            return f"figure-{action.picture}"
        return self.verdict.reply_with(action).question.anchor

    def lines(self) -> Iterator[tuple[Reply, str, int]]:
        """Each reply, its line, and how many of its actions neither a card nor the line tells."""
        carded = [self.verdict.reply_with(action).question for action in self.cards]
        silent = [*dict.fromkeys([*carded, *(one.question for one in self.verdict.replies[::-1])])]
        for reply in self.verdict.replies:
            line = "" if reply.question in silent[: self.silent] else reply.line
            told = carded.count(reply.question) or bool(line)
            yield reply, line, max(0, len(reply.actions) - told)

    def short(self, text: str, most_words: int) -> str:
        """`most_words` leaves room for names of several words."""
        for name in sorted(self.names, key=len, reverse=True):
            if len(name) > _LONGEST_NAME or len(name.split()) > _MOST_WORDS_IN_A_NAME:
                text = text.replace(name, _first(name, _MOST_WORDS_IN_A_NAME, _LONGEST_NAME))
        words = (clipped(word, _LONGEST_NAME + 6) for word in text.split())
        return _first(" ".join(words), most_words, len(text))

    def fitted(self, draw: Callable[["Screen"], Markup]) -> Markup:
        """The fullest drawing that has few enough words."""
        for screen in self._ever_leaner():
            html = draw(screen)
            if len(Markup(re.sub("<[^>]*>", " ", html)).unescape().split()) <= MOST_WORDS:
                break
        return html

    def _ever_leaner(self) -> Iterator["Screen"]:
        yield self
        for cards in range(MOST_CARDS, 0, -1):
            most_silent = cards if cards > 1 else len(self.verdict.replies)
            for silent in range(most_silent + 1):
                yield replace(self, with_subtitle=False, most_cards=cards, silent=silent)


def _first(text: str, words: int, letters: int) -> str:
    parts = text.split()
    cut = "\N{HORIZONTAL ELLIPSIS}" if len(parts) > words else ""
    return clipped(" ".join(parts[:words]) + cut, letters)
