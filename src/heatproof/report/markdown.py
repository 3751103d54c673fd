"""summary.md: the first screen, short enough for a pull request."""

import re

from heatproof.report.blocks import STATUS_WORDS
from heatproof.report.verdict import MOST_CARDS, Verdict
from heatproof.terminal import printable

# Markup, and what a code host would turn into a link, a mention or an emoji.
_ACTIVE = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])|@|:(?=\S)|(?<=www)\.")


def escaped(text: str) -> str:
    def disarm(match: re.Match[str]) -> str:
        # Hosts find mentions and links after unescaping, so those need a break between the parts.
        return match[0] + "&#8203;" if match[0] in "@#:." else "\\" + match[0]

    return _ACTIVE.sub(disarm, printable(" ".join(text.split())))


def summary_markdown(title: str, verdict: Verdict) -> str:
    lines = [f"### heatproof: {escaped(title)}", "", f"**{verdict.headline}**", ""]
    for place, action in enumerate(verdict.actions[:MOST_CARDS], start=1):
        status = STATUS_WORDS[action.status]
        lines.append(f"{place}. {status}: **{_plain(action.sentence)}** {_plain(action.todo)}")
    lines += [""] if verdict.actions else []
    for reply in verdict.replies:
        status, text = STATUS_WORDS[reply.status].lower(), _plain(" ".join(reply.texts[:2]))
        lines.append(f"- **{escaped(reply.question.text)}** ({status}) {text}")
    return "\n".join([*lines, "", "Ranges in brackets are 95% intervals.", ""])


def _plain(text: str) -> str:
    return escaped(text.replace("`", ""))
