"""The chart of each test, and the detail of random weights, faithfulness and localisation."""

from collections import defaultdict
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from heatproof.analyses.focus.faults import TEST_WORDS, Fault, faults, gravest
from heatproof.analyses.focus.quantities import lead, named, scores
from heatproof.analyses.focus.results import Faithfulness, FocusResults, Localisation, Rating
from heatproof.analyses.focus.verdict import IGNORES_WEIGHTS, collapses
from heatproof.evidence.mosaics.focus import CHANCE
from heatproof.report import charts
from heatproof.report.blocks import Beside, Block, Chart, table
from heatproof.report.references import method_name
from heatproof.report.words import (
    MISSING,
    capital,
    counted,
    listed,
    number,
    percent,
    sentences,
    whole,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MEASURES = {
    "auprc": "Overlap (pixel AUPRC)",
    "inside": "Share inside",
    "pointing": "Pointing game",
}
_MOST_LAGS = 12


def chart(found: FocusResults, test: str, title: str, caption: str) -> Chart:
    """Each method against the test's control, with the classes whose lag was judged."""
    every, worst = scores(found, test), gravest(found)
    failed = [fault.subject for fault in faults(found).values() if fault.test == test]
    judged = found.verdict.methods if found.verdict else ()
    lags = [(one.method, lag.class_) for one in judged for lag in one.lagging if lag.test == test]
    rows, controls, samples = {}, {}, defaultdict(list)
    for (method, of), score in every.items():
        if of is None:
            samples[score.sample].append(method_name(method))
        elif (method, of) not in (*failed, *lags[:_MOST_LAGS]):
            continue
        elif test == "localisation" and score.baseline:
            controls[named(("Average mask", of))] = score.baseline
        rows[named((method, of))] = score
    sample = "; ".join(f"{listed(names)} on {count}" for count, names in samples.items())
    draw = partial(
        charts.forest,
        rows | controls,
        marked=list(map(named, failed)),
        reference=next(iter(every.values())).baseline,
        limits=(0, 1) if test in ("focus", "localisation") else None,
    )
    caption = sentences(caption, failed and "Orange marks a failure.", f"Rated: {sample}.")
    brief = partial(_brief, worst) if worst and worst.test == test else None
    return Chart(TEST_WORDS[test][0], title, caption, draw, brief)


def _brief(fault: Fault) -> "Figure":
    name, control = method_name(fault.subject[0]), fault.quantity.baseline
    assert control
    rows = {name: fault.quantity, capital(control.measure): control}
    return charts.forest(rows, marked=[name], brief=True)


def weights(found: FocusResults) -> list[Block]:
    ranked = found.ranked
    series = {
        "trained weights": [entry.mean for entry in ranked],
        "random weights": [entry.randomised.mean for entry in ranked],
    }
    caption = (
        "With the model's weights drawn anew at random, the maps should change. A method whose "
        f"maps keep a likeness (rank correlation) of {IGNORES_WEIGHTS} shows the image, not the "
        "model."
    )
    both = Chart(
        "randomization",
        "Focus with trained and with random weights",
        "It should fall to chance, the dashed line.",
        partial(
            charts.dots, [method_name(entry.method) for entry in ranked], series, "Focus", CHANCE
        ),
    )
    alike = chart(found, "weights", "How much of each map survives random weights", caption)
    return [Beside([alike, both]), *_layer_by_layer([entry for entry in ranked if entry.layers])]


def _layer_by_layer(entries: list[Rating]) -> list[Block]:
    if not entries:
        return []
    steps = [layer.block for layer in entries[0].layers]
    fewest = min(entry.layers[0].mosaics for entry in entries)
    caption = f"Each step also draws that block anew. On {counted(fewest, 'mosaic')} or more."

    def by_layer(name: str, key: str, measure: str, floor: float | None) -> Chart:
        curves = {
            method_name(e.method): (range(len(steps)), [getattr(one, key) for one in e.layers])
            for e in entries
        }
        x = "Random from the top down to"
        draw = partial(charts.lines, curves, x, measure, steps=steps, limits=(floor, 1.03))
        return Chart(name, f"{measure}, layer by layer", caption, draw)

    alike = by_layer("layers-likeness", "rank_correlation", "Rank correlation", None)
    return [Beside([alike, by_layer("layers-focus", "mean", "Focus", 0)])]


def faithfulness(found: FocusResults, control: Faithfulness, *methods: Faithfulness) -> list[Block]:
    def curve(kind: str, x: str, caption: str) -> Chart:
        shares = np.linspace(0, 1, len(control.deletion_curve))
        curves = {
            method_name(e.method): (shares, getattr(e, f"{kind}_curve"))
            for e in (control, *methods)
        }
        random = control.method, curves.pop(control.method)
        draw = partial(
            charts.lines, curves, x, "Probability of the predicted class", control=random
        )
        own = "Each is of its method's own images, so compare methods by their leads."
        uneven = len({entry.images for entry in (control, *methods)}) > 1
        return Chart(kind, kind.capitalize(), sentences(caption, uneven and own), draw)

    caption = sentences(
        "Removing the hottest pixels first should destroy the prediction quickly, and restoring "
        "them first should bring it back quickly. The lead is in the area under the insertion "
        "curve less that under the deletion curve.",
        "Removed pixels were filled in from their neighbours (ROAD)."
        if control.removal == "road"
        else "Removed pixels were blurred.",
        collapses(control.deletion_curve)
        and "But this model loses its prediction once any part of the image is removed, so the "
        "test says little about the methods.",
    )
    deletion = curve("deletion", "Share of the pixels removed", "A lower curve is better.")
    insertion = curve("insertion", "Share of the pixels restored", "A higher curve is better.")
    leads = chart(found, "faithfulness", "Lead over a random map", caption)
    return [leads, Beside([deletion, insertion])]


def localisation(found: FocusResults, control: Localisation, *methods: Localisation) -> list[Block]:
    caption = (
        "Overlap (pixel AUPRC) is 1 if every pixel of the finding's mask is hotter than every "
        "other. A method must beat a guess that never looks at the image: the average mask. "
        f"The masks cover {percent(control.mask_share)} of an image on average."
    )
    means = (
        [
            method_name(e.method),
            whole(e.images),
            *(number(getattr(e, name).mean) for name in _MEASURES),
        ]
        for e in [*methods, control]
    )
    leads = (
        [named((e.method, of)), *(lead(getattr(part, name)) for name in _MEASURES)]
        for e in methods
        for of, part in [(None, e), *((lag.class_, lag) for lag in e.lagging)]
    )
    note = "Overlap decides. The pointing game is won where the hottest pixel lies on the mask."
    return [
        chart(found, "localisation", "Overlap with the finding", caption),
        table(["Method", "Images", *_MEASURES.values()], means, note),
        table(["Lead over the average mask", *_MEASURES.values()], leads, file="summary.json"),
        *_by_size(control, *methods),
    ]


def _by_size(control: Localisation, *methods: Localisation) -> list[Block]:
    if not (sizes := control.sizes):
        return []
    leads = {(e.method, part.size): lead(part) for e in methods for part in e.sizes}
    rows = (
        [method_name(e.method), *(leads.get((e.method, s.size), MISSING) for s in sizes)]
        for e in methods
    )
    columns = [f"{s.size.capitalize()} ({percent(s.mask_share, 1)})" for s in sizes]
    note = (
        "Thirds of the masks, with their mean share of the image. A map that is coarser than a "
        "finding can miss it though the model does not."
    )
    return [table(["Lead in overlap, by the finding's size", *columns], rows, note)]
