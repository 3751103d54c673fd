"""summary.md: the first screen, short enough for a pull request."""

import re
from collections.abc import Sequence

from heatproof.report.blocks import STATUS_WORDS
from heatproof.report.page import Answer
from heatproof.terminal import printable

# Markup, and what a code host would turn into a link, a mention or an emoji.
_ACTIVE = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])|@|:(?=\S)|(?<=www)\.")


def escaped(text: str) -> str:
    def disarm(match: re.Match[str]) -> str:
        # Hosts find mentions and links after unescaping, so those need a break between the parts.
        return match[0] + "&#8203;" if match[0] in "@#:." else "\\" + match[0]

    return _ACTIVE.sub(disarm, printable(" ".join(text.split())))


def summary_markdown(title: str, answers: Sequence[Answer]) -> str:
    lines = [f"### heatproof: {escaped(title)}", ""]
    for answer in answers:
        lines.append(
            f"- **{escaped(answer.question.text)}** ({STATUS_WORDS[answer.status].lower()}) "
            f"{escaped(answer.text)}"
        )
    return "\n".join([*lines, "", "Ranges in brackets are 95% intervals.", ""])
