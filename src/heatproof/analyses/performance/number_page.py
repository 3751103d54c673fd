"""What the report says of a predicted number: the verdict, and two plots."""

from functools import partial

import numpy as np

from heatproof.analyses.performance.results import EvaluateResults
from heatproof.data.splits import is_for_testing
from heatproof.evidence.figures import spelt
from heatproof.report import charts
from heatproof.report.blocks import Beside, Block, Chart
from heatproof.report.source import Source
from heatproof.report.words import Entry, direction, known, number, sentences, significant

MAIN = ("mae", "mae_of_mean", "r2", "bias")
FURTHER = (("rmse", "rmse_of_mean", "slope", "correlation"), ("lower_limit", "upper_limit"))
INTRODUCTION = (
    "An error is the prediction less the label, in the label's units, and the bias is their mean. "
    "The figures of the mean are those of always answering the images' mean label, whose "
    "R\N{SUPERSCRIPT TWO} is 0. The slope is that of the label on the prediction: 1 is best."
)
PROCEDURE = (
    "The mean absolute and root mean square errors, R\N{SUPERSCRIPT TWO}, the bias with its 95% "
    "limits of agreement (Bland and Altman) and the slope of the label on the prediction were "
    "computed, beside the errors of always answering the mean label,"
)
# A slope or a bias is named if its whole interval lies beyond these. The bias is a share of the
# labels' standard deviation.
_SOUND_SLOPE, _SOUND_BIAS = (0.8, 1.25), 0.1
# Predictions that correlate with the labels by more are right but for their scale.
_FOLLOWS = 0.5


def context(figures: Entry) -> str:
    baseline, low, high = (
        figures[name]["estimate"] for name in ("mae_of_mean", "lower_limit", "upper_limit")
    )
    fit = known(figures["r2"]["estimate"]) and spelt(figures["r2"], "r2")
    return sentences(
        f"always answering the mean would get {significant(baseline)}.",
        fit and f"R\N{SUPERSCRIPT TWO} is {fit}.",
        known(low) and f"The limits of agreement are {significant(low)} and {significant(high)}.",
    )


def lack_of_skill(results: EvaluateResults) -> tuple[bool, list[str]]:
    """Whether the model is of no use, and the sentences on its standing.

    R squared decides: a constant may beat the mean in the absolute error, but never in that.
    """
    splits, texts, useless = results.evaluate.splits, [], False
    for place, split in enumerate(splits):
        figures = results.quoted(place)
        fit, where = figures["r2"], f" on {split.split}" if len(splits) > 1 else ""
        if place and not is_for_testing(split.split):
            continue
        if not known(fit["estimate"]):
            texts.append(f"The labels{where} are all the same, so they cannot show its skill.")
        elif not known(figures["slope"]["estimate"]):
            texts.append(f"It gives every image{where} the same number: no better than the mean.")
            useless = True
        elif direction(fit) <= 0 and not np.isclose(fit["estimate"], 1):
            worse = direction(fit) < 0
            standing = "clearly worse than" if worse else "not clearly better than"
            texts.append(f"It is {standing} always answering the mean{where}.")
            useless |= worse
    return useless, texts


def concerns(figures: Entry) -> list[str]:
    bias, slope, correlation = figures["bias"], figures["slope"], figures["correlation"]
    if direction(figures["r2"]) < 0 < direction(correlation, _FOLLOWS):
        return [
            f"Yet it follows the labels (correlation {number(correlation['estimate'])}), on "
            "another scale: are its numbers standardised, or in other units?"
        ]
    texts, room = [], _SOUND_BIAS * figures["rmse_of_mean"]["estimate"]
    if room and (direction(bias, room) > 0 or direction(bias, -room) < 0):
        side = "high" if bias["estimate"] > 0 else "low"
        texts.append(f"Its numbers are too {side}: the bias is {spelt(bias, 'bias')}.")
    too_wide, too_narrow = (
        direction(slope, _SOUND_SLOPE[0]) < 0,
        direction(slope, _SOUND_SLOPE[1]) > 0,
    )
    if direction(slope) > 0 and (too_wide or too_narrow):
        how = "stray too far from" if too_wide else "keep too near to"
        texts.append(f"Its numbers {how} their mean: the slope is {spelt(slope, 'slope')}.")
    return texts


def plots(source: Source, results: EvaluateResults) -> list[Block]:
    """Of the images of the quoted figures."""
    split, figures = results.evaluate.splits[0], results.quoted()
    rows = source.table("values", ["split", "leak", "label", "predicted"])
    rows = rows[rows["split"] == split.split]
    rows = rows[rows["leak"].isna()] if split.partly_leaked else rows
    truth, predicted = rows["label"].to_numpy(), rows["predicted"].to_numpy()
    means, ends = (truth + predicted) / 2, np.array([truth.min(), truth.max()])

    def level(metric: str) -> charts.Curve:
        return [means.min(), means.max()], np.full(2, figures[metric]["estimate"], float)

    scatter = partial(
        charts.scatter, (truth, predicted), "Label", "Prediction", {"no error": [(ends, ends)]}
    )
    agreement = partial(
        charts.scatter,
        (means, predicted - truth),
        "Mean of prediction and label",
        "Prediction less label",
        {
            "limits of agreement": [level("lower_limit"), level("upper_limit")],
            "bias": [level("bias")],
        },
    )
    which = sentences(
        split.partly_leaked and "unseen", split.split != "all" and split.split, "image"
    )
    caption = "About 95% of the errors lie between the limits, if their spread is even."
    return [
        Beside(
            [
                Chart("scatter", "Prediction and label", f"A dot for each {which}.", scatter),
                Chart("bland-altman", "Bland-Altman plot", caption, agreement),
            ]
        )
    ]
