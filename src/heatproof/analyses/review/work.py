"""Ranking a run's images by doubt, with a threshold that bounds the errors in the rest."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from heatproof.analyses.review.binomial import fewest_images
from heatproof.analyses.review.calibration import Calibration, calibrate_on, is_wrong, was_seen
from heatproof.analyses.review.new_images import compare_with_calibration
from heatproof.analyses.review.prevalence import worst_mix
from heatproof.analyses.review.results import Missed, Review, Rise, promise
from heatproof.data.labels.locating import UNLISTED
from heatproof.errors import UsageError
from heatproof.evidence.analysis import Findings
from heatproof.evidence.differences import changes_predictions, run_differences
from heatproof.evidence.doubt import DOUBT, doubt, errors_found, risk_coverage
from heatproof.evidence.shift.page import typical_pictures
from heatproof.pictures import decode
from heatproof.runner.responses import behave_alike
from heatproof.stats import share_interval
from heatproof.store.albums import MOVED_MAPS, SCAN_MAPS, SCANS, Album
from heatproof.store.differences import Difference
from heatproof.store.folder import RunFolder, every_prediction
from heatproof.store.parts import Parts
from heatproof.task import Task

_PICTURED = 200
_PREDICTED = ["id", "label", "predicted", "confidence", "log_odds", "split", "unit"]
_HISTORY = ["pixel_hash", "seen", "leak"]
_SAMPLING = ("passes", "target")
_NOT_PREDICTED = "never predicted, because of --limit or the quick preset."
_STRANGE = "unlike every calibration image"


def rank_for_review(
    target: RunFolder,
    source: RunFolder,
    score: str,
    max_error: float,
    confidence: float,
    max_missed: Mapping[str, float],
) -> Findings:
    sampled = _scores(source)
    _require_alike(target, source)
    labelled = _with_scores(source.table("predictions", [*_PREDICTED, *_HISTORY]), sampled)
    labelled = labelled.dropna(subset="label")
    if labelled.empty:
        raise UsageError(f"{source.path} has no labels. Give --calibration a labelled run.")
    own = _scores(target, sampled["configuration"].iloc[0])
    images = _with_scores(every_prediction(target, [*_PREDICTED, "seen"]), own)

    summary = source.summary()
    fair_passes = summary["uncertainty"][0]["at_random"]
    if score == "auto" and not fair_passes:
        score = "confidence"
    found = calibrate_on(labelled, score, max_error, confidence, max_missed)
    even = not (summary["classification"]["at_random"] and (score == "confidence" or fair_passes))
    new = compare_with_calibration(target, images, source, found.unseen)
    shifted, cases_needed = bool(new.shift and new.shift.shifted), _cases_needed(found)
    broken = None if even else _broken(images[found.accepts(images)], max_error)
    rise = None
    if even or broken or shifted:
        found = replace(found, threshold=None)
    elif found.threshold and new.samples:
        mixes = [worst_mix(new.reference, one, found.harm, confidence) for one in new.samples]
        found, rise = found.with_threshold(mixes), _largest_rise(found, mixes)

    strange = np.zeros(len(images), bool) if new.strange is None else new.strange
    review_these = strange | ~found.accepts(images)
    images = images.assign(review=review_these, reason=_reasons(images, found, strange))
    ranked = images.iloc[np.lexsort((-doubt(images, found.score), ~review_these, ~strange))]
    skipped = _skipped(target, images)
    # A label file may list a part of its folder, and the other files are then no cases.
    unread = skipped[skipped["skipped"] != UNLISTED]
    ranked = pd.concat([unread, ranked], ignore_index=True)
    left_out = _not_predicted(target, own, ranked)
    reviewed = target.summary()
    unpredicted = reviewed["data"]["in_split"] - len(target.table("predictions", ["id"]))
    compared = labelled[labelled["record"].notna() & ~was_seen(labelled) & labelled["leak"].isna()]
    settings = target.manifest["settings"].get("uncertainty", {})
    last = found.last_accepted
    review = Review(
        score=found.score,
        threshold=last.get(found.score),
        log_odds=last.get("log_odds") if found.score == "confidence" else None,
        calibration_images=len(found.images),
        calibration_worth=int(found.worth),
        left_out=found.left_out,
        calibration_accepted=found.threshold.accepted if found.threshold else 0,
        calibration_errors=found.threshold.errors if found.threshold else 0,
        max_error=max_error,
        confidence=confidence,
        needed=fewest_images(max_error, found.confidence),
        even_sample=even,
        broken=broken,
        shifted=shifted,
        shift=new.shift,
        split=new.split,
        strange=None if new.strange is None else int(strange.sum()),
        rise=rise,
        cases_needed=cases_needed,
        max_missed=found.bounds,
        missed=_missed(found),
        healthy_classes=Task.of_summary(summary).healthy_classes,
        images=len(ranked),
        skipped=len(unread),
        unscored=int(images[found.score].isna().sum()),
        not_predicted=max(len(left_out), unpredicted - len(unread)),
        unlisted=len(skipped) - len(unread),
        to_review=int(ranked["review"].sum()),
        accepted_share=float(1 - ranked["review"].mean()),
        errors_found=errors_found(compared) if fair_passes else [],
        run=target.path.name,
        calibration=source.path.name,
        trusted=(reviewed.get("verdict") or {}).get("trusted"),
        explained=Task.of_summary(reviewed).quantity or settings.get("target"),
    )
    findings = Findings({"review": replace(review, text=promise(review))})
    findings.tables["thresholds"] = found.errors_by_threshold()
    if new.shift and shifted:
        findings.pictures["shift"] = typical_pictures(new.shift, source, target)
    if fair_passes and len(compared):
        findings.tables["risk_coverage"] = risk_coverage(compared)
    every = pd.concat([ranked, left_out], ignore_index=True)
    findings.tables["review"] = _table(target, every, findings)
    return findings


def _cases_needed(found: Calibration) -> int:
    """The fewest labelled cases that could set such a threshold elsewhere."""
    accepted = found.threshold.accepted / len(found.images) if found.threshold else 1
    needs = [fewest_images(found.max_error, found.confidence) / accepted]
    needs += [bound.needed / found.mix.get(bound.class_, 1) for bound in found.bounds]
    return math.ceil(max(needs))


def _largest_rise(found: Calibration, mixes: list[pd.Series]) -> Rise:
    """Of the class whose change adds the most errors."""
    mix = max(mixes, key=lambda one: (one * found.harm).sum())
    name = ((mix - found.mix).clip(lower=0) * (found.harm + 1)).idxmax()
    return Rise(str(name), float(found.mix[name]), float(mix[name]))


def _missed(found: Calibration) -> list[Missed]:
    """The most missed first. With no threshold, as if every prediction were accepted."""
    images = found.images
    is_missed = is_wrong(images) & (found.accepts(images) if found.threshold else True)
    rows = [
        Missed(str(name), len(own), **share_interval(own["missed"], own["unit"]).fields("share"))
        for name, own in images.assign(missed=is_missed).groupby("label")
    ]
    return sorted(rows, key=lambda row: -row.share)


def _reasons(images: pd.DataFrame, found: Calibration, strange: np.ndarray) -> pd.Series:
    """Why an image is left to review, whatever the threshold says of it."""
    reasons = pd.Series(index=images.index, dtype="str")
    for bound in found.bounds if found.threshold else []:
        reasons[bound.holds_back(images)] = f"not sure enough to rule out {bound.class_}"
    return reasons.mask(strange, _STRANGE)


def _broken(accepted: pd.DataFrame, max_error: float) -> dict[str, int] | None:
    """The counts of a split whose own labels show that the bound fails there."""
    for _, rows in accepted.dropna(subset="label").groupby("split", dropna=False):
        wrong = rows["label"] != rows["predicted"]
        if share_interval(wrong, rows["unit"]).low > max_error:
            return {"accepted": len(rows), "errors": int(wrong.sum())}
    return None


def _scores(folder: RunFolder, configuration: str | None = None) -> pd.DataFrame:
    """The rows of one configuration: the run's first, or the one that the calibration used."""
    if "uncertainty" not in folder.table_names():
        raise UsageError(f"{folder.path} has no scores. Run `heatproof uncertainty` first.")
    table = folder.table("uncertainty")
    # No score depends on the rule, which is a configuration's last word.
    samplings = table["configuration"].str.rpartition(" ")[0]
    wanted = configuration.rpartition(" ")[0] if configuration else samplings.iloc[0]
    if not (samplings == wanted).any():
        raise UsageError(
            f"the calibration used {wanted} and {folder.path} used {samplings.iloc[0]}, so their "
            "scores differ. Run both with the same --method and --dropout."
        )
    return table[samplings == wanted].drop_duplicates("id")


def _with_scores(rows: pd.DataFrame, sampled: pd.DataFrame) -> pd.DataFrame:
    """Each predicted image has a confidence. Only those with a `record` have the other scores."""
    return rows.merge(sampled[["id", "record", "flipped", *list(DOUBT)[1:]]], on="id", how="left")


def _skipped(target: RunFolder, predicted: pd.DataFrame) -> pd.DataFrame:
    """What the run had to skip, which nobody else will look at."""
    skipped = pd.DataFrame(columns=["id", "reason"], dtype="str")
    if "skipped_cases" in target.table_names():
        skipped = target.table("skipped_cases")
    skipped = skipped[~skipped["id"].isin(predicted["id"])]
    return skipped.rename(columns={"reason": "skipped"}).assign(review=True)


def _not_predicted(target: RunFolder, sampled: pd.DataFrame, listed: pd.DataFrame) -> pd.DataFrame:
    """A later, quicker command may have predicted fewer images than got passes."""
    parts = [sampled[["id"]]]
    if "not_predicted" in target.table_names():
        parts.append(target.table("not_predicted"))
    rows = pd.concat(parts)
    return rows[~rows["id"].isin(listed["id"])].assign(skipped=_NOT_PREDICTED, review=True)


def _require_alike(target: RunFolder, source: RunFolder) -> None:
    """The runs may differ in their images, and in nothing that an image's scores rest on."""
    found = [
        one
        for one in run_differences(target, source)
        if changes_predictions(one) or (one.section == "uncertainty" and one.name in _SAMPLING)
    ]
    ours, theirs = (Task.of_summary(folder.summary()) for folder in (target, source))
    # A model with no names takes them from labels, which only the calibration has.
    unnamed = ours.classes == tuple(map(str, range(len(theirs.classes))))
    if unnamed and behave_alike(target, source):
        found = [one for one in found if one.name != "classes"]
    if ours.classes == theirs.classes and ours.positive != theirs.positive:
        found.append(Difference("task", "positive_class", ours.positive_name, theirs.positive_name))
    if not found:
        return
    message = (
        f"{target.path} and {source.path} differ in {', '.join(map(str, found))}, so a threshold "
        "from one says nothing of the other. Run both with the same model and settings."
    )
    if flags := (source.summary()["model"].get("guesses") or {}).get("flags"):
        message += f" To prepare the images as the calibration did, audit them with {flags}."
    raise UsageError(message)


def _table(target: RunFolder, ranked: pd.DataFrame, findings: Findings) -> pd.DataFrame:
    """The ranked table. The run's own pictures come along, so that the review stands alone."""
    if "case_stability" in target.table_names():
        findings.tables["case_stability"] = target.table("case_stability")
    for name in (SCANS, SCAN_MAPS, MOVED_MAPS):
        if len((album := Album(target, name)).table):
            findings.tables[name] = album.table
            findings.files |= album.files()
    top = ranked[ranked["review"] & ranked["skipped"].isna()].head(_PICTURED)
    pictures = _thumbnails(target, top.dropna(subset="record"))
    for name, scan in Album(target, SCANS).of(top["id"]).items():
        # A volume's map lies only on the planes of its own thumbnail.
        if name not in pictures or len(target.manifest["settings"]["model"]["size"]) == 2:
            pictures[name] = pictures.get(name, {}) | {"image": decode(scan["image"])}
    names = {name: f"case-{place}" for place, name in enumerate(top["id"]) if name in pictures}
    findings.pictures |= {picture: pictures[name] for name, picture in names.items()}
    table = ranked.assign(
        rank=ranked.index + 1,
        picture=ranked["id"].map(names).astype("str"),
        sampled=ranked["record"].notna(),
        flipped=ranked["flipped"].eq(True),
    )
    first = ["rank", "id", "review", "predicted", "label", *DOUBT]
    return table[
        [*first, "flipped", "picture", "sampled", "skipped", "split", "log_odds", "reason"]
    ]


def _thumbnails(target: RunFolder, sampled: pd.DataFrame) -> dict[str, dict[str, np.ndarray]]:
    names = dict(zip(sampled["record"], sampled["id"], strict=True))
    kinds = {"image": "thumbnail", "map": "thumbnail_map"}
    return {
        names[key]: {kind: decode(record[name]) for kind, name in kinds.items() if name in record}
        for key, record in Parts(target, "sample").records(names)
    }
