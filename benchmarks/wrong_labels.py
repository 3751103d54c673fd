"""Finds changed labels, beside cleanlab on the same embeddings.

HEATPROOF_DATA=... python benchmarks/wrong_labels.py [--only frozen tuned unchanged scale]

It needs the `benchmarks` extra. heatproof's constants were chosen on other seeds than these.
"""

import argparse
import contextlib
import io
import time
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab import Datalab
from measuring import measure
from running import CACHE
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from wrong_labels_data import changed, frozen_embeddings, listed, tuned_embeddings

from heatproof.evidence.wrong_labels import doubt_labels

ONE_JOB = {"find_label_issues_kwargs": {"n_jobs": 1}}
STAGES = {"last": slice(448, None), "third": slice(192, 448), "second": slice(64, 192)}


def ours(x, given):
    """Each image is its own unit, since cleanlab knows of none."""
    return doubt_labels(x, given, np.arange(len(given)))


def cleanlab_issues(x, given):
    """Datalab from the features, from a logistic regression as it comes, and from a tuned one."""
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    probes = {
        "logistic": LogisticRegression(max_iter=1000),
        "penalised": make_pipeline(StandardScaler(), LogisticRegression(C=0.003, max_iter=1000)),
    }
    inputs = {"features": {"features": x}} | {
        name: {"pred_probs": cross_val_predict(probe, x, given, cv=folds, method="predict_proba")}
        for name, probe in probes.items()
    }
    for name, source in inputs.items():
        lab = Datalab({"label": given}, label_name="label")
        with contextlib.redirect_stdout(io.StringIO()):
            lab.find_issues(**source, issue_types={"label": {"clean_learning_kwargs": ONE_JOB}})
        yield name, lab.get_issues("label")


def side_by_side(x, labels, given):
    wrong, found = given != labels, ours(x, given)
    row = {"heatproof": average_precision_score(wrong, found.score)}
    for name, issues in cleanlab_issues(x, given):
        row[f"cleanlab {name}"] = average_precision_score(wrong, -issues["label_score"])
    counts = {"changed": wrong, "doubted": found.doubted, "both": wrong & found.doubted}
    return row | {name: rows.sum() for name, rows in counts.items()}


def most_similar(x, labels):
    means = pd.DataFrame(scale(x.astype(float))).groupby(labels).mean().to_numpy()
    distances = np.linalg.norm(means[:, None] - means, axis=2)
    np.fill_diagonal(distances, np.inf)
    return distances.argmin(1)


def frozen(options):
    """Average precision, as the mean over the seeds. Of two classes, the other is the similar."""
    for data in ["cats-dogs", "brain-mri", "skin"]:
        x, labels = frozen_embeddings(data, options.cache), listed(data)["label"].to_numpy()
        kinds = {"random": None} | ({"similar": most_similar(x, labels)} if max(labels) > 1 else {})
        for kind, towards in kinds.items():
            trials = (changed(labels, seed, towards) for seed in range(1, options.seeds + 1))
            rows = pd.DataFrame(side_by_side(x, labels, given) for given in trials)
            yield {"data": data, "changes": kind, **rows.mean()}


def tuned(options):
    """One network, on whose stages the choice of an earlier layer rests."""
    labels, given, x = tuned_embeddings("brain-mri", 0, options.cache)
    for stage, columns in STAGES.items():
        yield {"stage": stage, **side_by_side(x[:, columns], labels, given)}
    greater = np.maximum(*(ours(x[:, STAGES[stage]], given).score for stage in ["second", "last"]))
    yield {"stage": "second, last", "heatproof": average_precision_score(given != labels, greater)}


def unchanged(options):
    """How many labels are doubted in the data as it is."""
    for data in ["imagenette", "cats-dogs", "brain-mri", "skin", "breast-ultrasound"]:
        x, labels = frozen_embeddings(data, options.cache), listed(data)["label"].to_numpy()
        row = {"data": data, "images": len(x), "heatproof": ours(x, labels).doubted.sum()}
        issues = cleanlab_issues(x, labels)
        yield row | {f"cleanlab {name}": found["is_label_issue"].sum() for name, found in issues}


def at_scale(options):
    """Drawn embeddings of 512 features, in ten classes."""
    random = np.random.default_rng(0)
    for count in [25_000, 50_000, 100_000]:
        labels = random.integers(10, size=count)
        x = random.standard_normal((count, 512), np.float32)
        x += random.standard_normal((10, 512), np.float32)[labels] / 5
        given, start = changed(labels, 0), time.process_time()
        timing = measure(lambda x=x, given=given: ours(x, given))
        yield {
            "images": count,
            "CPU seconds": time.process_time() - start,
            "added MB": timing.megabytes,
            "average precision": average_precision_score(given != labels, timing.result.score),
        }


PARTS = {"frozen": frozen, "tuned": tuned, "unchanged": unchanged, "scale": at_scale}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=PARTS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cache", type=Path, default=CACHE / "wrong-labels")
    options = parser.parse_args()
    for name in options.only or PARTS:
        table = pd.DataFrame(PARTS[name](options)).round(3).to_string(index=False)
        print(f"{name}: {PARTS[name].__doc__}\n{table}\n", flush=True)


if __name__ == "__main__":
    main()
