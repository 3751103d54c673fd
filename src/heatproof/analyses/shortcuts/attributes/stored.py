"""The attributes of the run that --cues names, to be tested on another model just as they were."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from heatproof.analyses.shortcuts.attributes.embedded import sample_to_embed
from heatproof.analyses.shortcuts.attributes.restoring import restored
from heatproof.analyses.shortcuts.stored import finished_summary
from heatproof.data.labels.tables import column_key
from heatproof.errors import UsageError, some
from heatproof.evidence.attributes.attribute import DECLARED, NAMED, Attribute
from heatproof.evidence.attributes.cases import cases_of, declared_attributes
from heatproof.evidence.attributes.results import (
    REASONS,
    AttributeShortcut,
    NotTried,
    attribute_rows,
)
from heatproof.evidence.bench import Bench

Proposed = Sequence[Attribute | NotTried]


def kept_attributes(run: str | Path) -> list[AttributeShortcut]:
    """Those that its model followed, or that its data could not test."""
    rows = attribute_rows(finished_summary(run))
    return [row for row in rows if row.verdict in ("followed", "untestable")]


def stated_attributes(
    run: str | Path, bench: Bench, declared: Proposed, words_model: str | None = None
) -> tuple[list[Attribute], list[str]]:
    """The run's attributes with this data's values; and why any other cannot be tested."""
    targets, stated, reasons = for_model(rows := kept_attributes(run), bench), [], []
    if rows and not targets:
        return [], [of_other_classes(rows)]
    for row in targets:
        try:
            attribute = with_values(row, run, bench, declared, words_model)
            stated.append(as_stated(row, attribute))
        except UsageError as error:
            reasons.append(f"{row.attribute!r}, from the run of --cues, cannot be tested: {error}")
    return stated, reasons


def for_model(rows: Sequence[AttributeShortcut], bench: Bench) -> list[AttributeShortcut]:
    """With the model's name for each target. A run of many findings also has rows for others."""
    if bench.model.task.quantity:
        return [row for row in rows if row.scale == bench.model.task.kind]
    return [replace(row, target=name) for row in rows if (name := _class_named(row.target, bench))]


def of_other_classes(rows: Sequence[AttributeShortcut]) -> str:
    names = some(dict.fromkeys(row.target for row in rows))
    return f"the run of --cues is of other classes: this model has no {names}."


def with_values(
    row: AttributeShortcut,
    run: str | Path,
    bench: Bench,
    declared: Proposed,
    words_model: str | None,
    ids: pd.Index | None = None,
) -> Attribute:
    """An inferred one is scored in the images of `ids`, or else in those that an audit scores."""
    if row.origin in DECLARED:
        return _declared(row, declared)
    if ids is None:
        ids = cases_of(bench).held_out.ids
        ids = ids[ids.isin(sample_to_embed(bench)["id"])] if row.origin in NAMED else ids
    return restored(run, row, bench, ids, words_model)


def as_stated(row: AttributeShortcut, attribute: Attribute) -> Attribute:
    return replace(attribute, stated=(row.target, _groups(row, attribute) if row.groups else None))


def require_any(run: str | Path, bench: Bench, words_model: str | None) -> None:
    """A test of nothing would pass any model."""
    declared = declared_attributes(bench, cases_of(bench))
    stated, reasons = stated_attributes(run, bench, declared, words_model)
    if not stated:
        raise UsageError(reasons[0])


def with_stated(proposed: Proposed, stated: Sequence[Attribute]) -> list[Attribute | NotTried]:
    """Each in the place of the one of its name, which might be divided another way."""
    taken = {(one.name, one.origin) for one in stated}
    others = (o for o in proposed if isinstance(o, NotTried) or (o.name, o.origin) not in taken)
    return [*stated, *others]


def _class_named(name: str, bench: Bench) -> str | None:
    try:
        place = bench.model.class_index(name)
    except UsageError:
        return None
    return None if place is None else bench.model.classes[place]


def _declared(row: AttributeShortcut, declared: Proposed) -> Attribute:
    for one in declared:
        name = one.name if isinstance(one, Attribute) else one.attribute
        if (column_key(name), one.origin) != (column_key(row.attribute), row.origin):
            continue
        if isinstance(one, NotTried):
            raise UsageError(f"here it {REASONS[one.reason]}. Name it with --columns.")
        return one
    if row.origin == "file":
        raise UsageError("these files do not differ in it.")
    raise UsageError("the data has no such column. Give a label file that has it.")


def _groups(row: AttributeShortcut, attribute: Attribute) -> tuple[str, ...]:
    """Ranges end elsewhere in other data, so there the same share is taken from the same end."""
    kinds = attribute.groups.cat
    here, keys = list(kinds.categories), set(map(str.casefold, row.groups))
    before = list({cell.group: cell.with_value for cell in row.cells}.values())
    if kinds.ordered and before and not set(row.groups) <= set(here):
        count = min(max(round(len(here) * sum(before) / len(before)), 1), len(here) - 1)
        return tuple(here[:count] if before[0] else here[-count:])
    chosen = tuple(group for group in here if group.casefold() in keys)
    if not 0 < len(chosen) < len(here):
        raise UsageError(
            f"{'every' if chosen else 'no'} image here has a value that went with the class there."
        )
    return chosen
