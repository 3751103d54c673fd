"""What the report says of a predicted number: the verdict, and two plots."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from heatproof.analyses.performance.results import EvaluateResults
from heatproof.data.splits import is_for_testing
from heatproof.evidence.figures import quantity, split_word
from heatproof.report import charts
from heatproof.report.blocks import Beside, Block, Chart
from heatproof.report.page import Action, Harm
from heatproof.report.source import Source
from heatproof.report.style import label
from heatproof.report.words import Entry, direction, known, sentences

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
_USELESS = "Do not deploy this model."


def context(figures: Entry) -> str:
    fit, low, high = (
        quantity(figures[name], name) for name in ("r2", "lower_limit", "upper_limit")
    )
    return sentences(
        known(fit.estimate.mean) and f"R\N{SUPERSCRIPT TWO} is {fit:interval}.",
        known(low.estimate.mean) and f"The limits of agreement are {low} and {high}.",
    )


def lack_of_skill(results: EvaluateResults) -> Iterator[Action]:
    """R squared decides: a constant may beat the mean in the absolute error, but never in that."""
    splits = results.evaluate.splits
    for place, split in enumerate(splits):
        if place and not is_for_testing(split.split):
            continue
        figures = results.quoted(place)
        fit, where = figures["r2"], f" on {split_word(split.split)} images" if splits[1:] else ""
        action = partial(Action, Harm.SET_UP, picture="splits" if place else "scatter")
        if not known(fit["estimate"]):
            sentence = f"The labels{where} are all the same."
            yield action("warning", sentence, "Test it on cases that differ.")
        elif not known(figures["slope"]["estimate"]):
            yield action("serious", f"The model gives the same number every time{where}.", _USELESS)
        elif direction(fit) <= 0 and not np.isclose(fit["estimate"], 1):
            worse = direction(fit) < 0
            standing = "worse than" if worse else "not clearly better than"
            yield action(
                "serious" if worse else "warning",
                f"The model is {standing} always answering the mean{where}.",
                _USELESS if worse else "Train further, or test on more images.",
                quantity(fit, "r2", sample=split.quoted_sample),
                size=0.5,
            )


def concerns(results: EvaluateResults) -> Iterator[Action]:
    figures, sample = results.quoted(), results.evaluate.splits[0].quoted_sample
    bias, slope, correlation = (
        quantity(figures[name], name, sample=sample) for name in ("bias", "slope", "correlation")
    )
    if direction(figures["r2"]) < 0 < direction(figures["correlation"], _FOLLOWS):
        sentence = "The model's numbers follow the labels, but on another scale."
        todo = "Check the units, and undo any standardising."
        yield Action(Harm.SET_UP, "serious", sentence, todo, correlation, "scatter", size=1)
        return
    action, todo = partial(Action, Harm.OTHER, "warning"), "Recalibrate it on validation images."
    room = _SOUND_BIAS * figures["rmse_of_mean"]["estimate"]
    if room and (bias.estimate.low > room or bias.estimate.high < -room):
        side = "high" if bias.estimate.mean > 0 else "low"
        size = bias.spell(abs(bias.estimate.mean))
        sentence = f"The model's numbers are too {side}, by {size} on average."
        yield action(sentence, todo, bias, "bland-altman", size=0.1)
    too_wide = slope.estimate.high < _SOUND_SLOPE[0]
    if slope.estimate.low > 0 and (too_wide or slope.estimate.low > _SOUND_SLOPE[1]):
        how = "stray too far from" if too_wide else "keep too near to"
        yield action(f"The model's numbers {how} their mean.", todo, slope, "scatter")


def plots(source: Source, results: EvaluateResults) -> list[Block]:
    """Of the images of the quoted figures."""
    split, figures = results.evaluate.splits[0], results.quoted()
    rows = source.table("values", ["split", "leak", "label", "predicted"])
    rows = rows[rows["split"] == split.split]
    rows = rows[rows["leak"].isna()] if split.partly_leaked else rows
    name = label(results.evaluate.classes[0])
    truth, predicted = rows["label"].to_numpy(), rows["predicted"].to_numpy()
    means, ends = (truth + predicted) / 2, np.array([truth.min(), truth.max()])

    def level(metric: str) -> charts.Curve:
        return [means.min(), means.max()], np.full(2, figures[metric]["estimate"], float)

    scatter = partial(
        charts.scatter,
        (truth, predicted),
        f"Labelled {name}",
        f"Predicted {name}",
        {"no error": [(ends, ends)]},
    )
    agreement = partial(
        charts.scatter,
        (means, predicted - truth),
        f"Mean of predicted and labelled {name}",
        "Prediction less label",
        {
            "limits of agreement": [level("lower_limit"), level("upper_limit")],
            "bias": [level("bias")],
        },
    )
    caption = "About 95% of the errors lie between the limits, if their spread is even."
    return [
        Beside(
            [
                Chart(
                    "scatter",
                    "Prediction and label",
                    f"A dot for each of {split.quoted_sample}.",
                    scatter,
                ),
                Chart("bland-altman", "Bland-Altman plot", caption, agreement),
            ]
        )
    ]
