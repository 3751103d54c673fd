"""The flow of images from listed to analysed, with each reason for leaving."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

from heatproof.data.splits import TRAIN
from heatproof.report import style
from heatproof.report.words import Entry, counted, whole

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NOTE = "An image is counted once, under the first reason that applies to it."

# Each stage, and why an image may leave before it.
_STAGES = {
    "Usable": {
        "unmatched": "Not found, or unusable",
        "ignored": "In an ignored split",
        "unreadable": "Could not be read",
    },
    "Analysed": {
        "training": "In the training split",
        "no_split": "In no split",
        "other_split": "In a split that was not asked for",
        "no_label": "Without a label",
        "not_sampled": "Not in the random sample",
        "no_prediction": "Without a prediction",
    },
    "Analysed without leaks": {"leaked": "A copy or the patient is in training"},
}
_LINE, _PAD, _GAP = 0.17, 0.12, 0.12


@dataclass(frozen=True)
class Flow:
    """`left` has every reason that was looked for, with its count. A run with no predictions
    ends at the usable images."""

    listed: int
    left: dict[str, int] = field(default_factory=dict)

    def stages(self) -> list[tuple[str, int, dict[str, int]]]:
        """Each with its images, and by reason those that left on the way to it."""
        found: list[tuple[str, int, dict[str, int]]] = [("Listed", self.listed, {})]
        for name, reasons in _STAGES.items():
            if self.left.keys() & reasons:
                left = {words: self.left[r] for r, words in reasons.items() if self.left.get(r)}
                found.append((name, found[-1][1] - sum(left.values()), left))
        return found


def flow_of(usable: pd.DataFrame, lost: dict[str, int], summary: Entry) -> Flow:
    """`usable` has each image's `split`, and whether it is `labelled`. `lost` counts the others."""
    listed, splits = len(usable) + sum(lost.values()), _analysed(summary)
    if not splits:
        return Flow(listed, lost)
    names = [one["split"] for one in splits]
    used = usable["split"].isin(names) | (names == ["all"])
    unused = usable["split"][~used]
    # Where nothing has a label, the images are analysed all the same.
    no_label = int((~usable["labelled"][used]).sum()) if usable["labelled"][used].any() else 0
    rest = int(used.sum()) - no_label - sum(one["images"] for one in splits)
    not_drawn = sum(max(0, one["sampled_from"] - one["images"]) for one in splits)
    left = {
        "training": int((unused == TRAIN).sum()),
        "no_split": int(unused.isna().sum()),
        "other_split": int((unused.dropna() != TRAIN).sum()),
        "no_label": no_label,
        "not_sampled": min(rest, not_drawn),
        "no_prediction": max(0, rest - not_drawn),
    }
    leaked = sum(one["leaked"] for one in splits)
    return Flow(listed, lost | left | ({"leaked": leaked} if leaked else {}))


def _analysed(summary: Entry) -> list[Entry]:
    """The splits that have figures, as `evaluate` describes them."""
    if evaluation := summary.get("evaluate"):
        return list(evaluation["splits"])
    if not (found := summary.get("classification")):
        return []
    data = summary["data"]
    leaked = sum(
        part["images"]
        for part in found.get("slices") or ()
        if (part["by"], part["value"]) == ("leakage", "leaked")
        and data["split"] in (None, part["split"])
    )
    split = {"split": data["split"] or "all", "images": found["images"], "leaked": leaked}
    return [split | {"sampled_from": found["images"] + data["in_split"] - data["images"]}]


def flow_cells(flow: Flow) -> pd.DataFrame:
    rows = []
    for name, images, left in flow.stages():
        rows += [("Left out", reason, str(count)) for reason, count in left.items()]
        rows.append((name, "", str(images)))
    return pd.DataFrame(rows, columns=["Step", "Reason", "Images"])


def flow_diagram(flow: Flow) -> "Figure":
    """Stages down the left, and between them, to the right, the images that leave."""
    boxes: list[tuple[bool, list[str]]] = []
    for name, images, left in flow.stages():
        if left:
            boxes.append((False, [f"{reason}: {whole(n)}" for reason, n in left.items()]))
        boxes.append((True, [name, counted(images, "image")]))
    heights = [_LINE * len(lines) + _PAD + _GAP for _, lines in boxes]
    width, total = 1.2 * style.WIDTH, sum(heights) + _GAP * len(flow.stages())
    figure = style.blank(width, total)
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(total, 0))
    axes.set_axis_off()

    def arrow(start: tuple[float, float], end: tuple[float, float]) -> None:
        look = {"arrowstyle": "->", "color": style.GREY, "shrinkA": 0, "shrinkB": 0}
        axes.annotate("", end, start, arrowprops=look)

    top, last = 0.0, None
    for (is_stage, lines), height in zip(boxes, heights, strict=True):
        top += _GAP if is_stage else 0
        start, span = (0.05, 1.9) if is_stage else (2.1, width - 2.15)
        middle, colour = top + (height - _GAP) / 2, style.BLUE if is_stage else style.GREY
        axes.bar(start, height - _GAP, span, top, align="edge", fill=False, edgecolor=colour)
        look: dict[str, Any] = {"size": style.FONT, "color": style.INK, "va": "center"}
        axes.text(start + 0.1, middle, "\n".join(lines), linespacing=1.3, **look)
        if not is_stage:
            arrow((1, middle), (start, middle))
        else:
            if last is not None:
                arrow((1, last), (1, top))
            last = top + height - _GAP
        top += height
    return figure
