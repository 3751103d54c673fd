"""Which heatmaps can be trusted: the methods side by side, their Focus, and each one's tests."""

from dataclasses import replace
from functools import partial

from heatproof.analyses.focus import controls_page, mosaics_page
from heatproof.analyses.focus.answer_page import PROCEDURES, answer
from heatproof.analyses.focus.faults import blames_the_model, faults, gravest, usable
from heatproof.analyses.focus.results import (
    TESTS,
    FocusResults,
    Judgement,
    Verdict,
    failing_classes,
)
from heatproof.evidence.typical_maps import Mapped, legend, typical_maps, verdict_maps
from heatproof.files import typed
from heatproof.report.blocks import Block, Fold, Gallery, Section, Tile, table
from heatproof.report.page import Page
from heatproof.report.questions import HEATMAPS
from heatproof.report.references import method_name
from heatproof.report.source import Source
from heatproof.report.words import clipped, listed, sentences

_SCANS, _TILES_IN_A_ROW = 3, 6
_TEST_NAMES = (
    "Finds the class",
    "Depends on training",
    "Carries the prediction",
    "Lies on the finding",
)


def section(source: Source) -> Section | None:
    found = typed(FocusResults, source.summary)
    blocks, worst = _side_by_side(source, found), gravest(found)
    if verdict := found.verdict:
        blocks += [_focus(found, verdict), *_tests(found, verdict)]
        blocks += mosaics_page.folds(source, found.ranked, verdict)
        blocks += [Fold("Do the maps depend on the training?", controls_page.weights(found))]
    if found.faithfulness:
        title = "Do the hottest pixels carry the prediction?"
        blocks += [Fold(title, controls_page.faithfulness(found, *found.faithfulness))]
    if found.localisation:
        chart, *tables = controls_page.localisation(found, *found.localisation)
        title = "Do the maps lie on the finding?"
        blocks += [Fold(title, [chart, *tables])] if verdict else [chart, Fold(title, tables)]
    # The method to use; with none, the one that is blamed, on the class that it fails for.
    best = next(iter(usable(found)), None)
    method, first = worst.subject if worst and not best else (best, None)
    distrusted = [name for name, one in faults(found).items() if not blames_the_model(found, one)]
    blocks += verdict_maps(source, method, first, distrusted)
    return Section(HEATMAPS, blocks, first=bool(verdict or found.localisation)) if blocks else None


def _standing(found: FocusResults) -> dict[str, str]:
    """Each rated method's verdict in a few words, the best first."""
    words = dict.fromkeys(usable(found), "Trusted" if found.verdict else "Lies on the finding")
    if found.verdict and found.verdict.advised:
        words[found.verdict.advised] = "Trusted, and advised"
    for method, fault in faults(found).items():
        _, of = fault.subject
        words[method] = f"Not trusted for {clipped(of, 60)}" if of else f"Not trusted: {fault.what}"
    rated = [one.method for one in found.ranked]
    rated += [one.method for one in (found.localisation or [])[1:]]
    return words | {method: "Too little to tell" for method in rated if method not in words}


def _side_by_side(source: Source, found: FocusResults) -> list[Block]:
    standing = _standing(found)
    scans = [one for one in typical_maps(source) if standing.keys() & one.tiles] if standing else []
    if not scans:
        return []
    # One of each class, before a second of any.
    firsts = {scan.target: scan for scan in reversed(scans)}
    scans = sorted(scans, key=lambda scan: firsts[scan.target] is not scan)[:_SCANS]

    def tiles(row: list[Mapped]) -> list[Tile]:
        return [tile for scan in row for tile in _tiles(source, scan, standing)]

    step = max(1, _TILES_IN_A_ROW // (1 + len(standing)))
    chosen = source.has("examples") and "These scans are typical ones, not the best."
    caption = sentences(legend(source, scans[0].masked), chosen)
    return [
        Gallery(
            f"methods-{start // step + 1}",
            "The same methods on another scan" if start else "What each method shows",
            "" if start else caption,
            partial(tiles, scans[start : start + step]),
        )
        for start in range(0, len(scans), step)
    ]


def _tiles(source: Source, scan: Mapped, standing: dict[str, str]) -> list[Tile]:
    maps = [
        replace(tile, caption=f"{method_name(method)} for {clipped(scan.target, 60)}\n{words}")
        for method, words in standing.items()
        if (tile := scan.tiles.get(method))
    ]
    if maps[0].heatmap is None:  # An overlay cannot be taken apart.
        return maps
    rows = source.predictions(["id", "label"]).dropna()
    labels = (f"Labelled {clipped(label, 60)}" for label in rows["label"][rows["id"] == scan.id])
    return [
        replace(maps[0], caption="\n".join([clipped(scan.id, 120), *labels]), heatmap=None),
        *maps,
    ]


def _focus(found: FocusResults, verdict: Verdict) -> Block:
    caption = sentences(
        "Each method is shown a mosaic of four images, two of them of one class, and asked where "
        "that class is. Focus is the share of its heat on those two.",
        verdict.shrunk
        and "This model takes one input size only, so the mosaics were shrunk to half size. That "
        "can lower every method's Focus.",
        not verdict.focus_counts and "So it decides nothing here.",
    )
    return controls_page.chart(found, "focus", "Does the heat fall on the right class?", caption)


def _tests(found: FocusResults, verdict: Verdict) -> list[Block]:
    if verdict.trusted is None:
        return []
    words = {True: "Yes", False: "No", None: "Too little to tell"}
    taken = {
        t: name
        for t, name in zip(TESTS, _TEST_NAMES, strict=True)
        if any(t in one.tests for one in verdict.methods)
    }

    def outcome(judged: Judgement, test: str) -> str:
        if failing := failing_classes(judged.lagging, test):
            return f"Not for {listed(failing)}"
        return words[judged.tests[test]] if test in judged.tests else "Not tested"

    rows = (
        [
            method_name(one.method),
            words[one.method in verdict.trusted],
            *(outcome(one, test) for test in taken),
        ]
        for one in verdict.methods
    )
    note = "Yes means that the whole interval beats the test's control, and that no class fails it."
    tests = table(["Method", "Trusted", *taken.values()], rows, note, words=6)
    return [tests, *_lagging(verdict)]


def _lagging(verdict: Verdict) -> list[Block]:
    names = dict(zip(TESTS, _TEST_NAMES, strict=True))
    rows = [
        [
            lag.class_,
            method_name(judged.method),
            names[lag.test],
            "Failed" if lag.fails else "No fair test" if lag.excused else "Too little to tell",
        ]
        for judged in verdict.methods
        for lag in judged.lagging
    ]
    note = (
        "These classes lag in a test that the method passes on average; that test's chart has "
        "their figures. A class has no fair test if it is an absence, if the model gives it to an "
        "image with everything removed, or if the model has not learnt it."
    )
    lags = table(["Class", "Method", "Test", "Verdict"], rows, note, words=4, file="summary.json")
    return [Fold("Classes that lag behind", [lags])] if rows else []


PAGE = Page(
    answers=[answer],
    sections=[section],
    procedures=PROCEDURES,
    shareable={
        "focus": "method no_interval error_name layouts.layout layers.block lagging.class",
        "verdict": "trusted advised winner leaders looks_elsewhere_for text",
        "verdict.differences": "first second",
        "verdict.methods": "method status text lagging.test lagging.class",
        "verdict.shown": "end picture",
        "faithfulness": "method removal lagging.class",
        "localisation": "method sizes.size lagging.class",
    },
)
