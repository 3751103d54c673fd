"""Which heatmap method can be trusted: Focus and its two tests."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from heatproof.analyses.focus.answer_page import PROCEDURES, answer
from heatproof.analyses.focus.controls_page import faithfulness, localisation
from heatproof.analyses.focus.results import (
    TESTS,
    FocusResults,
    Judgement,
    Rating,
    ShownMosaic,
    Verdict,
    failing_classes,
)
from heatproof.analyses.focus.verdict import IGNORES_WEIGHTS, LEAST_LEAD
from heatproof.evidence.mosaics.dealing import LAYOUTS
from heatproof.evidence.mosaics.focus import CHANCE
from heatproof.files import typed
from heatproof.report import charts
from heatproof.report.blocks import (
    MOST_ROWS,
    Beside,
    Block,
    Chart,
    Finding,
    Fold,
    Gallery,
    Heading,
    Section,
    Text,
    Tile,
    table,
)
from heatproof.report.page import Page
from heatproof.report.source import Source
from heatproof.report.words import (
    clipped,
    counted,
    estimate,
    known,
    listed,
    number,
    percent,
    sentences,
    whole,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_VERDICTS = {
    "leads": "Leads",
    "above_chance": "Behind the leader",
    "unfaithful": "Not faithful",
    "off_mask": "Misses the finding",
    "chance": "No better than chance",
    "ignores_weights": "Ignores the weights",
    "unrated": "Could not be rated",
}
_LEADS_IN = {"focus": "Focus", "faithfulness": "Faithfulness", "localisation": "Pixel AUPRC"}
_CHARTED_CLASSES = 12


def section(source: Source) -> Section | None:
    found, blocks = typed(FocusResults, source.summary), []
    if found.focus and found.verdict:
        blocks += _tests(found, found.verdict) + _focus(source, found.focus, found.verdict)
    if found.faithfulness:
        blocks += faithfulness(*found.faithfulness)
    if found.localisation:
        blocks += localisation(*found.localisation)
    return Section("rating", "Heatmap methods", blocks) if blocks else None


def _focus(source: Source, ratings: list[Rating], verdict: Verdict) -> list[Block]:
    by_name = {rating.method: rating for rating in ratings}
    ranked = [by_name[judged.method] for judged in verdict.methods]
    blocks: list[Block] = [
        Text(
            "Each method was shown mosaics of four images, two of them of one class, and asked "
            "where that class is. Focus is the share of its heat that falls on those two: 1 is "
            f"perfect and {CHANCE} is chance."
        ),
    ]
    if verdict.weak_model:
        accuracy = percent(verdict.tile_accuracy)
        text = f"The model gets {accuracy} of the tiles right, so Focus says little of a method."
        blocks.append(Finding("serious", text))
    if verdict.shrunk:
        text = "This model takes one input size only, so the mosaics were shrunk to half size."
        effect = "." if verdict.focus_counts else ", so it decides nothing."
        advice = f"That can lower every method's Focus{effect}"
        blocks.append(Finding("warning", text, advice))
    return [
        *blocks,
        _ranking(ranked, verdict),
        Beside([_distributions(source, ranked), *_differences(verdict, ranked)]),
        *_pairs(verdict),
        *_randomization(ranked),
        *_layer_by_layer(ratings),
        *_layouts_and_classes(source, ranked),
        *_mosaics(source, verdict, ranked),
    ]


def _tests(found: FocusResults, verdict: Verdict) -> list[Block]:
    if verdict.trusted is None:
        return [Text(verdict.text)]
    words = {True: "Passed", False: "Failed", None: "Too little to tell"}

    def outcome(entry: Judgement, test: str) -> str:
        if failing := failing_classes(entry.lagging, test):
            return f"Failed for {listed(failing)}"
        if test in entry.tests:
            return words[entry.tests[test]]
        return "Does not count" if test == "focus" else "Not run"

    rows = (
        [
            entry.method,
            "Yes" if entry.method in verdict.trusted else "No",
            *(outcome(entry, test) for test in TESTS),
        ]
        for entry in verdict.methods
    )
    columns = [
        "Method",
        "Trusted",
        "Finds the class",
        "Depends on the weights",
        "Carries the prediction",
        "Lies on the masks",
    ]
    note = (
        "The first three tests ask whether a map shows what the model uses, and the last whether "
        "it shows the finding. Each is passed if its whole interval beats its control, and no "
        "class fails it. Among "
        f"trusted methods, a lead in Focus counts from {LEAST_LEAD}."
    )
    return [
        Text(verdict.text),
        table(columns, rows, note, words=6),
        *_lagging(found, verdict),
        Heading("Do the maps find the class?"),
    ]


def _lagging(found: FocusResults, verdict: Verdict) -> list[Block]:
    rows = []
    for entry in verdict.methods:
        for lag in entry.lagging:
            [own] = (one for one in found.lags(lag.test, entry.method) if one.class_ == lag.class_)
            undecided = "No fair test" if lag.excused else "Too little to tell"
            names = [lag.class_, entry.method, _LEADS_IN[lag.test]]
            leads = [estimate(vars(own), "lead", style="signed"), number(own.others)]
            rows.append([*names, "Failed" if lag.fails else undecided, *leads])
    columns = ["Class", "Method", "Measure", "Verdict", "Lead over the control", "In other classes"]
    note = (
        "These classes lag in a test that the method passes on average. A class has no fair test "
        "if it is an absence, if the model gives it to an image with everything removed, or if "
        "the model has not learnt it."
    )
    return [table(columns, rows[:MOST_ROWS], note, words=4, total=len(rows))] if rows else []


def _ranking(ranked: list[Rating], verdict: Verdict) -> Block:
    rows = (
        [
            entry.method,
            _VERDICTS[judged.status],
            estimate(vars(entry)),
            whole(entry.mosaics),
            whole(entry.undefined),
            number(entry.seconds_per_mosaic, 3),
        ]
        for entry, judged in zip(ranked, verdict.methods, strict=True)
    )
    bare = [entry for entry in ranked if entry.no_interval]
    note = sentences(
        "Focus is undefined on a mosaic with no positive relevance; those are left out.",
        any(entry.stopped_early for entry in ranked)
        and "A method got no more mosaics once it was clearly above or below chance.",
        bare and f"No interval for {listed(e.method for e in bare)}: {bare[0].no_interval}.",
        *(
            f"The median {e.error_name.removesuffix(' error')} error of {e.method} is "
            f"{e.error:.2g}."
            for e in ranked
            if e.error_name and known(e.error)
        ),
    )
    columns = ["Method", "Verdict", "Focus", "Mosaics", "Undefined", "Seconds each"]
    return table(columns, rows, note, words=2)


def _distributions(source: Source, ranked: list[Rating]) -> Chart:
    def draw() -> "Figure":
        scores = source.table("focus", ["method", "focus"]).groupby("method")["focus"]
        values = {e.method: scores.get_group(e.method).to_numpy(float) for e in ranked}
        return charts.distributions(values, list(map(vars, ranked)), "Focus", CHANCE)

    caption = "The shape is the spread over the mosaics, the dot their mean; dashes mark chance."
    return Chart("focus", "Focus of each method", caption, draw)


def _differences(verdict: Verdict, ranked: list[Rating]) -> list[Block]:
    best, rows = (verdict.leaders or [ranked[0].method])[0], {}
    for pair in verdict.differences:
        if pair.first == best:
            rows[pair.second] = vars(pair)
        elif pair.second == best:
            mirror = {"difference": pair.difference, "low": pair.high, "high": pair.low}
            rows[pair.first] = {key: value and -value for key, value in mirror.items()}
    if not rows:
        return []
    ordered = [(entry.method, rows[entry.method]) for entry in ranked if entry.method != best]
    draw = partial(charts.intervals, ordered, "difference", "Difference in Focus", 0)
    caption = "Paired on the same mosaics. A line that crosses 0 is no clear lead."
    return [Chart("focus-differences", f"Lead of {best} over each other method", caption, draw)]


def _pairs(verdict: Verdict) -> list[Block]:
    if len(verdict.differences) < 2:
        return []
    rows = (
        [p.first, p.second, estimate(vars(p), "difference", style="signed"), whole(p.mosaics)]
        for p in verdict.differences
    )
    columns = ["First", "Second", "Focus, first less second", "Mosaics"]
    return [Fold("Every pair of methods", [table(columns, rows, words=2)])]


def _randomization(ranked: list[Rating]) -> list[Block]:
    names, random = [e.method for e in ranked], [e.randomised for e in ranked]
    series = {
        "trained weights": [entry.mean for entry in ranked],
        "random weights": [entry.mean for entry in random],
    }
    likeness = [
        (name, {"mean": e.rank_correlation, "low": e.rank_low, "high": e.rank_high})
        for name, e in zip(names, random, strict=True)
    ]
    floor = min(0, *(entry.rank_correlation or 0 for entry in random)) - 0.05
    return [
        Heading("Do the maps depend on what the model learnt?"),
        Text(
            "With the weights drawn anew at random, Focus should fall to chance and the maps "
            "should change. A method whose maps keep a rank correlation of "
            f"{IGNORES_WEIGHTS} or more shows the image, not the model."
        ),
        Beside(
            [
                Chart(
                    "randomization",
                    "Focus with trained and with random weights",
                    "The dashed line is chance.",
                    partial(charts.dots, names, series, "Focus", CHANCE),
                ),
                Chart(
                    "randomization-likeness",
                    "How much of each map survives random weights",
                    "Near 0 is as it should be; beyond the dashed line, the weights are ignored.",
                    partial(
                        charts.intervals,
                        likeness,
                        "mean",
                        "Rank correlation with the trained model's map",
                        IGNORES_WEIGHTS,
                        (floor, 1),
                    ),
                ),
            ]
        ),
    ]


def _layer_by_layer(rated: list[Rating]) -> list[Block]:
    order, entries = [e.method for e in rated], [e for e in rated if e.layers]
    if not entries:
        return []
    steps = [layer.block for layer in entries[0].layers]
    fewest = min(entry.layers[0].mosaics for entry in entries)
    caption = f"Each step also draws that block anew. On {counted(fewest, 'mosaic')} or more."

    def chart(name: str, key: str, measure: str, floor: float | None) -> Chart:
        curves = {
            e.method: (range(len(steps)), [getattr(one, key) for one in e.layers]) for e in entries
        }
        x = "Random from the top down to"
        draw = partial(
            charts.lines, curves, x, measure, steps=steps, limits=(floor, 1.03), order=order
        )
        return Chart(name, measure, caption, draw)

    both: list[Block] = [
        chart("layers-focus", "mean", "Focus", 0),
        chart("layers-likeness", "rank_correlation", "Rank correlation", None),
    ]
    return [Fold("The same test, layer by layer", [Beside(both)])]


def _layouts_and_classes(source: Source, ranked: list[Rating]) -> list[Block]:
    names, best = [entry.method for entry in ranked], ranked[0].method
    layouts = {
        name: [entry.layouts[place].mean for entry in ranked] for place, name in enumerate(LAYOUTS)
    }
    classes = source.table("focus_classes")
    own = classes[classes["method"] == best].sort_values("mean", kind="stable")
    weakest = [(row["class"], row) for row in own.head(_CHARTED_CLASSES).to_dict("records")]
    cut = len(own) > len(weakest) and f"The lowest {len(weakest)} of {len(own):,} classes."
    means = classes.pivot(index="class", columns="method", values="mean")
    means = means.reindex(own["class"].head(MOST_ROWS), columns=names)
    rows = ([name, *map(number, values)] for name, values in means.iterrows())
    return [
        Heading("Do position and class matter?"),
        Beside(
            [
                Chart(
                    "focus-layouts",
                    "Focus by where the two target tiles lie",
                    "Marks far apart on one row mean that the method favours a position.",
                    partial(charts.dots, names, layouts, "Focus", CHANCE),
                ),
                Chart(
                    "focus-classes",
                    f"Focus of {best} by class",
                    sentences("A class with few images has no interval.", cut),
                    partial(charts.intervals, weakest, "mean", "Focus", CHANCE, (0, 1)),
                ),
            ]
        ),
        Fold("Focus of every method by class", [table(["Class", *names], rows, total=len(own))]),
    ]


def _mosaics(source: Source, verdict: Verdict, ranked: list[Rating]) -> list[Block]:
    if source.no_images or not verdict.shown:
        return []
    first: list[Block] = []
    further: list[Block] = []
    for end in ("best", "worst"):
        shown = [entry for entry in verdict.shown if entry.end == end]
        for place, entry in enumerate(shown):
            gallery = Gallery(
                f"mosaic-{end}-{place + 1}",
                f"The {'next ' if place else ''}{end} mosaic",
                sentences(
                    "The heat belongs on the two framed tiles.",
                    len({e.mosaics for e in ranked}) > 1
                    and "A method that was not rated on this mosaic is not shown.",
                    source.of_volumes
                    and "The middle slice is shown, under the heat of all slices.",
                ),
                partial(_mosaic_tiles, source, entry, [e.method for e in ranked]),
            )
            (further if place else first).append(gallery)
    among = f", of all {verdict.shown_among:,}" if verdict.shown_among else ""
    title = f"The mosaics with the best and the worst mean Focus{among}"
    more = [Fold("Further mosaics", further)] if further else []
    return [Heading(title), *first, *more]


def _mosaic_tiles(source: Source, shown: ShownMosaic, methods: list[str]) -> list[Tile]:
    arrays = source.pictures(f"focus/{shown.picture}")
    scores = source.table("focus", ["number", "method", "target", "layout", "focus"])
    scores = scores[scores["number"] == shown.number].set_index("method")
    image, mosaic = arrays["image"], scores.iloc[0]
    frames = _frames(image.shape[0], image.shape[1], LAYOUTS[mosaic["layout"]])
    return [
        Tile(f"Where is {clipped(mosaic['target'], 60)}?", image, frames=frames),
        *(
            Tile(
                f"{m}\nFocus {number(scores['focus'][m])}", image, arrays[f"map/{m}"], frames=frames
            )
            for m in methods
            if f"map/{m}" in arrays
        ),
    ]


def _frames(height: int, width: int, tiles: tuple[int, ...]) -> np.ndarray:
    mask = np.zeros((height, width), bool)
    rows, columns, line = height // 2, width // 2, max(1, width // 80)
    for tile in tiles:
        top, left = tile // 2 * rows, tile % 2 * columns
        quarter = mask[top : top + rows, left : left + columns]
        quarter[:], quarter[line:-line, line:-line] = True, False
    return mask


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
