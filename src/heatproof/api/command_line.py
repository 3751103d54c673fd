"""The command that does what a call did."""

import shlex
from pathlib import Path
from typing import Any

from heatproof.api.results import Run
from heatproof.flags import dashed, flags_of, several
from heatproof.session.request import option_groups


def command_line(verb: str, positional: list[Any], options: dict[str, Any]) -> str:
    """The command that does the same. What only Python can pass is left as a <placeholder>."""
    words = ["heatproof", verb, *map(_word, positional)]
    # A flag that cannot repeat takes its values with commas.
    joined = {
        f.name for f in flags_of(*option_groups()) if f.kind is str or "," in (f.metavar or "")
    }
    for name, value in options.items():
        flag, values = dashed(name), [_word(entry) for entry in several(value)]
        if value is True:
            words.append(flag)
        elif value is not False and values:
            for entry in [",".join(values)] if name in joined else values:
                words += [flag, entry]
    return shlex.join(words)


def _word(value: Any) -> str:
    if isinstance(value, Run):
        return str(value.path)
    if isinstance(value, str | int | float | Path):
        return str(value)
    from heatproof.models.classifier import Classifier, details

    if isinstance(value, Classifier):
        return f"<{details(value).name}>"
    return f"<{getattr(value, '__name__', type(value).__name__)}>"
