"""`--fail-if` conditions on a summary, such as focus.gradcam.low<0.7. They are never evaluated
as code."""

import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from heatproof.errors import UsageError

_OPERATORS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
_FORM = re.compile(
    r"\s*([A-Za-z_][^<>!()\[\]]*?)\s*(<=|>=|==|!=|<|>)\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*"
)
# The fields by which an entry of a list is named.
_NAMES = (
    "method",
    "configuration",
    "rule",
    "target",
    "score",
    "feature",
    "value",
    "layout",
    "source",
    "attribute",
)


@dataclass(frozen=True)
class Condition:
    text: str
    path: str
    comparison: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> "Condition":
        match = _FORM.fullmatch(text)
        if not match:
            raise UsageError(
                f"cannot read the condition {text!r}. Write a path in summary.json, one of "
                f"{' '.join(_OPERATORS)} and a number, such as 'focus.gradcam.low<0.7'."
            )
        return cls(text.strip(), match[1], match[2], float(match[3]))

    def failure(self, summary: Mapping[str, Any]) -> str | None:
        """Why the run fails on this condition, or None. What was not measured fails too."""
        values = _follow(summary, self.path)
        if _begins(self.path, "shortcuts"):
            # With several outputs, each one's cues are in its own run.
            runs = (summary.get("outputs") or {}).values()
            values += [v for run in runs if run.get("shortcuts") for v in _follow(run, self.path)]
        held = [v for v in values if _is_number(v) and _OPERATORS[self.comparison](v, self.bound)]
        if held:
            return f"{self.text} holds: {self.path} is {held[0]:.4g}."
        if not all(map(_is_number, values)):
            return f"{self.text} fails: {self.path} is not a number that this run measured."
        return None


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def _follow(node: Any, path: str) -> list[Any]:
    """Every value that `path` reaches, with None for a dead end. A list at the end is counted."""
    if not path:
        figure = node.get("estimate") if isinstance(node, dict) else node
        return [len(node) if isinstance(node, list) else figure]
    if isinstance(node, dict):
        step = max((key for key in node if _begins(path, key)), key=len, default=None)
        return [None] if step is None else _follow(node[step], path[len(step) + 1 :])
    if not isinstance(node, list):
        return [None]
    named = [
        (entry, path[len(name) + 1 :])
        for entry in node
        if isinstance(entry, dict)
        for name in {entry.get(field) for field in _NAMES}
        if isinstance(name, str) and _begins(path, name) and path != name
    ]
    reached = named or [(entry, path) for entry in node]
    return [value for entry, rest in reached for value in _follow(entry, rest)]


def _begins(path: str, step: str) -> bool:
    return path == step or path.startswith(step + ".")
