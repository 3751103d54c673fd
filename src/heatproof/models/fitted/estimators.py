"""A scikit-learn model, or a pipeline that ends in one, as a `FittedHead`."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.utils.validation import check_is_fitted

from heatproof.errors import UsageError
from heatproof.models.fitted.linear import FittedHead, measured, not_linear


def from_estimator(estimator: Any) -> FittedHead:
    *steps, last = _steps(estimator)
    unit = bool(steps) and isinstance(steps[0], Normalizer) and steps[0].norm == "l2"
    steps = steps[1:] if unit else steps
    try:
        check_is_fitted(last)
    except (NotFittedError, TypeError) as error:
        raise UsageError(
            f"the head, a {_name(last)}, is not fitted; call its fit first."
        ) from error
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # One that was fitted on a table misses its columns' names.
        head = _final(last)
        for step in reversed(steps):
            width: int = getattr(step, "n_features_in_", None) or head.weights.shape[1]
            weights, bias = measured(step.transform, width, f"its {_name(step)}")
            head = replace(
                head, weights=head.weights @ weights, bias=head.weights @ bias + head.bias
            )
    scaler = steps[0] if steps and isinstance(steps[0], StandardScaler) else None
    moments = (scaler.mean_, scaler.scale_) if scaler and scaler.with_std else None
    return replace(head, unit=unit, moments=moments)


def _name(step: Any) -> str:
    return type(step).__name__


def _steps(estimator: Any) -> list[Any]:
    """Without searches and pipelines around them, and without samplers, which act only in `fit`."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    if isinstance(estimator, Pipeline):
        return [one for _, step in estimator.steps for one in _steps(step)]
    skipped = estimator in (None, "passthrough") or hasattr(estimator, "fit_resample")
    return [] if skipped else [estimator]


def _final(model: Any) -> FittedHead:
    parts = np.ravel(getattr(model, "estimators_", [model]))
    function = model.predict if is_regressor(model) else getattr(model, "decision_function", None)
    if function is None or not all(hasattr(part, "coef_") for part in parts):
        raise not_linear(f"its {_name(model)}")
    weights, bias = measured(function, model.n_features_in_, f"its {_name(model)}")
    if is_regressor(model):
        return FittedHead(weights, bias, task="regression")
    if getattr(model, "multilabel_", False):
        return FittedHead(weights, bias, task="multi_label_classification")
    if len(weights) == 1:
        # Two logits, since a single one would make the second class the positive one.
        weights, bias = np.outer([-0.5, 0.5], weights), np.array([-0.5, 0.5]) * bias
    head = FittedHead(weights, bias, class_names(model.classes_))
    if not hasattr(model, "predict_proba"):
        note = f"A {_name(model)} gives no probabilities. Those here are a softmax of its scores."
        return replace(head, notes=(note,))
    _require_softmax(model, head)
    return head


def class_names(classes: Any) -> tuple[str, ...] | None:
    """None for the numbers from 0, which say no more than the order does."""
    values = np.asarray(classes).tolist()
    if values == list(range(len(values))):
        return None
    return tuple(f"{one:g}" if isinstance(one, float) else str(one) for one in values)


def _require_softmax(model: Any, head: FittedHead) -> None:
    """On features near its boundaries, where the ways of making probabilities differ."""
    wanted = np.random.default_rng(0).normal(size=(8, len(head.bias)))
    rows = np.linalg.lstsq(head.weights, (wanted - head.bias).T, rcond=1e-4)[0].T
    logits, theirs = rows @ head.weights.T + head.bias, model.predict_proba(rows)
    if np.allclose(softmax(logits, 1), theirs, rtol=0, atol=1e-5):
        return
    each = expit(logits)
    against_rest = np.allclose(each / each.sum(1, keepdims=True), theirs, rtol=0, atol=1e-5)
    how = "sets each class against the rest" if against_rest else "makes them in its own way"
    raise UsageError(
        f"the head's probabilities are no softmax of its scores: its {_name(model)} {how}. "
        "Fit a LogisticRegression with its default solver, or have `heatproof train --frozen` "
        "fit the head."
    )
