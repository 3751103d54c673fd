"""The names of `--expected`, held against those that a request and its data have."""

from dataclasses import replace
from pathlib import Path

from heatproof.analyses.shortcuts import AUTO, SHORTCUTS
from heatproof.analyses.shortcuts.attributes.vocabulary import kinds
from heatproof.analyses.shortcuts.expected import settled
from heatproof.analyses.shortcuts.results import DESCRIPTIONS
from heatproof.data.sources import ImageSet
from heatproof.evidence.attributes.files import FILE_FACTS
from heatproof.session.request import Request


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
