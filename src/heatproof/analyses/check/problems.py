"""The results of the checks in words. No sentence names a file or a patient."""

from collections.abc import Iterator

from heatproof.analyses.check.numbers import MOST_GRADES
from heatproof.analyses.check.results import Check, Problem
from heatproof.data.items import COLUMN
from heatproof.data.labels.bins import numbers_in
from heatproof.data.splits import is_generic
from heatproof.errors import some
from heatproof.report.words import capital

SERIOUS_SHARE = 0.01
IMBALANCE = 3

_LEAKS = {
    "exact": "the same pixels as a training image",
    "near": "a near copy among the training images",
    "group": "a patient or group that is also in the training split",
}
_FEATURES = {
    "size": "image size",
    "shape": "image shape",
    "depth": "volume depth",
    "spacing": "voxel spacing",
    "mode": "colour mode",
    "format": "file format",
    "brightness": "mean brightness",
    "border": "image-edge brightness",
}


def feature_name(feature: str) -> str:
    return _FEATURES.get(feature) or f"the column {feature.removeprefix(COLUMN)}"


def _problem(kind: str, serious: bool, text: str, advice: str) -> Problem:
    return Problem(kind, "serious" if serious else "note", text, advice)


def _of(count: int, total: int, things: str, one: str, many: str) -> str:
    return f"{count:,} of {total:,} {things} {one if count == 1 else many}"


def _leaks(check: Check) -> Iterator[Problem]:
    held_out = {name: count for name, count in check.splits.items() if name != "train"}
    total = sum(held_out.values())
    # A split's name may be a patient's.
    is_named = len(held_out) == 1 and is_generic(min(held_out))
    images = f"{min(held_out)} images" if is_named else "held-out images"
    parts = {kind: count for kind, count in vars(check.leaked).items() if count}
    leaked = check.leaked_images or 0
    for place, (kind, count) in enumerate(parts.items()):
        text = f"{_of(count, total, images, 'has', 'have')} {_LEAKS[kind]}."
        if len(parts) > 1:
            # One count of leaks: each kind is said as a part of it.
            whole = f"Of the {leaked:,} leaked {images}"
            if not place:
                whole = f"{_of(leaked, total, images, 'is', 'are')} leaked. Of these"
            text = f"{whole}, {count:,} {'has' if count == 1 else 'have'} {_LEAKS[kind]}."
        yield _problem(
            f"{kind}_leak",
            count >= SERIOUS_SHARE * total or (not place and leaked >= SERIOUS_SHARE * total),
            text,
            "Accuracy on these is likely too high. Measure it without them, or split again.",
        )
    if count := check.shared_held_out:
        yield _problem(
            "held_out_overlap",
            False,
            f"{_of(count, total, images, 'has', 'have')} a copy or a patient in another "
            "held-out split.",
            "A choice made on one of these splits flatters the other. Keep each in one split.",
        )


def _copies(check: Check) -> Iterator[Problem]:
    total = check.images
    if count := check.conflicts:
        yield _problem(
            "conflict",
            count >= SERIOUS_SHARE * total,
            f"{_of(count, total, 'images', 'has', 'have')} a copy with another label.",
            "At most one of the labels is right. Correct them, or leave these images out.",
        )
    exact, near = check.exact_copies, check.near_copies
    if exact + near:
        yield _problem(
            "duplicates",
            False,
            f"{_of(exact + near, total, 'images', 'repeats', 'repeat')} another: "
            f"{exact:,} exactly and {near:,} re-saved, resized, mirrored or cropped.",
            "Copies count twice in every figure. Keep each set in one split, or keep one of it.",
        )
    if count := check.blank:
        yield _problem(
            "blank",
            False,
            f"{_of(count, total, 'images', 'is', 'are')} one flat shade, or nearly.",
            "Leave them out. If they should not be blank, check --intensity-range.",
        )


def _too_few(check: Check) -> Iterator[Problem]:
    for chain in check.chains:
        where = ""
        if split := chain.split:
            where = f" of the {split} split" if is_generic(split) else " of one split"
        units = "one unit" if chain.units == 1 else f"{chain.units:,} independent units"
        yield _problem(
            "chained",
            False,
            f"Shared copies join the {chain.groups:,} patients or groups{where} into {units}. "
            "That leaves too few for sound intervals, or for a fair hold-out.",
            "Find out why different patients have the same image, and remove those copies.",
        )
    if lost := check.classes_lost_to_copies:
        yield _problem(
            "metadata_untested",
            False,
            f"Without their copies, too few images or patients are left to test the metadata of "
            f"{some(lost)}.",
            "A site or a size may still give these classes away. Add independent images.",
        )


def _classes(check: Check) -> Iterator[Problem]:
    counts = check.classes
    if counts:
        largest, smallest = max(counts, key=counts.__getitem__), min(counts, key=counts.__getitem__)
        if counts[largest] >= IMBALANCE * counts[smallest]:
            yield _problem(
                "imbalance",
                False,
                f"The largest class, {largest}, has {counts[largest]:,} images and the smallest, "
                f"{smallest}, has {counts[smallest]:,}.",
                "If the labels are a number and name no classes, give --task regression."
                if len(counts) > MOST_GRADES and len(numbers_in([*counts])) == len(counts)
                else "Plain accuracy hides the small classes. Read it for each class.",
            )
    if absent := check.classes_not_in_training:
        yield _problem(
            "class_not_in_training",
            False,
            f"{_of(len(absent), len(counts), 'classes', 'has', 'have')} no training image: "
            f"{some(absent)}.",
            "Check that each class is spelt the same in every split.",
        )


def _metadata(check: Check) -> Iterator[Problem]:
    for record in check.metadata:
        if record.level:
            subject = capital(feature_name(record.feature))
            yield _problem(
                "metadata",
                record.level == "serious",
                f"{subject} alone tells {record.class_} from the rest with "
                f"{record.class_balanced_accuracy:.0%} balanced accuracy, where chance is 50%.",
                "A model can learn this instead of the content. Test it on images where the two "
                "do not go together.",
            )


def problems(check: Check) -> list[Problem]:
    """Serious ones first."""
    found = [f for say in (_leaks, _metadata, _too_few, _copies, _classes) for f in say(check)]
    return sorted(found, key=lambda finding: finding.level != "serious")
