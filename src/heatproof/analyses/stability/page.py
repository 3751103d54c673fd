"""How maps and predictions move, whether that finds the errors, and what consensus does."""

from typing import TYPE_CHECKING

from heatproof.analyses.stability import answer_page, study_page
from heatproof.analyses.stability.results import (
    REGION_NAMES,
    STABLE_CORRELATION,
    Configuration,
    StabilityResults,
)
from heatproof.evidence.doubt_page import score_ranking
from heatproof.files import typed
from heatproof.report import charts
from heatproof.report.blocks import (
    MOST_ROWS,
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
from heatproof.report.confusion import matrix, per_class, shown_classes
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
    significant,
    whole,
)
from heatproof.task import Task

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAP_KINDS = {"stable": "Map holds still", "unstable": "Map moves", "unmeasured": "Not measured"}
_PREDICTIONS = {
    "network": "The network",
    "consensus": "Consensus without labels",
    "label-informed": "Label-informed consensus",
}


def section(source: Source) -> Section | None:
    if not (found := StabilityResults.of(source.summary)):
        return None
    first = found.shown
    blocks: list[Block] = [
        Text(
            "Each image got a heatmap as it is (the baseline), and again after changes that should "
            "not matter (the passes). A map holds still if those correlate at "
            f"{STABLE_CORRELATION} or more. It can be wrong all the same."
        ),
        _sources(found),
    ]
    warnings = dict.fromkeys(entry.warning for entry in found.uncertainty if entry.warning)
    blocks += [Finding("warning", f"The rating speaks against it: {text}") for text in warnings]
    if first.empty:
        text = f"{counted(first.empty, 'image has', 'images have')} at least one empty map."
        blocks.append(Finding("warning", text))
    blocks.append(Heading(f"{first.method} {first.variation}"))
    if reason := Task.of_summary(source.summary).without_classes("The consensus"):
        blocks += [_correlations(source, first), Text(reason, quiet=True)]
        return Section("stability", "Stability", blocks)
    blocks += [
        Beside([_cross_table(first), _correlations(source, first)]),
        *_on_masks(first),
        _areas(first),
        *score_ranking(source, found.errors_found),
        *_consensus(source, found.uncertainty[0].rule),
    ]
    return Section("stability", "Stability", blocks)


def _cross_table(entry: Configuration) -> Block:
    rows = (
        [name, whole(entry.maps[kind]["kept"]), whole(entry.maps[kind]["flipped"])]
        for kind, name in _MAP_KINDS.items()
    )
    note = (
        "Either can move without the other. Only maps of one class are compared, so an image is "
        "not measured if every dropout pass changes its class, or if every map is empty."
    )
    return table(["Images", "Class holds", "Class flips"], rows, note)


def _correlations(source: Source, entry: Configuration) -> Chart:
    def draw() -> "Figure":
        rows = source.table("uncertainty", ["configuration", "map_correlation"])
        values = rows["map_correlation"][rows["configuration"] == entry.configuration]
        return charts.histogram(values.to_numpy(float), "Map correlation", STABLE_CORRELATION)

    caption = "Right of the dashed line, a map holds still."
    return Chart("stability", "How alike each image's maps are", caption, draw)


def _on_masks(entry: Configuration) -> list[Block]:
    masks = entry.on_masks
    if not masks or not masks.images:
        return []
    text = (
        f"On {counted(masks.images, 'image')} with a mask, {percent(masks.baseline, 1)} of "
        f"the baseline's heat lies inside it and {percent(masks.consensus, 1)} of the "
        f"consensus's, made without labels: a change of "
        f"{estimate(vars(masks), 'difference', style='points')} points."
    )
    return [Text(text)]


def _sources(found: StabilityResults) -> Block:
    rows = (
        [
            entry.method,
            capital(entry.variation),
            estimate(vars(entry), "map_correlation"),
            number(entry.control),
            f"{entry.holding:,} of {entry.images:,}",
            *([] if entry.flipped is None else [whole(entry.flipped)]),
            *([] if entry.value_spread is None else [significant(entry.value_spread)]),
        ]
        for entry in sorted(found.stability, key=lambda entry: entry.method != found.shown.method)
    )
    columns = ["Method", "Change", "Map correlation", "Control", "Map holds"]
    columns += [] if found.shown.flipped is None else ["Class flips"]
    columns += [] if found.shown.value_spread is None else ["Prediction's SD"]
    note = (
        "The control is the correlation between the maps of different images, which a method that "
        "always lights the centre also reaches. Dropout at a low rate moves hardly any map; "
        "another training is the hardest test."
    )
    if found.shown.value_spread is not None:
        note += " The SD is over an image's passes, in the label's units. It is no error bar."
    return table(columns, rows, note, words=2)


def _areas(entry: Configuration) -> Block:
    rows = ([name, percent(entry.area_shares[key], 1)] for key, name in REGION_NAMES.items())
    note = (
        "Each region's threshold is relative to its own image, so an area says where a map moves, "
        "not how much."
    )
    return Fold("Sizes of the regions", [table(["Region", "Mean share of the image"], rows, note)])


def _consensus(source: Source, rule: str) -> list[Block]:
    if not source.has("consensus_confusion"):
        return []
    cells, classes = source.table("consensus_confusion"), source.table("consensus_classes")
    by_source = {name: cells[cells["source"] == name] for name in _PREDICTIONS}
    hits = {
        name: int(rows["images"][rows["label"] == rows["predicted"]].sum())
        for name, rows in by_source.items()
    }
    total, shown = int(by_source["network"]["images"].sum()), shown_classes(by_source["network"])
    captions = {name: f"{count:,} of {total:,} right." for name, count in hits.items()}
    captions["label-informed"] = (
        f"{hits['label-informed']:,} of {total:,} match the label. The label steered this "
        "result, so it is not an accuracy."
    )
    matrices: list[Block] = [
        matrix(f"confusion-{name}", title, by_source[name], shown, captions[name])
        for name, title in _PREDICTIONS.items()
    ]
    tables: list[Block] = []
    for name, title in _PREDICTIONS.items():
        marked = f"{title} (not an accuracy)" if name == "label-informed" else title
        tables.append(per_class(classes[classes["source"] == name], MOST_ROWS, marked))
    return [
        Heading("After consensus"),
        Text(
            f"The consensus ({rule}) blends an image's passes into one prediction. Of "
            f"{counted(total, 'image')}, the network alone gets {hits['network']:,} right, and the "
            f"consensus without labels {hits['consensus']:,}. The label-informed consensus, as in "
            f"the thesis, matches the label on {hits['label-informed']:,}; it uses the answer to "
            "order the passes, so it is not an accuracy and says nothing of new images."
        ),
        Fold("The three confusion matrices", [Beside(matrices)]),
        Fold("Precision, recall and F1 of each", [Beside(tables)]),
    ]


def _procedure(summary: Entry) -> str:
    entries = typed(StabilityResults, summary).stability
    methods = cited_methods(entry.method for entry in entries)
    variations = listed(dict.fromkeys(entry.variation for entry in entries), 20)
    blended = " Those maps were also blended into a consensus (Quattrocchio, 2023-24)."
    return (
        f"The stability of heatmaps by {methods} was measured on up to "
        f"{counted(max(e.images for e in entries), 'image')}, as the mean correlation between "
        f"an image's maps {variations}.{blended if Task.of_summary(summary).has_classes else ''}"
    )


PAGE = (
    Page(
        answers=[answer_page.stability, answer_page.cases],
        sections=[section],
        procedures={"uncertainty": _procedure},
        shareable={
            "uncertainty": "method source dropout rule configuration warning errors_found.score",
            "stability": "method source dropout",
            "tables.stability": "configuration source",
        },
    )
    + study_page.PAGE
)
