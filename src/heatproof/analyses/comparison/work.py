"""Two models' runs on the same data, image by image."""

from dataclasses import fields, replace
from typing import TypeVar

import numpy as np
import pandas as pd

from heatproof.analyses.comparison.changes import is_clear_fall
from heatproof.analyses.comparison.results import (
    AccuracyChange,
    Change,
    FocusChange,
    MapLikeness,
    Models,
)
from heatproof.errors import UsageError
from heatproof.evidence.analysis import Findings
from heatproof.evidence.differences import run_differences
from heatproof.evidence.mosaics.focus import mosaic_mean
from heatproof.stats import correlation, mean_interval, paired_change, share, sign_test, votes
from heatproof.store.albums import PAIRED_MAPS, SCANS, Album
from heatproof.store.folder import RunFolder
from heatproof.store.parts import Parts
from heatproof.task import Task

_GRID = 56
_PICTURED = 3
_EVEN_SAMPLE = (
    "one run's sample was drawn evenly over the classes, and so lost their prevalence. Run its "
    "command again, or compare by class."
)
SUFFIXES = ("_first", "_second")

C = TypeVar("C", bound=Change)


def shared_images(first: RunFolder, second: RunFolder) -> pd.DataFrame:
    """Both runs' predictions for the images that they share; refused if they cannot pair."""
    tables = [folder.table("predictions") for folder in (first, second)]
    # Another window makes other pixels of the same file.
    windowed = any(one.name == "intensity_range" for one in run_differences(first, second))
    keys = ["id"] if windowed else ["id", "pixel_hash"]
    both = tables[0].merge(tables[1], on=keys, suffixes=SUFFIXES)
    classes = [set(folder.manifest["settings"]["model"]["classes"]) for folder in (first, second)]
    relabelled = both["label_first"].fillna("") != both["label_second"].fillna("")
    if both.empty:
        reason = "they share no image. Run both on the same data and --split"
    elif not classes[0] & classes[1]:
        reason = "their models share no class name. Give both the same --classes"
    elif relabelled.any():
        reason = (
            f"{relabelled.sum():,} images, such as {both['id'][relabelled].iloc[0]}, have other "
            "labels. Run both with the same labels and class names"
        )
    else:
        # Perhaps only one of the runs was told the patients.
        units = min((both[f"unit{side}"] for side in SUFFIXES), key=pd.Series.nunique)
        return both.assign(label=both["label_first"], unit=units)
    raise UsageError(f"{first.path} and {second.path} cannot be paired: {reason}.")


def compare_models(first: RunFolder, second: RunFolder, findings: Findings) -> None:
    """Every difference is the second model's figure less the first's."""
    both = shared_images(first, second)
    changed = both["predicted_first"] != both["predicted_second"]
    right = [both["label"] == both[f"predicted{side}"] for side in SUFFIXES]
    both["change"] = np.select(
        [right[0] & ~right[1], right[1] & ~right[0], changed],
        ["newly wrong", "newly right", "other class"],
        "same",
    )
    unpaired = [len(one.table("predictions", ["id"])) - len(both) for one in (first, second)]
    models = Models(len(both), int(changed.sum()), unpaired)
    labelled = both.assign(first=right[0], second=right[1]).dropna(subset="label")
    if len(labelled):
        lost, won = (int((both["change"] == kind).sum()) for kind in ("newly wrong", "newly right"))
        classes = [_accuracy_change(rows, str(name)) for name, rows in labelled.groupby("label")]
        findings.tables["class_changes"] = _table(classes, "class", "images")
        models = replace(models, newly_wrong=lost, newly_right=won, worse=_clear_losses(classes))
        if all(folder.summary()["classification"]["at_random"] for folder in (first, second)):
            gain = labelled["second"].astype(int) - labelled["first"]
            p = sign_test(*votes(gain, labelled["unit"]))
            models = replace(models, accuracy=_accuracy_change(labelled), p=p)
        else:
            findings.omit("accuracy", _EVEN_SAMPLE)
    else:
        findings.omit("accuracy", "the images have no labels.")
    focus = _focus_changes(first, second, findings)
    maps = _map_likeness(first, second, both, findings)
    findings.summary["models"] = replace(models, focus=focus, maps=maps)
    sides = [f"{name}{side}" for side in SUFFIXES for name in ("predicted", "confidence")]
    findings.tables["changes"] = both[["id", "label", "change", *sides, "map_correlation"]]
    picture(first, second, both["id"][changed], findings)


def picture(first: RunFolder, second: RunFolder, ids: pd.Series, findings: Findings) -> None:
    if scans := Album(first, SCANS).of(ids) | Album(second, SCANS).of(ids):
        entries = list(scans.values())
        findings.add_album(SCANS, "compare", list(scans), entries.__getitem__)


def _accuracy_change(rows: pd.DataFrame, name: str | None = None) -> AccuracyChange:
    unit = pd.factorize(rows["unit"])[0]
    first, second = share(rows["first"], unit), share(rows["second"], unit)
    change = paired_change(first, second, unit, "share")
    return AccuracyChange(
        first.value, second.value, change.mean, change.low, change.high, len(rows), name
    )


def _table(changes: list[C], *leading: str) -> pd.DataFrame:
    table = pd.DataFrame(map(vars, changes)).rename(columns={"class_": "class"})
    return table[[*leading, *(entry.name for entry in fields(Change))]]


def _clear_losses(changes: list[C]) -> list[C]:
    """The worst first."""
    clear = (change for change in changes if is_clear_fall(vars(change), len(changes)))
    return sorted(clear, key=lambda change: change.difference)


def _focus_changes(
    first: RunFolder, second: RunFolder, findings: Findings
) -> list[FocusChange] | None:
    if not all("focus" in folder.table_names() for folder in (first, second)):
        findings.omit("focus", "it needs `focus` in both runs.")
        return None
    recipes = first.table("mosaics").drop(columns=["number", "target", "layout"])
    before, after = (
        folder.table("focus").drop_duplicates(["method", "mosaic"]) for folder in (first, second)
    )
    both = before.merge(
        after[["method", "mosaic", "focus"]], on=["method", "mosaic"], suffixes=SUFFIXES
    )
    both = both.merge(recipes.drop_duplicates("mosaic"), on="mosaic")
    both = both.dropna(subset=["focus_first", "focus_second"])
    if both.empty:
        reason = (
            "the runs share no method and mosaic. Use the same --seed, --limit and mosaic count."
        )
        findings.omit("focus", reason)
        return None

    def change(rows: pd.DataFrame, method: object, name: str | None = None) -> FocusChange:
        before, after = rows["focus_first"], rows["focus_second"]
        gap = mosaic_mean(rows, after - before)
        return FocusChange(
            before.mean(), after.mean(), gap.mean, gap.low, gap.high, str(method), len(rows), name
        )

    groups = both.groupby(["method", "target"], sort=False)
    classes = [change(rows, method, str(name)) for (method, name), rows in groups]
    findings.tables["focus_changes"] = _table(classes, "method", "class", "mosaics")
    losses = _clear_losses(classes)
    return [
        replace(change(rows, method), worse=[one for one in losses if one.method == method])
        for method, rows in both.groupby("method", sort=False)
    ]


def _map_likeness(
    first: RunFolder, second: RunFolder, both: pd.DataFrame, findings: Findings
) -> MapLikeness | None:
    """Adds each image's correlation of the two baseline maps to `both`."""
    both["map_correlation"] = np.nan
    views = [folder.manifest["settings"]["model"] for folder in (first, second)]
    if not all("uncertainty" in folder.table_names() for folder in (first, second)):
        findings.omit("maps", "it needs `uncertainty` in both runs.")
        return None
    framing = ["mode", "squash", "transform", "framer", "orientation", "spacing"]
    if any(len(view["size"]) == 3 and view["mode"] != "resize" for view in views):
        framing.append("size")
    differing = {(one.section, one.name) for one in run_differences(first, second)}
    if ("uncertainty", "target") in differing:
        findings.omit("maps", "the runs' maps explain different classes. Use the same --target.")
        return None
    if any(("model", name) in differing for name in framing):
        findings.omit("maps", "the models frame the images differently, so maps do not line up.")
        return None
    pairs = _sampled(first).merge(_sampled(second), on=["id", "method"], suffixes=SUFFIXES)
    pairs = pairs[pairs["id"].isin(both["id"])]
    shares = [view["crop_share"] if view["mode"] == "crop" else 1 for view in views]
    stores = [Parts(folder, "sample") for folder in (first, second)]
    for method, rows in pairs.groupby("method", sort=False):
        alike = {}
        for name, *keys in rows[["id", "record_first", "record_second"]].itertuples(index=False):
            maps = [
                _baseline(*side, min(shares)) for side in zip(stores, keys, shares, strict=True)
            ]
            if maps[0] is not None and maps[1] is not None:
                alike[name] = correlation(maps[0], maps[1])
        if alike:
            both["map_correlation"] = both["id"].map(alike)
            # Where the classes differ, the two maps answer different questions.
            same = both[both["predicted_first"] == both["predicted_second"]]
            estimate = mean_interval(same["map_correlation"], same["unit"]).within(-1, 1)
            count = same["map_correlation"].count()
            unlike = same.dropna(subset="map_correlation").nsmallest(_PICTURED, "map_correlation")
            _keep_maps(rows.set_index("id").loc[unlike["id"]], stores, findings)
            target = first.manifest["settings"].get("uncertainty", {}).get("target")
            explained = Task.of_summary(first.summary()).quantity or target
            mean, low, high = estimate.mean, estimate.low, estimate.high
            return MapLikeness(str(method), count, mean, low, high, len(same), explained)
    findings.omit("maps", "the runs share no method whose maps are stored. Use a CAM, or --npz.")
    return None


def _sampled(folder: RunFolder) -> pd.DataFrame:
    """A record under any source begins with the baseline, and shifts may have the most images."""
    name = "stability" if "stability" in folder.table_names() else "uncertainty"
    return folder.table(name, ["id", "method", "record"]).drop_duplicates(["id", "method"])


def _keep_maps(rows: pd.DataFrame, stores: list[Parts], findings: Findings) -> None:
    """Each model's thumbnail and map of these images, where its records have them."""
    entries = {}
    for name, *keys in rows[["record_first", "record_second"]].itertuples():
        records = [store.record(key) for store, key in zip(stores, keys, strict=True)]
        if all("thumbnail_map" in record for record in records):
            entries[name] = {
                f"{kind}/{model}": record[field]
                for model, record in zip("AB", records, strict=True)
                for kind, field in (("image", "thumbnail"), ("map", "thumbnail_map"))
            }
    if entries:
        findings.add_album(PAIRED_MAPS, "compare", list(entries), [*entries.values()].__getitem__)


def _baseline(parts: Parts, key: str, share: float, common: float) -> np.ndarray | None:
    """The baseline map over the centre that both models see, or None if it is not stored."""
    maps = parts.record(key).get("maps") if key in parts else None
    if maps is None:
        return None
    import torch

    from heatproof.methods.protocol import scale_maps
    from heatproof.spatial import resize

    if maps.ndim == 4:
        return scale_maps(resize(torch.from_numpy(maps[0]), (_GRID // 2,) * 3), 3).numpy()
    margin = round(_GRID * (share / common - 1) / 2)
    large = scale_maps(resize(torch.from_numpy(maps[0]), (_GRID + 2 * margin,) * 2))
    return large[margin : margin + _GRID, margin : margin + _GRID].numpy()
