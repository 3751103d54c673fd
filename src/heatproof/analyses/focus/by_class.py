"""Whether a test that a method passes on average holds for each class."""

from collections.abc import Callable, Collection, Sequence

import pandas as pd

from heatproof.analyses.focus.results import Lag
from heatproof.evidence.mosaics.focus import CHANCE, mosaic_mean
from heatproof.stats import Estimate, mean_interval, t_quantile
from heatproof.task import Task

# Fewer can all be unlucky alike, and then their interval is narrow.
FEWEST_UNITS = 4


def _mean_of_others(values: pd.Series) -> pd.Series:
    return (values.sum() - values) / max(1, len(values) - 1)


def lagging(
    rows: pd.DataFrame, estimate: Callable[[pd.DataFrame], tuple[Estimate, int]]
) -> list[Lag]:
    """The classes that do not clearly beat the control, with under a quarter of the others' lead.

    `rows` have a `class` and their `lead` over the control. `estimate` gives the mean of some,
    and how many independent units it rests on.

    Such a class `fails` if it has clearly under half their lead, allowing for the number of
    classes. Otherwise there is too little to tell.
    """
    by_class = rows.groupby("class")
    means, found = by_class["lead"].mean(), []
    others = _mean_of_others(means)
    for name in means.index[(others > 0) & (means < others / 4)]:
        lead, units = estimate(by_class.get_group(name))
        if lead.low > 0:
            continue
        strict = lead.widened(t_quantile(units, 0.05 / len(means)) / t_quantile(units))
        fails = bool(strict.high < others[name] / 2 and units >= FEWEST_UNITS)
        found.append(Lag(name, lead.mean, lead.low, lead.high, others[name], fails))
    return found


def lagging_on_images(rows: pd.DataFrame, leads: pd.Series) -> list[Lag]:
    return lagging(
        rows.assign(lead=leads).dropna(subset="lead"),
        lambda own: (mean_interval(own["lead"], own["unit"]), own["unit"].nunique()),
    )


def lagging_on_mosaics(rows: pd.DataFrame) -> list[Lag]:
    """An empty map counts as chance here, or a class that gets no other would go unseen."""
    leads = {"class": rows["target"], "lead": rows["focus"].astype(float).fillna(CHANCE) - CHANCE}
    return lagging(rows.assign(**leads), lambda own: (mosaic_mean(own, "lead"), len(own)))


def all_keep_up(lags: Sequence[Lag], excused: Collection[str]) -> bool:
    return all(lag.class_ in excused for lag in lags)


def absent_by_name(task: Task) -> set[str]:
    """Of several such names, as `benign` and `normal`, one may be a finding."""
    named = {name for index, name in enumerate(task.classes) if task.seems_absent(index)}
    return named if len(named) == 1 else set()


def absent_by_removal(curves: pd.DataFrame) -> set[str]:
    """The classes that the model keeps, unlike the others, when the whole image is removed."""
    falls = curves.groupby("class")["fall"].mean()
    return set(falls.index[(falls < _mean_of_others(falls) / 4) & (falls == falls.min())])


def unlearnt(predictions: pd.DataFrame, classes: Sequence[str]) -> set[str]:
    """The classes that the model finds no more often than chance would."""
    labelled = predictions[predictions["truth"] >= 0]
    recall = (labelled["predicted"] == labelled["truth"]).groupby(labelled["truth"]).mean()
    return {classes[truth] for truth in recall.index[recall <= 1 / len(classes)]}
