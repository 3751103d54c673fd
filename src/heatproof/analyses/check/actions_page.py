"""What to do about the data. Each quantity is made here, for sentences, tables and charts alike."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

from heatproof.analyses.check import doubted_page
from heatproof.analyses.check.problems import SERIOUS_SHARE, feature_name
from heatproof.analyses.check.results import Check, CheckResults, Feature, Problem
from heatproof.data.items import COLUMN
from heatproof.data.splits import TRAIN, is_generic
from heatproof.evidence.figures import LEAKAGE, UNSEEN, figure_without_leaks, sample_of, split_word
from heatproof.files import typed
from heatproof.report.page import Action, Harm
from heatproof.report.quantity import Quantity
from heatproof.report.words import Entry, capital, counted, listed, sentences
from heatproof.stats import Estimate

# Each names a list of cases, its picture, or both.
LEAKS, CONFLICTS, COPIES, METADATA = "leaks", "conflicts", "copies", "metadata"
ALONE = "on the leaked images alone"

_TIES = {"exact": "an exact copy", "near": "a near copy", "group": "their patient"}
# By kind of problem: its harm, three words for it, a sentence and what to do.
_OTHERS = {
    "held_out_overlap": (
        Harm.LEAK,
        "overlapping held-out splits",
        "Two held-out splits share images or patients.",
        "Keep each patient and copy in one split.",
    ),
    "class_not_in_training": (
        Harm.LABELS,
        "an untrained class",
        "A class has no training image.",
        "Check its spelling in every split.",
    ),
    "chained": (
        Harm.OTHER,
        "patients share images",
        "Different patients have the same images.",
        "Find out why, and remove those copies.",
    ),
    "blank": (
        Harm.OTHER,
        "blank images",
        "Some images are blank.",
        "Leave them out, or check --intensity-range.",
    ),
}
_REMARKS = ("duplicates", "imbalance", "metadata_untested")


class Fault(NamedTuple):
    # At most three words, for the question's line.
    phrase: str
    action: Action


def faults(summary: Entry) -> list[Fault]:
    """The gravest first."""
    results = typed(CheckResults, summary)
    if not (check := results.check):
        return list(_leaks(None, summary))
    found = [*_leaks(check, summary), *_metadata(check), *_copies(check), *_others(check)]
    if results.labels and (action := doubted_page.action(results.labels)):
        found.append(Fault(counted(results.labels.doubted, "doubted label"), action))
    return sorted(found, key=lambda fault: fault.action.urgency)


def remarks(check: Check) -> list[Problem]:
    """What is worth knowing, and asks for no action."""
    return [
        one
        for one in check.findings
        if one.kind in _REMARKS and not (one.kind == "duplicates" and _are_many_copies(check))
    ]


def leaked(check: Check | None, summary: Entry) -> Quantity | None:
    """A model that kept its split knows of leaks that the data's own splits do not show."""
    held_out = {name: n for name, n in check.splits.items() if name != TRAIN} if check else {}
    count, total, splits = (
        check.leaked_images if check else None,
        sum(held_out.values()),
        [*held_out],
    )
    if not count and (parts := _by_leakage(summary)):
        count, total = parts["leaked"]["images"], sum(part["images"] for part in parts.values())
        splits = [parts["leaked"]["split"]]
    if count is None:
        return None
    # A split's name may be a patient's.
    is_named = len(splits) == 1 and splits[0] and is_generic(splits[0])
    images = sentences(split_word(splits[0]) if is_named else "held-out", "images")
    return Quantity.count(count, total, f"leaked {images}")


def conflicting(check: Check) -> Quantity:
    return Quantity.count(check.conflicts, check.images, "images with conflicting labels")


def repeated(check: Check) -> Quantity:
    return Quantity.count(
        check.exact_copies + check.near_copies, check.images, "images that are copies"
    )


def telling(feature: Feature) -> Quantity:
    chance = Quantity("chance", Estimate(0.5), "", "percent")
    measure = f"balanced accuracy for {feature.class_}"
    return Quantity(measure, Estimate(feature.class_balanced_accuracy), "", "percent", chance)


def without_leaks(summary: Entry) -> Quantity | None:
    """Its baseline is the figure with the leaked images, or on them alone."""
    if figure := figure_without_leaks(summary):
        return figure
    parts = _by_leakage(summary)
    if UNSEEN not in parts:
        return None
    unseen, on_leaked = (
        Quantity.of(
            "accuracy", part, sample_of(part["images"], part["split"]), "tenths", key="accuracy"
        )
        for part in (parts[UNSEEN], parts["leaked"])
    )
    return replace(unseen, baseline=replace(on_leaked, measure=ALONE))


def _by_leakage(summary: Entry) -> dict[str, Entry]:
    """The parts of the split in which most images have leaked."""
    slices = (summary.get("classification") or {}).get("slices") or []
    parts = [part for part in slices if part["by"] == LEAKAGE]
    leaks = (part for part in parts if part["value"] == "leaked")
    worst = max(leaks, key=lambda part: part["images"], default=None)
    return {part["value"]: part for part in parts if worst and part["split"] == worst["split"]}


def _status(is_serious: bool) -> Literal["serious", "warning"]:
    return "serious" if is_serious else "warning"


def _have(count: int) -> str:
    return "has" if count == 1 else "have"


def _leaks(check: Check | None, summary: Entry) -> Iterator[Fault]:
    share = leaked(check, summary)
    if not share or not share.counts or not (count := share.counts[0]):
        return
    kinds = {kind: n for kind, n in vars(check.leaked).items() if n} if check else {}
    by_patient = "group" in kinds or not check
    ties = [kinds.keys() != {"group"} and "a copy", by_patient and "their patient"]
    images, tie = share.measure.removeprefix("leaked "), listed(filter(None, ties), last="or")
    figure = without_leaks(summary)
    parts = listed(f"{n:,} {_have(n)} {_TIES[kind]}" for kind, n in kinds.items())
    detail = sentences(
        len(kinds) > 1 and f"Of these, {parts}.",
        figure
        and figure.baseline
        and f"Without them, {figure.measure} is {figure:interval} on {figure.sample}; "
        f"{figure.baseline.measure} it is {figure.baseline}.",
        count == share.counts[1] and "No unseen image is left to measure on.",
        kinds
        and check
        and check.has_labels
        and "The run's labels-without-leaks.csv leaves them out.",
    )
    action = Action(
        Harm.LEAK,
        _status(share.estimate.mean >= SERIOUS_SHARE),
        f"{share} {images} {_have(count)} {tie} in training.",
        "Report results without them, or redo the split.",
        share,
        LEAKS if check else "",
        LEAKS if check else "",
        detail,
        share.estimate.mean,
    )
    yield Fault(counted(count, "train-test match", "train-test matches"), action)


def _metadata(check: Check) -> Iterator[Fault]:
    """The gravest property stands for the others."""
    found = [one for one in check.metadata if one.level]
    if not found:
        return
    first, *others = sorted(found, key=lambda one: one.level != "serious")
    name, score = feature_name(first.feature), telling(first)
    also = listed(feature_name(one.feature) for one in others)
    action = Action(
        Harm.LEAK,
        _status(first.level == "serious"),
        f"{capital(name)} alone identifies {first.class_}, with {score} balanced accuracy.",
        "Test on images from another source.",
        score,
        METADATA,
        detail=sentences(
            "A model could learn this instead of the disease; this does not show that it has.",
            also and f"A class can also be told by {also}.",
        ),
        # It only may flatter the figures, which a leak does.
        size=SERIOUS_SHARE * score.estimate.mean,
    )
    # "Border" alone could be a lesion's.
    word = "image-edge" if first.feature == "border" else first.feature.removeprefix(COLUMN)
    yield Fault(f"{word} predicts label", action)


def _are_many_copies(check: Check) -> bool:
    return repeated(check).estimate.mean >= SERIOUS_SHARE


def _copies(check: Check) -> Iterator[Fault]:
    levels = {one.kind: one.level for one in check.findings}
    if "conflict" in levels:
        share = conflicting(check)
        action = Action(
            Harm.LABELS,
            _status(levels["conflict"] == "serious"),
            f"{share} images have a copy with a different label.",
            "Correct these labels, or remove the images.",
            share,
            CONFLICTS,
            CONFLICTS,
            "At most one label in each set of copies is right.",
            share.estimate.mean,
        )
        yield Fault(counted(check.conflicts, "conflicting label"), action)
    if "duplicates" in levels and _are_many_copies(check):
        share, count = repeated(check), check.exact_copies + check.near_copies
        action = Action(
            Harm.OTHER,
            "warning",
            f"{share} images {'is a copy' if count == 1 else 'are copies'} of another image.",
            "Keep one image of each set.",
            share,
            COPIES,
            COPIES,
            f"Exact copies: {check.exact_copies:,}. Re-saved, resized, mirrored or cropped: "
            f"{check.near_copies:,}. Each counts as a further case in every figure.",
            share.estimate.mean,
        )
        yield Fault(f"{counted(count, 'duplicate')} overall", action)


def _others(check: Check) -> Iterator[Fault]:
    for one in {one.kind: one for one in check.findings if one.kind in _OTHERS}.values():
        harm, phrase, sentence, todo = _OTHERS[one.kind]
        texts = (other.text for other in check.findings if other.kind == one.kind)
        yield Fault(phrase, Action(harm, "warning", sentence, todo, detail=sentences(*texts)))
