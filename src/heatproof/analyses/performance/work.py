"""How often the network is right: overall, by class, and apart for leaked images."""

from typing import Any

import pandas as pd

from heatproof import accuracy
from heatproof.data.items import COLUMN
from heatproof.errors import some
from heatproof.jobs.context import Analysis, Context, Findings, Plan
from heatproof.pipeline.predicting import predict
from heatproof.stats import share_interval

# The quick preset predicts no more images than this in a split.
QUICK_IMAGES = 2_000
_MOST_VALUES = 50
_FEWEST_TO_WARN = 8


def _run(context: Context) -> Findings:
    images = _with_history(context, context.predictions)
    labelled = images[images["truth"] >= 0]
    findings = Findings(tables={"predictions": _readable(context, images)})
    if labelled.empty:
        findings.summary["classification"] = {"images": len(images), "accuracy": None}
        return findings
    truth, predicted = labelled["truth"].to_numpy(), labelled["predicted"].to_numpy()
    findings.summary["classification"] = {
        **_accuracy(labelled),
        "balanced_accuracy": accuracy.balanced_accuracy(truth, predicted),
        "chance": accuracy.chance(truth, len(context.classes)),
        **_suspicion(context, labelled),
        "slices": _slices(context, labelled),
    }
    findings.tables["confusion"] = accuracy.confusion(truth, predicted, context.classes)
    findings.tables["classes"] = accuracy.per_class(truth, predicted, context.classes)
    return findings


def _accuracy(rows: pd.DataFrame) -> dict[str, Any]:
    estimate = share_interval(rows["truth"] == rows["predicted"], rows["unit"])
    return {"images": len(rows), **estimate.fields("accuracy")}


def _with_history(context: Context, images: pd.DataFrame) -> pd.DataFrame:
    """Adds `seen`, the split in which the model met these pixels in training, and `leak`."""
    seen = leak = pd.Series(None, images.index, dtype=object)
    split = context.details.split
    if split is not None:
        # Training comes last, so it is the one kept where a copy lay in both splits.
        used = split[split["split"].isin(["train", "val"])].sort_values("split", ascending=False)
        seen = images["pixel_hash"].map(dict(zip(used["pixel_hash"], used["split"], strict=True)))
    if context.summary.get("check"):
        checked = context.runner.folder.table("check", ["id", "leak"]).set_index("id")
        leak = images["id"].map(checked["leak"])
    return images.assign(seen=seen.astype("str"), leak=leak.astype("str"))


def _readable(context: Context, images: pd.DataFrame) -> pd.DataFrame:
    table = images.assign(
        label=context.class_names(images["truth"]),
        predicted=context.class_names(images["predicted"]),
    ).rename(columns={"truth_probability": "label_probability"})
    first = ["id", "label", "predicted", "confidence", "label_probability"]
    return table[[*first, "split", "seen", "leak", "group", "unit", "pixel_hash"]]


def _suspicion(context: Context, labelled: pd.DataFrame) -> dict[str, Any]:
    """Signs that the model is not being run as it was trained."""
    truth, predicted = labelled["truth"].to_numpy(), labelled["predicted"].to_numpy()
    weak = accuracy.near_chance(truth, predicted, len(context.classes))
    order = accuracy.fitting_order(truth, predicted, context.classes)
    warning = None
    if order or (weak and len(labelled) >= _FEWEST_TO_WARN):
        warning = (
            f"Accuracy is {(truth == predicted).mean():.0%}{', near chance' if weak else ''}: "
            "the class order or the preprocessing is probably wrong. "
        )
        warning += (
            f"With --classes {some(order[0], 30).replace(', ', ',')} it would be {order[1]:.0%}."
            if order
            else "No other class order fits, so check --size, --mean, --std and --preprocess."
        )
    return {"near_chance": weak, "warning": warning, "fitting_order": order and order[0]}


def _slices(context: Context, labelled: pd.DataFrame) -> list[dict[str, Any]]:
    """Accuracy by leak and by each of the user's columns, in every held-out split that was read."""
    everything = labelled
    if context.summary.get("check") and context.settings.split is None:
        held_out = context.describe(context.index["id"].tolist())
        held_out = held_out[(held_out["truth"] >= 0) & held_out["split"].notna()]
        held_out = held_out[~held_out["split"].isin(["train", *labelled["split"].unique()])]
        cap = context.settings.limit or context.settings.cap(QUICK_IMAGES)
        for _, rows in held_out.groupby("split"):
            predicted = _with_history(context, predict(context, context.sample(rows, cap)))
            everything = pd.concat([everything, predicted])
    named = [name for name in context.index.columns if name.startswith(COLUMN)]
    everything = everything.merge(context.index[["id", *named]], on="id")
    leaked = everything["leak"].notna() | (everything["seen"] == "train")
    leaked &= everything["split"] != "train"
    everything["leakage"] = leaked.map({True: "leaked", False: "unseen"})
    slices = []
    for split, rows in everything.groupby("split", sort=False, dropna=False):
        where = None if pd.isna(split) else split
        for by in [*(["leakage"] if (rows["leakage"] == "leaked").any() else []), *named]:
            if rows[by].nunique() <= _MOST_VALUES:
                slices += [
                    {"split": where, "by": by, "value": value, **_accuracy(part)}
                    for value, part in rows.groupby(by)
                ]
    return slices


CLASSIFICATION = Analysis(
    name="classification",
    keys=("classification",),
    settings=(),
    plan=lambda context: Plan(
        f"predictions on {len(context.images):,} images", len(context.images)
    ),
    run=_run,
)
