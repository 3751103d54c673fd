"""The curves of performance as figures."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from heatproof.analyses.performance.results import Evaluation
from heatproof.report import charts
from heatproof.report.blocks import Beside, Block, Chart, Fold, Text
from heatproof.report.source import Source
from heatproof.report.style import label
from heatproof.report.words import listed, sentences

# As many lines as have colours of their own.
_LINES = 7
_MOST_SETS = 3
WITH_BANDS = ("roc", "precision_recall", "calibration")
_BANDS = "A band is the 95% interval at each point."
_SHARES = (0, 1.02)
_DIAGONAL = np.array([0, 1]), np.array([0, 1])


def curves(source: Source, about: Evaluation) -> list[Block]:
    sets = curve_charts(source.table("curves"), about) if source.has("curves") else {}
    folds: list[Block] = []
    for names, (roc, precision, calibration, histogram, gain) in sets.items():
        text = Text("The run's curves table has the points.", quiet=True)
        pairs = Beside([roc, precision]), Beside([calibration, histogram])
        folds.append(Fold(f"Curves and calibration: {listed(names, 3)}", [*pairs, gain, text]))
    return folds


def curve_charts(points: pd.DataFrame, about: Evaluation) -> dict[tuple[str, ...], list[Chart]]:
    """By the names of their lines. There is a line for each split where one class says it all;
    else for each class, in the first split."""
    positive, first = about.positive_class, about.splits[0]
    by, only = ("split", "class") if positive else ("class", "split")
    points = points[points[only] == (positive or first.split)]
    names = list(points[by].unique())
    sets = [names[at : at + _LINES] for at in range(0, len(names), _LINES)][:_MOST_SETS]
    leaks = positive and any(split.partly_leaked for split in about.splits)
    subject = f"{positive}, without leaks" if leaks else positive
    sample = "" if positive else f"Each class against the rest, on {first.quoted_sample}."
    return {
        tuple(own): _charts(
            points[points[by].isin(own)], by, f"-{number}" if number > 1 else "", subject, sample
        )
        for number, own in enumerate(sets, start=1)
    }


def _charts(
    points: pd.DataFrame, by: str, ending: str, subject: str | None, sample: str
) -> list[Chart]:
    def lines(curve: str, x: str = "x", y: str = "y") -> dict[str, charts.Curve]:
        groups = points[points["curve"] == curve].groupby(by, sort=False)
        return {str(name): (rows[x].to_numpy(), rows[y].to_numpy()) for name, rows in groups}

    def chart(curve: str, title: str, caption: str, axes: tuple[str, str], **look: Any) -> Chart:
        if "low" in points and curve in WITH_BANDS:
            look["bands"], caption = lines(curve, "low", "high"), f"{caption} {_BANDS}"
        draw = partial(charts.lines, look.pop("shown", lines(curve)), *axes, **look)
        named = f"{title}, for {subject}" if subject else title
        return Chart(curve.replace("_", "-") + ending, named, sentences(sample, caption), draw)

    # An exported figure has no title around it, so its axes name the class too.
    of = f" for {label(subject, 36)}" if subject else ""
    benefit, everyone = lines("net_benefit"), lines("treat_all")
    if len(benefit) == 1:
        control, measure = ("treat all", next(iter(everyone.values()))), "Net benefit"
        caption = "Treating none gives 0. The model helps where it lies above both."
    else:
        benefit = {n: (x, y - everyone[n][1].clip(0)) for n, (x, y) in benefit.items()}
        control, measure = ("treat all or none", (_DIAGONAL[0], np.zeros(2))), "Gain in net benefit"
        caption = "Over the better of treating all and treating none. Above 0, the model helps."
    top = max(0.01, *(y.max() for _, y in benefit.values())) * 1.1
    roc = chart(
        "roc",
        "ROC",
        "Nearer the top left is better.",
        ("1 \N{MINUS SIGN} specificity", f"Sensitivity{of}"),
        control=("chance", _DIAGONAL),
        limits=_SHARES,
    )
    precision = chart(
        "precision_recall",
        "Precision and recall",
        "Nearer the top right is better.",
        ("Recall (sensitivity)", f"Precision (PPV){of}"),
        limits=_SHARES,
    )
    calibration = chart(
        "calibration",
        "Calibration",
        "Each point is an equal share of the images.",
        (f"Mean probability{of}", "Share that has it"),
        control=("calibrated", _DIAGONAL),
        limits=_SHARES,
    )
    histogram = chart(
        "probabilities",
        "The probabilities",
        "A histogram, in steps of 0.05.",
        (f"Probability{of}", "Share of the images"),
    )
    gain = chart(
        "net_benefit",
        "Net benefit",
        caption,
        ("Risk at which one would act", measure + of),
        shown=benefit,
        control=control,
        limits=(-top / 4, top),
    )
    return [roc, precision, calibration, histogram, gain]
