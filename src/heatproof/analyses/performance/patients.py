"""From the scores of images to those of patients."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from heatproof.analyses.performance.scores import (
    Evaluated,
    Scores,
    both_chances,
    calls,
    log_odds_of_mean,
)
from heatproof.analyses.performance.values import Values
from heatproof.task import Task

# A column of `Scores.rows`: whether a sample left out some of this patient's images.
PART_OF_PATIENT = "part_of_patient"


def is_sampled_apart(scores: Evaluated) -> bool:
    """A patient's figure from a few of their images is not that patient's."""
    return PART_OF_PATIENT in scores.rows and bool(scores.rows[PART_OF_PATIENT].any())


def mixed_patients(scores: Evaluated) -> int:
    """How many patients have images of several classes."""
    if not scores.task.exclusive:
        return 0
    had = pd.DataFrame(scores.truth).groupby(scores.rows["group"].to_numpy()).max()
    return int((had.sum(axis=1) > 1).sum())


def by_patient(scores: Scores | Values) -> Scores | Values | None:
    """Each patient's mean probability, or mean number. For findings, and where any patient's images
    differ in class, their highest: a patient then has a class, or is called so, if any image is.
    Of grades they then have the highest."""
    named = scores.take(scores.rows["group"].notna())
    if not len(named) or is_sampled_apart(scores):
        return None
    patients = pd.factorize(named.rows["group"])[0]

    def over_images(values: np.ndarray, how: str) -> np.ndarray:
        return pd.DataFrame(values).groupby(patients).agg(how).to_numpy(copy=True)

    rows, task = named.rows.drop_duplicates("group").reset_index(drop=True), named.task
    if isinstance(named, Values):
        return Values(rows, task, *over_images(np.c_[named.truth, named.predicted], "mean").T)
    # Without every class's probability, a patient's most probable one is not known.
    if task.exclusive and np.abs(named.probability.sum(1) - 1).max() > 0.11:
        return None
    if task.kind == "grades" and (mixed_patients(named) or not named.has_probabilities):
        return _highest_grades(named, patients)
    truth = over_images(named.truth, "max")
    if task.exclusive and not mixed_patients(named):
        odds = log_odds_of_mean(*(over_images(p, "mean") for p in both_chances(named.log_odds)))
        mean = over_images(named.probability, "mean")
        return Scores(rows, task, truth, mean, calls(odds, named.cuts), odds, named.cuts)
    called, odds = over_images(named.called, "max"), over_images(named.log_odds, "max")
    # Nearly every patient has a healthy slice, so an absence is theirs only with nothing else.
    if (absent := _absences(task)).any() and not absent.all():
        truth[np.any(truth[:, ~absent], 1, keepdims=True) & absent] = 0
        called[np.any(called[:, ~absent], 1, keepdims=True) & absent] = False
        odds[:, absent] = np.minimum(odds[:, absent], -odds[:, ~absent].max(1, keepdims=True))
    return Scores(rows, task, truth, expit(odds), called, odds, named.cuts)


def _highest_grades(scores: Scores, patients: np.ndarray) -> Scores:
    """Each patient's highest label, with the scores of the image that is graded highest."""
    expected = scores.probability @ np.arange(len(scores.classes))
    keys = scores.truth.argmax(1), scores.called.argmax(1) + expected / len(scores.classes)
    labelled, graded = (pd.Series(key).groupby(patients).idxmax().to_numpy() for key in keys)
    return replace(scores.take(graded), truth=scores.truth[labelled], trainings={})


def _absences(task: Task) -> np.ndarray:
    places = range(len(task.classes))
    if task.exclusive and task.positive is not None:
        return np.array([place != task.positive for place in places])
    return np.array([task.seems_absent(place) for place in places])
