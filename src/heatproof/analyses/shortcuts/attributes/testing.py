"""Proposers hand their attributes to one test, whose findings join the cues' in `shortcuts`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from heatproof.analyses.shortcuts import AUTO, ShortcutOptions
from heatproof.analyses.shortcuts.attributes.asked import Asked, with_asked
from heatproof.analyses.shortcuts.attributes.auto import try_vocabulary, with_names
from heatproof.analyses.shortcuts.attributes.inferred import enter_scores, with_inferred
from heatproof.analyses.shortcuts.attributes.phrases import Phrases
from heatproof.analyses.shortcuts.attributes.pictures import with_pictures
from heatproof.analyses.shortcuts.attributes.sentences import is_suspect
from heatproof.analyses.shortcuts.attributes.stored import stated_attributes, with_stated
from heatproof.analyses.shortcuts.cases import enter_cases
from heatproof.data.masks.sources import Masks
from heatproof.evidence.analysis import Findings
from heatproof.evidence.attributes.attribute import Cases
from heatproof.evidence.attributes.cases import cases_of, declared_attributes
from heatproof.evidence.attributes.testing import TestedAttribute, put_to_test
from heatproof.evidence.bench import Bench


def search_attributes(
    bench: Bench,
    asked: Asked,
    phrases: Phrases | None,
    masks: Masks | None,
    options: ShortcutOptions,
    searching: bool,
    findings: Findings,
) -> list[TestedAttribute]:
    """`bench` has the random sample, on which performance is measured too. Unless `searching`,
    only the attributes of --cues are tested."""
    cases = cases_of(bench)
    attributes = declared_attributes(bench, cases)

    if options.cues is not None:
        stated, reasons = stated_attributes(options.cues, bench, attributes, options.words_model)
        attributes = with_stated(attributes if searching else [], stated)
        enter_scores(stated, cases, findings)
        for reason in reasons:
            findings.omit("attribute_search", reason)
    expected, naming = options.expected, phrases if AUTO in options.words else None
    tested, search = put_to_test(attributes, cases, expected)
    if phrases:
        search = replace(search, words_model=phrases.model.name, image_kind=phrases.kind.name)
    own = asked.attributes(bench, phrases)
    tested, search = with_asked(own, cases, tested, search, expected, findings)
    guesses: list[TestedAttribute] = []
    if naming:
        guesses, search = try_vocabulary(naming, cases, search, expected, findings)
    if searching and bench.model.task.has_classes:
        tested, search = with_inferred(
            bench, cases, tested, guesses, search, masks, expected, findings
        )
    if naming:
        tested = with_names(naming, tested)
    findings.summary["attribute_search"] = search

    return with_pictures(bench, cases, tested, findings)


def enter_attributes(bench: Bench, tested: list[TestedAttribute], findings: Findings) -> None:
    """After the cues."""
    cues = findings.summary.get("shortcuts", [])
    rows = [replace(one.row, finding=at) for at, one in enumerate(tested, start=len(cues) + 1)]
    if rows:
        findings.summary["shortcuts"] = [*cues, *rows]
        cases = cases_of(bench)
        for one, row in zip(tested, rows, strict=True):
            if is_suspect(row) and row.scale != "number":
                enter_cases(findings, row.finding, _misled(one, cases))


def _misled(one: TestedAttribute, cases: Cases) -> pd.Index:
    """The model's errors where the attribute points away from the label, the surest first."""
    ids, is_target = cases.held_out.ids, cases.held_out.truth[:, one.target]
    has_value = one.has_value.astype(float).reindex(ids).to_numpy()
    misled = (np.abs(has_value - is_target) == 1) & ~cases.right(one.target)
    scores = cases.scores(one.target)
    return ids[misled][np.argsort(np.where(is_target == 1, scores, -scores)[misled], kind="stable")]
