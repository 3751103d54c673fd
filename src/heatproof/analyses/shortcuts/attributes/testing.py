"""Proposers hand their attributes to one test, whose findings join the cues' in `shortcuts`."""

from dataclasses import replace

from heatproof.analyses.shortcuts import AUTO, ShortcutOptions
from heatproof.analyses.shortcuts.attributes.asked import Asked, with_asked
from heatproof.analyses.shortcuts.attributes.auto import try_vocabulary, with_names
from heatproof.analyses.shortcuts.attributes.inferred import enter_scores, with_inferred
from heatproof.analyses.shortcuts.attributes.phrases import Phrases
from heatproof.analyses.shortcuts.attributes.pictures import with_pictures
from heatproof.analyses.shortcuts.attributes.stored import stated_attributes, with_stated
from heatproof.data.masks.sources import Masks
from heatproof.evidence.analysis import Findings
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


def enter_attributes(tested: list[TestedAttribute], findings: Findings) -> None:
    """After the cues."""
    cues = findings.summary.get("shortcuts", [])
    rows = [replace(one.row, finding=at) for at, one in enumerate(tested, start=len(cues) + 1)]
    if rows:
        findings.summary["shortcuts"] = [*cues, *rows]
