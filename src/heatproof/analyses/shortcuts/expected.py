"""Whether a name of `--expected` is a kind of cue or an attribute."""

from collections.abc import Collection

from heatproof.analyses.shortcuts.cues.kinds import KINDS
from heatproof.data.labels.tables import column_key
from heatproof.errors import UsageError, some
from heatproof.evidence.attributes.testing import expected_name

_KIND, _ATTRIBUTE = "kind:", expected_name("")


def settled(given: Collection[str], attributes: Collection[str]) -> tuple[str, ...]:
    keys = set(map(column_key, attributes))
    # A comma parts names, unless it is in one.
    names = (n for text in given for n in ([text] if column_key(text) in keys else text.split(",")))
    found = set()
    for name in map(str.strip, names):
        key = column_key(name)
        kind, attribute = key.removeprefix(_KIND), key.removeprefix(_ATTRIBUTE)
        if kind in KINDS and attribute in keys:
            raise UsageError(
                f"--expected {name} could mean the kind of cue or the column. "
                f"Write {_KIND}{kind} or {_ATTRIBUTE}{kind}, or both."
            )
        if kind not in KINDS and attribute not in keys:
            raise UsageError(
                f"--expected {name!r} is no kind of cue ({some(KINDS, 12)}) and no attribute "
                f"({some(attributes, 60)}). Give one of those."
            )
        found.add(kind if kind in KINDS else expected_name(attribute))
    return tuple(sorted(found))
