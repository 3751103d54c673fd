"""One output of a multi-label task, as two classes."""

from collections.abc import Iterable
from dataclasses import replace

from heatproof.data.items import Item
from heatproof.data.labels.numbers import whole_number
from heatproof.errors import UsageError, nearest

SEPARATOR = "|"
_ANSWERS: dict[str | int | None, bool] = {
    **dict.fromkeys((1, "true", "yes", "y", "positive"), True),
    **dict.fromkeys((0, "false", "no", "n", "negative"), False),
}


def answer(text: str) -> bool | None:
    return _ANSWERS.get(text.lower(), _ANSWERS.get(whole_number(text)))


def output_label(output: str, present: bool | None) -> str | None:
    return None if present is None else output if present else f"not {output}"


def findings(label: str) -> list[str]:
    return [part.strip() for part in label.replace(";", SEPARATOR).split(SEPARATOR) if part.strip()]


def presence(labels: Iterable[str], output: str) -> dict[str, bool | None]:
    parts = {label: {part.casefold() for part in findings(label)} for label in labels}
    known = set().union(*parts.values())
    if known & {output.casefold(), f"not {output}".casefold()}:
        return {label: output.casefold() in found for label, found in parts.items()}
    if all(answer(label) is not None for label in parts):
        return {label: answer(label) for label in parts}
    raise UsageError(
        f"no label or column is named {output!r}; the nearest labels are "
        f"{nearest(output, sorted(known))}. Correct --output."
    )


def for_output(items: list[Item], output: str) -> list[Item]:
    present = presence({item.label for item in items if item.label is not None}, output)
    return [
        replace(item, label=output_label(output, present[item.label])) if item.label else item
        for item in items
    ]
