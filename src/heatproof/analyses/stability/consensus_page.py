"""What blending an image's repeated maps and predictions into a consensus does."""

from heatproof.analyses.stability.results import REGION_NAMES, Configuration, StabilityResults
from heatproof.report.blocks import MOST_ROWS, Beside, Block, Fold, Text, table
from heatproof.report.confusion import matrix, per_class, shown_classes
from heatproof.report.references import method_name
from heatproof.report.source import Source
from heatproof.report.words import counted, estimate, percent

_PREDICTIONS = {
    "network": "The network",
    "consensus": "Consensus without labels",
    "label-informed": "Label-informed consensus",
}


def fold(source: Source, found: StabilityResults) -> Fold:
    entry = found.shown
    opening = Text(
        "An image's repeated heatmaps and predictions (its passes) can be blended into one, the "
        f"consensus. These are {method_name(entry.method)}'s, {entry.variation}, on "
        f"{counted(entry.images, 'sampled image')}."
    )
    blocks = [
        opening,
        *_on_masks(entry),
        _areas(entry),
        *_predictions(source, found.uncertainty[0]),
    ]
    return Fold("Blending the repeats into a consensus", blocks)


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


def _areas(entry: Configuration) -> Block:
    rows = ([name, percent(entry.area_shares[key], 1)] for key, name in REGION_NAMES.items())
    note = (
        "Each region's threshold is relative to its own image, so an area says where a map moves, "
        "not how much."
    )
    return Fold("Sizes of the regions", [table(["Region", "Mean share of the image"], rows, note)])


def _predictions(source: Source, entry: Configuration) -> list[Block]:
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
        Text(
            f"The passes of {method_name(entry.method)} were blended by the rule {entry.rule}. Of "
            f"{counted(total, 'image')}, the network alone gets {hits['network']:,} right, and the "
            f"consensus without labels {hits['consensus']:,}. The label-informed consensus, as in "
            f"the thesis, matches the label on {hits['label-informed']:,}; it uses the answer to "
            "order the passes, so it is not an accuracy and says nothing of new images."
        ),
        Fold("The three confusion matrices", [Beside(matrices)]),
        Fold("Precision, recall and F1 of each", [Beside(tables)]),
    ]
