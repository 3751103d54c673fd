"""Which labels the model's embeddings speak against. The network is not trained again."""

from dataclasses import replace

import numpy as np
import pandas as pd

from heatproof import metrics
from heatproof.analyses.check.results import Figures, HeldOut, Labels
from heatproof.data.labels.multilabel import FindingLabels
from heatproof.evidence.analysis import Findings, Plan
from heatproof.evidence.bench import Bench
from heatproof.evidence.wrong_labels import LabelDoubts, doubt_labels
from heatproof.stats import share_interval
from heatproof.store.albums import DOUBTED_SCANS

# Hard cases alone leave up to about this share of right labels doubted.
_USUAL_SHARE = 0.02
_FEWEST_SERIOUS = 3
_LEVELS = (None, "note", "serious")
_PICTURED, _NEIGHBOURS = 200, 4


def obstacle(bench: Bench, findings: FindingLabels | None) -> str | None:
    if findings:
        return "they are checked for one output at a time. Name one with --output."
    if _labelled(bench).empty:
        return "the images have no labels. Give class folders or a label file."
    return bench.model.task.without_classes("this check")


def plan(bench: Bench) -> Plan:
    rows = bench.sampled(_labelled(bench))
    # Those of the held-out splits are predicted anyway.
    further = (rows["split"] == "train") & ~rows["id"].isin(bench.chosen)
    return Plan(f"doubted labels among {len(rows):,} images", int(further.sum()))


def run(bench: Bench) -> Findings:
    labelled = _labelled(bench)
    images = bench.predict(bench.sampled(labelled))
    found, level = _judge(bench, images)
    images = images.assign(
        label=bench.model.class_names(images["truth"]),
        suggested=bench.model.class_names(found.suggested),
        score=found.score,
        doubted=found.doubted,
    )
    labels = Labels(
        labelled=len(labelled),
        images=len(images),
        judged=int(found.judged.sum()),
        doubted=int(found.doubted.sum()),
        doubted_in_training=int(found.doubted[images["split"] == "train"].sum()),
        balanced_accuracy=found.balanced_accuracy,
        can_tell=found.can_tell,
        level=level,
        held_out=_held_out(images),
    )
    ranked = images.sort_values(["doubted", "score"], ascending=False, kind="stable")
    table = ranked[["id", "label", "suggested", "score", "doubted"]].reset_index(drop=True)
    findings = Findings({"labels": labels}, {"doubted_labels": table})
    if labels.doubted:
        doubted = ranked[ranked["doubted"]]
        cases = doubted.assign(predicted=bench.model.class_names(doubted["predicted"]))
        findings.tables["doubted_cases"] = cases[
            ["id", "split", "label", "predicted", "confidence"]
        ].reset_index(drop=True)
        _add_neighbours(bench, images, doubted.index[:_PICTURED], found, findings)
    return findings


def _judge(bench: Bench, images: pd.DataFrame) -> tuple[LabelDoubts, str | None]:
    """A network's last features may have learnt a wrong training label by heart, so features from
    half-way through it judge those labels too."""
    truth, units = images["truth"].to_numpy(), images["unit"].to_numpy()
    last = doubt_labels(bench.embeddings(images), truth, units)
    level = level_of(last, truth, units)
    may_be_learnt = (images["split"].fillna("train") == "train") | (images["seen"] == "train")
    if not may_be_learnt.any():
        return last, level
    middle = doubt_labels(bench.stacked(images, "middle_embedding"), truth, units)
    if not (middle.can_tell and last.can_tell):
        return last, level
    middle = replace(middle, judged=middle.judged & last.judged & may_be_learnt.to_numpy())
    added = middle.judged & middle.doubted & ~last.doubted
    both = replace(
        last,
        suggested=np.where(added, middle.suggested, last.suggested),
        score=np.where(middle.judged, np.maximum(middle.score, last.score), last.score),
        doubted=last.doubted | added,
        neighbours=np.where(added[:, None], middle.neighbours, last.neighbours),
    )
    return both, max(level, level_of(middle, truth, units), key=_LEVELS.index)


def level_of(found: LabelDoubts, truth: np.ndarray, units: np.ndarray) -> str | None:
    """Where classes overlap, the probe disputes many right labels, and is sure of few. Where
    labels are wrong, it is sure of most that it disputes."""
    count = found.doubted[found.judged].sum()
    if count < max(_FEWEST_SERIOUS, _USUAL_SHARE * found.judged.sum()):
        return None
    if 2 * count >= (found.suggested != truth)[found.judged].sum():
        return "serious"
    share = share_interval(found.doubted[found.judged], units[found.judged])
    return "note" if share.low > _USUAL_SHARE else None


def _labelled(bench: Bench) -> pd.DataFrame:
    return bench.everything[bench.everything["truth"] >= 0]


def _held_out(images: pd.DataFrame) -> list[HeldOut]:
    splits = images[images["split"] != "train"].groupby("split", dropna=False)
    return [
        HeldOut(
            None if pd.isna(split) else str(split), _figures(rows), _figures(rows[~rows["doubted"]])
        )
        for split, rows in splits
    ]


def _figures(rows: pd.DataFrame) -> Figures:
    if rows.empty:
        return Figures(0, None, None)
    truth, predicted = rows["truth"].to_numpy(), rows["predicted"].to_numpy()
    accuracy = float((truth == predicted).mean())
    return Figures(len(rows), accuracy, metrics.balanced_accuracy(truth, predicted))


def _add_neighbours(
    bench: Bench, images: pd.DataFrame, places: pd.Index, found: LabelDoubts, findings: Findings
) -> None:
    """Of the `images` at these `places`, with the pictures of both."""
    nearest = found.neighbours[places]
    pairs = pd.DataFrame({"own": places.repeat(nearest.shape[1]), "near": nearest.ravel()})
    # Several images of one patient would look like several witnesses.
    pairs = pairs.query("near >= 0").join(images["unit"], on="near")
    pairs = pairs.drop_duplicates(["own", "unit"]).groupby("own").head(_NEIGHBOURS)
    own, near = pairs["own"].to_numpy(), pairs["near"].to_numpy()
    ids, labels = images["id"].to_numpy(), images["label"].to_numpy()
    findings.tables["doubted_neighbours"] = pd.DataFrame(
        {"id": ids[own], "neighbour": ids[near], "label": labels[near]}
    )
    pictured = images.iloc[pd.unique(np.concatenate([places, near]))]
    stored = bench.records(pictured).stored()
    findings.add_album(
        DOUBTED_SCANS,
        "labels",
        pictured["id"].tolist(),
        lambda at: {"image": stored[at].read()["scan"]},
    )
