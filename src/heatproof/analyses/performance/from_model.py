"""`evaluate` with a model: of one training or several, for its classes or for several findings."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from heatproof.analyses.performance import EvaluateOptions, gathering
from heatproof.analyses.performance.attribute_cases import Declared
from heatproof.analyses.performance.evaluation import evaluate
from heatproof.analyses.performance.external import compare_splits
from heatproof.analyses.performance.misses import calls_of, mistakes, pictured
from heatproof.analyses.performance.operating_point import places_to_choose
from heatproof.analyses.performance.results import ENSEMBLE, Evaluation
from heatproof.analyses.performance.scores import Scores, both_chances, log_odds_of_mean
from heatproof.analyses.performance.values import Values
from heatproof.data.copies.related import disagree
from heatproof.data.items import COLUMN
from heatproof.data.labels.multilabel import FindingLabels, column_of
from heatproof.errors import UsageError, some
from heatproof.evidence.analysis import Findings, Plan
from heatproof.evidence.attributes.cases import declared_attributes, listed_images
from heatproof.evidence.bench import Bench
from heatproof.evidence.scans import add_scans


def obstacle(
    options: EvaluateOptions, bench: Bench, trainings: list[Bench], findings: FindingLabels | None
) -> str | None:
    if _chosen_rows(options, bench, trainings, findings).empty:
        return "the images have no labels. Give class folders or a label file."
    if options.operating_point is not None and not findings:
        places_to_choose(bench.model.task)  # It asks now, not once every image is predicted.
    return None


def plan(
    options: EvaluateOptions, bench: Bench, trainings: list[Bench], findings: FindingLabels | None
) -> Plan:
    rows = _chosen_rows(options, bench, trainings, findings)
    text = f"performance on {len(rows):,} images of {', '.join(rows['split'].unique())}"
    predicted = 0 if findings else rows["id"].isin(bench.chosen).sum()
    pairs = (f"fold {e['fold']} by training {e['training']}" for e in _pairing(bench, trainings))
    return Plan("; ".join([text, *pairs]), len(rows) * (1 + len(trainings)) - predicted)


def run(
    options: EvaluateOptions, bench: Bench, trainings: list[Bench], findings: FindingLabels | None
) -> Findings:
    rows = _chosen_rows(options, bench, trainings, findings)
    scores = _model_scores(bench, trainings, findings, rows)
    left_out, declared = rows_left_out(bench, findings), _declared(bench, findings)
    found = evaluate(scores, options, left_out, declared, folds=_pairing(bench, trainings))
    shifts, pictures = compare_splits(bench, scores, declared, with_decisions=findings is None)
    found.summary["evaluate"] = replace(found.summary["evaluate"], shifts=shifts)
    found.pictures |= pictures
    if "probabilities" in found.tables:
        unpictured = (name for name in _surest_misses(found) if name not in bench.chosen)
        add_scans(found, "evaluate", bench.corpus, unpictured)
    return found


def _surest_misses(found: Findings) -> Iterator[str]:
    about: Evaluation = found.summary["evaluate"]
    calls = calls_of(found.tables["probabilities"], about.classes, about.exclusive)
    missed = [(one.split_number, one.class_) for one in about.concerns if one.kind == "missed"]
    for place, label in [(0, None), *missed]:
        yield from pictured(mistakes(calls[calls["split"] == about.splits[place].split], label))[
            "id"
        ]


def _declared(bench: Bench, findings: FindingLabels | None) -> Declared:
    listed, model = listed_images(bench), bench.model
    listed = listed[_labelled(listed, findings)]
    if findings:
        truth = findings.truth(listed["id"])
    elif not model.task.has_classes:
        truth = listed["label"].map(model.true_values).to_numpy(float)[:, None]
    elif model.details.output is not None:
        truth = listed[["truth"]].to_numpy()
    else:
        truth = gathering.class_truth(listed, model.task, np.array([*model.truths.values()]))
    return Declared(listed, truth, partial(declared_attributes, bench))


def _folds(bench: Bench, trainings: list[Bench]) -> tuple[dict[str, str], list[str]]:
    """Each image's fold by its id, and the folds in the order of their trainings."""
    by_image = column_of(bench.corpus.data, "fold") if trainings else {}
    ordered = sorted(set(by_image.values()), key=_naturally)
    if by_image and len(ordered) != 1 + len(trainings):
        raise UsageError(
            f"the column 'fold' has {len(ordered)} folds ({some(ordered)}), and --weights was "
            f"given {1 + len(trainings)} times. Give one for each fold, in that order."
        )
    if by_image:
        _require_order(ordered, [one.model.details.name for one in (bench, *trainings)])
    return by_image, ordered


def _require_order(folds: list[str], weights: list[str]) -> None:
    """A shell lists fold10.pt before fold2.pt, and each would then predict its own training set."""
    wanted, numbered = _numbers(" ".join(folds)), list(map(_numbers, weights))
    # Counted from the end, so that a number in the model's own name changes nothing.
    orders = [list(own) for own in zip(*(reversed(one) for one in numbered), strict=False)]
    if wanted not in orders and any(sorted(order) == wanted for order in orders):
        raise UsageError(
            f"--weights go with the folds {some(folds)} in that order, and their names are "
            f"numbered in another: {some(weights)}. Give them in the folds' order."
        )


def _numbers(text: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", text)]


def _naturally(text: str) -> list[tuple[int, str]]:
    return [(int(p), "") if p.isdecimal() else (-1, p) for p in re.findall(r"\d+|\D+", text)]


def _training_names(benches: list[Bench]) -> list[str]:
    return [f"{place}: {one.model.details.name}" for place, one in enumerate(benches, start=1)]


def _pairing(bench: Bench, trainings: list[Bench]) -> list[dict[str, str]]:
    pairs = zip(_folds(bench, trainings)[1], _training_names([bench, *trainings]), strict=False)
    return [{"fold": fold, "training": name} for fold, name in pairs]


def _chosen_rows(
    options: EvaluateOptions, bench: Bench, trainings: list[Bench], findings: FindingLabels | None
) -> pd.DataFrame:
    scope, index = bench.scope, bench.corpus.index
    rows = bench.everything.join(index[[name for name in index if name.startswith(COLUMN)]])
    rows = rows[_labelled(rows, findings)]
    if by_image := _folds(bench, trainings)[0]:
        fold = rows["id"].map(by_image)
        # A patient or a copy in a second fold has trained the model that predicts this one.
        shared = disagree(rows["unit"], fold) & rows["leak"].isna()
        rows = rows.assign(fold=fold, leak=rows["leak"].mask(shared, "group"))
    drawn, with_validation = bench.sampled(rows)["id"], options.operating_point is not None
    rows = gathering.held_out(rows, scope.split, bench.corpus.selection.split, with_validation)
    return gathering.sampled(rows, rows["id"].isin(drawn))


def _labelled(rows: pd.DataFrame, findings: FindingLabels | None) -> pd.Series:
    return pd.Series(findings.labelled(rows["id"]) if findings else rows["truth"] >= 0, rows.index)


def rows_left_out(bench: Bench, findings: FindingLabels | None) -> dict[str, int]:
    every, chosen = bench.everything, bench.corpus.selection.split
    splits = gathering.held_out(every, bench.scope.split, chosen, False)["split"].unique()
    in_use = None if chosen is None else list(splits)
    return gathering.left_out(bench.corpus.data, every, _labelled(every, findings), in_use)


def _model_scores(
    bench: Bench, trainings: list[Bench], findings: FindingLabels | None, rows: pd.DataFrame
) -> Scores | Values:
    benches = [bench, *trainings]
    each = [_outputs(one, rows, joint=findings is not None) for one in benches]
    usable = np.all([~np.isnan(values).any(1) for values in each], axis=0)
    rows, each = rows[usable], [values[usable] for values in each]
    model, threshold = bench.model, bench.model.task.threshold

    def scored(outputs: np.ndarray) -> Any:
        if not model.task.has_classes:
            return Values.of(rows, model.task, rows["true_value"], outputs[:, 0])
        if findings:
            truth, own = findings.truth(rows["id"]), outputs[:, findings.places]
            return gathering.of_findings(rows, findings.names, threshold, truth, own)
        if model.details.output is not None:
            truth, own = rows[["truth"]].to_numpy(np.float32), outputs[:, 1:]
            return gathering.of_findings(rows, model.classes[1:], threshold, truth, own)
        return gathering.of_classes(rows, model.task, outputs, np.array([*model.truths.values()]))

    own = each[0].copy()
    for values, fold in zip(each, _folds(bench, trainings)[1], strict=False):
        held = (rows["fold"] == fold).to_numpy()
        own[held] = values[held]
    named = dict(zip(_training_names(benches), each, strict=True)) if trainings else {}
    if trainings and not model.task.has_classes:
        named[ENSEMBLE] = np.mean(each, 0)
    elif trainings:
        named[ENSEMBLE] = log_odds_of_mean(*np.mean([both_chances(values) for values in each], 0))
    others = {name: scored(values) for name, values in named.items()}
    return replace(scored(own), trainings=others)


def _outputs(bench: Bench, rows: pd.DataFrame, joint: bool) -> np.ndarray:
    """A number, or the model's own log odds whatever its threshold; NaN where it fails."""
    if not bench.model.task.has_classes:
        return bench.stacked(rows, "value")
    if joint:
        return bench.stacked(rows, "scores")
    return bench.network.decision.own_log_odds(bench.stacked(rows, "log_odds")).astype(np.float32)
