"""How maps and predictions move, and whether that finds the errors."""

from functools import partial
from typing import TYPE_CHECKING

from heatproof.analyses.stability import answer_page, cases_page, study_page
from heatproof.analyses.stability.answer_page import best_score
from heatproof.analyses.stability.consensus_page import consensus
from heatproof.analyses.stability.scores import STABLE_CORRELATION
from heatproof.analyses.stability.wording import (
    REGION_NAMES,
    SCORES,
    by_source,
    shown_entry,
    variation,
)
from heatproof.report import charts
from heatproof.report.blocks import (
    Beside,
    Block,
    Chart,
    Finding,
    Fold,
    Heading,
    Section,
    Text,
    table,
)
from heatproof.report.page import Page
from heatproof.report.references import cited_methods
from heatproof.report.source import Source
from heatproof.report.words import (
    Entry,
    capital,
    counted,
    estimate,
    listed,
    number,
    percent,
    sentences,
    whole,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAP_KINDS = {"stable": "Map holds still", "unstable": "Map moves", "unmeasured": "Not measured"}


def section(source: Source) -> Section | None:
    if not (entries := source.summary.get("uncertainty")):
        return None
    first = shown_entry(source.summary)
    blocks: list[Block] = [
        Text(
            "Each image got a heatmap as it is (the baseline), and again after changes that should "
            "not matter (the passes). A map holds still if those correlate at "
            f"{STABLE_CORRELATION} or more. It can be wrong all the same."
        ),
        *_sources(source.summary),
    ]
    warnings = dict.fromkeys(entry["warning"] for entry in entries if entry["warning"])
    blocks += [Finding("warning", f"The rating speaks against it: {text}") for text in warnings]
    if first["empty"]:
        text = f"{counted(first['empty'], 'image has', 'images have')} at least one empty map."
        blocks.append(Finding("warning", text))
    blocks += [
        Heading(f"{first['method']} {variation(first)}"),
        Beside([_cross_table(first), _correlations(source, first)]),
        *_on_masks(first),
        _areas(first),
    ]
    if found := entries[0]["errors_found"]:
        blocks += [Heading("Which score finds the errors?"), *errors(source, found)]
    return Section("stability", "Stability", [*blocks, *consensus(source)])


def _cross_table(entry: Entry) -> Block:
    rows = (
        [name, whole(entry["maps"][kind]["kept"]), whole(entry["maps"][kind]["flipped"])]
        for kind, name in _MAP_KINDS.items()
    )
    note = (
        "Either can move without the other. Only maps of one class are compared, so an image is "
        "not measured if every dropout pass changes its class, or if every map is empty."
    )
    return table(["Images", "Class holds", "Class flips"], rows, note)


def _correlations(source: Source, entry: Entry) -> Chart:
    def draw() -> "Figure":
        rows = source.table("uncertainty", ["configuration", "map_correlation"])
        values = rows["map_correlation"][rows["configuration"] == entry["configuration"]]
        return charts.histogram(values.to_numpy(float), "Map correlation", STABLE_CORRELATION)

    caption = "Right of the dashed line, a map holds still."
    return Chart("stability", "How alike each image's maps are", caption, draw)


def _on_masks(entry: Entry) -> list[Block]:
    masks = entry["on_masks"]
    if not masks or not masks["images"]:
        return []
    text = (
        f"On {counted(masks['images'], 'image')} with a mask, {percent(masks['baseline'], 1)} of "
        f"the baseline's heat lies inside it and {percent(masks['consensus'], 1)} of the "
        f"consensus's, made without labels: a change of "
        f"{estimate(masks, 'difference', style='points')} points."
    )
    return [Text(text)]


def _sources(summary: Entry) -> list[Block]:
    shown = shown_entry(summary)["method"]
    rows = (
        [
            entry["method"],
            capital(variation(entry)),
            estimate(entry, "map_correlation"),
            number(entry["control"]),
            f"{entry['holding']:,} of {entry['images']:,}",
            whole(entry["flipped"]),
        ]
        for entry in sorted(by_source(summary), key=lambda entry: entry["method"] != shown)
    )
    columns = ["Method", "Change", "Map correlation", "Control", "Map holds", "Class flips"]
    note = (
        "The control is the correlation between the maps of different images, which a method that "
        "always lights the centre also reaches. Dropout at a low rate moves hardly any map; "
        "another training is the hardest test."
    )
    return [table(columns, rows, note, words=2)]


def _areas(entry: Entry) -> Block:
    rows = ([name, percent(entry["area_shares"][key], 1)] for key, name in REGION_NAMES.items())
    note = (
        "Each region's threshold is relative to its own image, so an area says where a map moves, "
        "not how much."
    )
    return Fold("Sizes of the regions", [table(["Region", "Mean share of the image"], rows, note)])


def errors(source: Source, found: list[Entry]) -> list[Block]:
    """How well each score tells wrong predictions from right ones."""

    def risks() -> "Figure":
        points = source.table("risk_coverage").groupby("score", sort=False)
        curves = {SCORES[str(s)]: (p["coverage"].to_numpy(), p["risk"]) for s, p in points}
        return charts.lines(curves, "Share of the images accepted", "Error rate among them")

    ranked = [(SCORES[entry["score"]], entry) for entry in found]
    sample = (
        found[0].get("images") and f"Of the {counted(found[0]['images'], 'image')} with passes."
    )
    floor = min(0.4, *(entry["low"] or entry["auroc"] for entry in found))
    return [
        Text(best_score(found)),
        Beside(
            [
                Chart(
                    "errors",
                    "Telling wrong predictions from right ones",
                    "1 is perfect, and the dashed line is chance.",
                    partial(charts.intervals, ranked, "auroc", "AUROC", 0.5, (floor, 1)),
                ),
                Chart(
                    "risk-coverage",
                    "Accepting the least doubtful images first",
                    sentences("A lower curve is better.", sample),
                    risks,
                ),
            ]
        ),
    ]


def _procedure(summary: Entry) -> str:
    entries = by_source(summary)
    methods = cited_methods(entry["method"] for entry in entries)
    return (
        f"The stability of heatmaps by {methods} was measured on up to "
        f"{counted(max(e['images'] for e in entries), 'image')}, as the mean correlation between "
        f"an image's maps {listed(dict.fromkeys(map(variation, entries)), 20)}. Those maps were "
        "also blended into a consensus (Quattrocchio, 2023-24)."
    )


PAGE = (
    Page(
        answers=[answer_page.stability, answer_page.cases],
        sections=[section, cases_page.section],
        procedures={"uncertainty": _procedure},
        shareable={
            "uncertainty": "method source dropout rule configuration warning errors_found.score",
            "stability": "method source dropout",
        },
    )
    + study_page.PAGE
)
