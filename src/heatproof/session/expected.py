"""What each name of `--expected` means: a kind of cue, or an attribute."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from heatproof.analyses.shortcuts import AUTO, SHORTCUTS
from heatproof.analyses.shortcuts.attributes.blind import DESCRIPTIONS
from heatproof.analyses.shortcuts.attributes.vocabulary import kinds
from heatproof.analyses.shortcuts.cues import by_kind
from heatproof.data.labels.tables import column_key
from heatproof.data.sources import ImageSet
from heatproof.errors import UsageError, some
from heatproof.evidence.attributes.files import FILE_FACTS
from heatproof.evidence.attributes.testing import expected_name
from heatproof.session.request import Request

_KIND, _ATTRIBUTE = "kind:", expected_name("")


def with_expected_settled(request: Request, data: ImageSet) -> Request:
    """A kind then stands under its own name, and an attribute under its `expected_name`."""
    given = next(value for flag, value in request.values() if flag.name == "expected")
    if not given:
        return request
    columns = [
        heading
        for sheet in data.sheets
        for at, heading in enumerate(sheet.table.header)
        if heading and at not in sheet.columns.roles
    ]
    own = request.options[SHORTCUTS.name]
    asked = [*own.words, *(Path(folder).expanduser().resolve().name for folder in own.examples)]
    built_in = [thing for kind in kinds() for thing in kind.phrases] if AUTO in own.words else []
    names = dict.fromkeys([*asked, *columns, *FILE_FACTS, *DESCRIPTIONS, *built_in])
    expected = settled(given, list(names))
    options = {
        name: replace(own, expected=expected) if hasattr(own, "expected") else own
        for name, own in request.options.items()
    }
    return replace(request, options=options)


def settled(given: Collection[str], attributes: Collection[str]) -> tuple[str, ...]:
    keys = set(map(column_key, attributes))
    # A comma parts names, unless it is in one.
    names = (n for text in given for n in ([text] if column_key(text) in keys else text.split(",")))
    found = set()
    for name in map(str.strip, names):
        key = column_key(name)
        kind, attribute = key.removeprefix(_KIND), key.removeprefix(_ATTRIBUTE)
        if kind in by_kind() and attribute in keys:
            raise UsageError(
                f"--expected {name} could mean the kind of cue or the column. "
                f"Write {_KIND}{kind} or {_ATTRIBUTE}{kind}, or both."
            )
        if kind not in by_kind() and attribute not in keys:
            raise UsageError(
                f"--expected {name!r} is no kind of cue ({some(by_kind(), 12)}) and no attribute "
                f"({some(attributes, 60)}). Give one of those."
            )
        found.add(kind if kind in by_kind() else expected_name(attribute))
    return tuple(sorted(found))
