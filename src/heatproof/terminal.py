"""Messages and progress bars on stderr."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` with its control characters spelt out, so a file name cannot steer the terminal."""
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], text)


def console(*, stderr: bool) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


@dataclass(frozen=True)
class Terminal:
    """What a job says while it works."""

    enabled: bool = True

    def say(self, text: str, style: str | None = None) -> None:
        if self.enabled:
            console(stderr=True).print(printable(text), style=style, soft_wrap=True)

    def busy(self, title: str) -> AbstractContextManager[object]:
        """A spinner on a terminal, which leaves no line behind."""
        out = console(stderr=True)
        return out.status(title) if self.enabled and out.is_terminal else nullcontext()

    @contextmanager
    def progress(self, title: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
        """A bar, and the function that advances it."""
        columns = (
            TextColumn("{task.description:<32}", markup=False),
            BarColumn(bar_width=24),
            MofNCompleteColumn(),
            TimeRemainingColumn(elapsed_when_finished=True),
        )
        hidden = not self.enabled or done == total
        with Progress(
            *columns, console=console(stderr=True), disable=hidden, refresh_per_second=2
        ) as bars:
            bar = bars.add_task(printable(title), total=total, completed=done)
            yield lambda count: bars.advance(bar, count)
