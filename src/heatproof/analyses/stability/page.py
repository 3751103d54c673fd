"""How maps and predictions move under dropout, and whether that finds the errors."""

from functools import partial
from typing import TYPE_CHECKING

from heatproof.analyses.stability import answer_page, cases_page, study_page
from heatproof.analyses.stability.answer_page import best_score
from heatproof.analyses.stability.consensus_page import consensus
from heatproof.analyses.stability.scores import STABLE_CORRELATION
from heatproof.analyses.stability.wording import REGION_NAMES, SCORES, dropout_rate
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
from heatproof.report.source import Source
from heatproof.report.words import (
    Entry,
    counted,
    estimate,
    listed,
    number,
    percent,
    whole,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAP_KINDS = {"stable": "Map holds still", "unstable": "Map moves", "unmeasured": "Not measured"}


def section(source: Source) -> Section | None:
    if not (entries := source.summary.get("uncertainty")):
        return None
    first = entries[0]
    blocks: list[Block] = [
        Text(
            f"Each of {counted(first['images'], 'image')} went through the network once as it is "
            f"(the baseline) and {counted(first['passes'], 'time')} with "
            f"{dropout_rate(first['dropout'])} (the passes), with a {first['method']} map each "
            "time. This tests sensitivity to small changes in the network. It is not a posterior, "
            "and a map that holds still can be wrong all the same."
        )
    ]
    warnings = dict.fromkeys(entry["warning"] for entry in entries if entry["warning"])
    blocks += [Finding("warning", f"The rating speaks against it: {text}") for text in warnings]
    if first["empty"]:
        text = f"{counted(first['empty'], 'image has', 'images have')} at least one empty map."
        blocks.append(Finding("warning", text))
    blocks += [Beside([_cross_table(first), _correlations(source, first)]), *_on_masks(first)]
    blocks += [*_samplings(entries), _areas(first)]
    if first["errors_found"]:
        blocks += [Heading("Which score finds the errors?"), *errors(source, first["errors_found"])]
    return Section("stability", "Stability", [*blocks, *consensus(source)])


def _cross_table(entry: Entry) -> Block:
    rows = (
        [name, whole(entry["maps"][kind]["kept"]), whole(entry["maps"][kind]["flipped"])]
        for kind, name in _MAP_KINDS.items()
    )
    note = (
        "Either can move without the other. A map holds still at a correlation of "
        f"{STABLE_CORRELATION} or more among the passes that keep the baseline's class. It is "
        "not measured where no pass does, or where every map is empty."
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


def _samplings(entries: list[Entry]) -> list[Block]:
    """No figure here depends on the rule."""
    distinct = {(entry["method"], entry["dropout"]): entry for entry in entries}
    rows = (
        [
            entry["method"],
            entry["dropout"],
            whole(entry["images"]),
            whole(entry["flipped"]),
            number(entry["map_correlation"], 3),
            number(entry["spread"], 3),
        ]
        for entry in distinct.values()
    )
    columns = ["Method", "Dropout", "Images", "Class flips", "Map correlation", "Spread"]
    note = "Spread is how far a pixel moves between passes, on a map scaled from 0 to 1."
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
                    "A lower curve is better.",
                    risks,
                ),
            ]
        ),
    ]


def _procedure(summary: Entry) -> str:
    entries = summary["uncertainty"]
    methods, rates, rules = (
        listed(dict.fromkeys(entry[key] for entry in entries), 20)
        for key in ("method", "dropout", "rule")
    )
    return (
        f"The stability of {methods} was measured on up to "
        f"{counted(max(e['images'] for e in entries), 'image')} with "
        f"{counted(entries[0]['passes'], 'pass', 'passes')} of Monte Carlo dropout (rate: "
        f"{rates}), combined by consensus ({rules}; Quattrocchio, 2023-24)."
    )


PAGE = (
    Page(
        answers=[answer_page.stability, answer_page.cases],
        sections=[section, cases_page.section],
        procedures={"uncertainty": _procedure},
        shareable={"uncertainty": "method dropout rule configuration warning errors_found.score"},
    )
    + study_page.PAGE
)
