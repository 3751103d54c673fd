"""Messages, progress and the time that is left, on stderr."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from threading import Timer
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
# The first guess of the pace weighs as much as so many forwards that were timed.
_GUESSED = 32
# A log gets a line of progress after so many seconds without any line.
_SILENCE = 60


def printable(text: str) -> str:
    """`text` with its control characters spelt out, so a file name cannot steer the terminal."""
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], text)


def console(*, stderr: bool) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


class Countdown:
    """What remains of a plan, in forwards of one image, at the pace that the job has kept.

    What an earlier command stored is no part of the pace, and leaves the plan as it is met.
    """

    def __init__(self, seconds_per_forward: float) -> None:
        self._spent, self._computed = _GUESSED * seconds_per_forward, float(_GUESSED)
        # A stage may be run many times on more and more subjects, and each counts once.
        self._done: Counter[str] = Counter()
        self._forwards = self._in_stage = self._end = 0.0

    def expect(self, forwards: float, seconds: float) -> None:
        """All that is still to do. `seconds` are those without the network."""
        self._forwards, self._in_stage, self._end = forwards, 0, monotonic() + seconds

    def begin(self, stage: str, total: int, done: int, forwards: float) -> None:
        """`forwards` is what one subject costs."""
        self._forwards -= forwards * max(0, done - self._done[stage])
        self._done[stage] = max(done, self._done[stage])
        self._in_stage = forwards * (total - done)

    def advance(self, stage: str, count: int, forwards: float, seconds: float) -> None:
        self._done[stage] += count
        self._forwards -= count * forwards
        self._in_stage -= count * forwards
        if forwards:
            self._computed += count * forwards
            self._spent += seconds
            self._end += seconds

    def left(self) -> float:
        forwards = max(self._forwards, self._in_stage, 0)
        return forwards * self._spent / self._computed + max(0, self._end - monotonic())


def roughly(seconds: float) -> str:
    minutes = seconds / 60
    if minutes < 2:
        if seconds < 45:
            return "under a minute"
        return "about a minute" if seconds < 75 else "a minute or two"
    if minutes < 100:
        return f"about {round(minutes) if minutes < 10 else 5 * round(minutes / 5)} minutes"
    return f"about {round(minutes / 60)} hours"


class Terminal:
    """What a job says while it works."""

    def __init__(self, enabled: bool = True) -> None:
        self.enabled, self._last_line = enabled, monotonic()
        # Of the whole job. Without it, a bar gives the time of its own stage.
        self.countdown: Countdown | None = None

    @cached_property
    def _out(self) -> Console:
        """One for all, so that a message goes above a bar."""
        return console(stderr=True)

    def say(self, text: str, style: str | None = None, aside: str = "") -> None:
        if self.enabled:
            line = Text.assemble((printable(text), style or ""), (aside and f"  ({aside})", "dim"))
            self._out.print(line, soft_wrap=True)
            self._last_line = monotonic()

    def time_left(self) -> str:
        return f"{roughly(self.countdown.left())} left" if self.countdown else ""

    @contextmanager
    def busy(self, title: str) -> Iterator[None]:
        """On a terminal a spinner, which leaves no line behind; in a log a line, if it is long."""
        with ExitStack() as stack:
            if self.enabled and self._out.is_interactive:
                stack.enter_context(self._out.status(title))
            elif self.enabled:
                late = Timer(_SILENCE, self.say, [f"       {title}"])
                stack.callback(late.cancel)
                late.start()
            yield

    @contextmanager
    def progress(
        self, title: str, total: int, done: int = 0, forwards: float = 0
    ) -> Iterator[Callable[[int], None]]:
        """A bar that leaves no line behind, and the function that advances it.

        `forwards` is what each of the `total` costs."""
        if countdown := self.countdown:
            countdown.begin(title, total, done, forwards)
        bars = Progress(
            TextColumn("{task.description:<32}", markup=False),
            BarColumn(bar_width=12),
            MofNCompleteColumn(),
            TextColumn("{task.fields[left]}", "dim") if countdown else TimeRemainingColumn(),
            console=self._out,
            refresh_per_second=2,
            transient=True,
        )
        bar = bars.add_task(printable(title), total=total, completed=done, left=self.time_left())
        is_live, since = self._out.is_interactive or self._out.is_jupyter, monotonic()

        def advance(count: int) -> None:
            nonlocal done, since
            if countdown:
                countdown.advance(title, count, forwards, monotonic() - since)
            done, since = done + count, monotonic()
            bars.update(bar, completed=done, left=self.time_left())
            if not is_live and since - self._last_line >= _SILENCE:
                self.say(f"       {title}: {done:,} of {total:,}", aside=self.time_left())

        with ExitStack() as stack:
            if self.enabled and is_live and done < total:
                stack.enter_context(bars)
            yield advance
