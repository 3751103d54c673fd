"""The lists that privacy.py goes by: what role each field's text has, and which words may pass.
No word belongs here that could be somebody's name."""

import re
from collections.abc import Mapping
from typing import TypeVar

from heatproof.report.references import METHODS

T = TypeVar("T")

# The roles whose texts are the user's own. "name" is that of a column, fold, layer or method.
NAMES = ("class", "split", "name")

_FIELDS = {
    "class": "class classes target source label predicted predicted_first predicted_second "
    "healthy_classes through.within unmasked suggested "
    "consensus_class informed_class fitting_order classes_not_in_training classes_lost_to_copies",
    "split": "split splits",
    "name": "method layer block column columns fold attribute together_with explained_by "
    "restated_by",
    # Pages branch on these, and a class may be called `serious` or `mark`.
    "choice": "kind kinds status level metric lead analysis feature check_feature by score origin "
    "placement layout end size rule question leak test failed name section guessed labels curve "
    "verdict confirmed_by not_tested.reason guess caveats image_kind doubt collect.to "
    "repair.cure signs skipped.reason "
    "change measure removal outdated uncertainty.source stability.source study_pairs.winner "
    "case_stability.source case_stability.variation "
    "consensus_classes.source consensus_confusion.source study.column study_pairs.column",
    # It may quote an error, and so anything.
    "reason": "not_run.reason",
    # It is a class, or a word such as `label`.
    "sentence": "settings.target",
}
_ROLES = {field: role for role, fields in _FIELDS.items() for field in fields.split()}
_ROLES_OF_KEYS = {
    "classes": "class",
    "outputs": "class",
    "check.splits": "split",
    "performance": "split",
    "by_column": "name",
}
# Texts that hold a name which the run may record nowhere else: its role, and where it stands.
_INSIDE = {
    "configuration": ("name", r"(.+?)( \S+ \S+( \(run \d+\))?)?"),
    "warnings.topic": ("class", r"(.+): .*"),
    **dict.fromkeys(("by", "feature", "check_feature"), ("name", r"column:(.+)")),
}

_USUAL = (
    # Of columns and folds.
    "age sex gender race ethnicity site hospital centre center scanner vendor manufacturer device "
    "view position laterality density stage year annotation patient group modality protocol "
    "region size fold leakage training source clinic "
    # Of the attributes that are ours.
    "shape format mode depth spacing edge fine marks look "
    # Of layers.
    "features layer layers block blocks stages stem head classifier fc conv bn norm ln relu pool "
    "encoder backbone model net denseblock denselayer transition mixed downsample attn mlp "
    # Of the controls that stand among methods.
    "random map average mask"
)
# A reason with any other word is withheld whole.
_OF_REASONS = (
    "a add again also an and any are asked be both by candidates check class classes column "
    "confirmed count could data differently different distinct do each effect error explain fewer "
    "figures file focus folders for frame full give given had has have heatproof image images in "
    "is it label labelled labels limit line maps mask masks measured method model models more "
    "mosaic mosaics name need needs no not npz of on one only or other out output over own patches "
    "patient patients preset raised rated read rest row run runs s same sample save search seed "
    "share shortcuts shows so some split stored target test tested than that the them time to too "
    "two uncertainty up use values was whose with your another cam few left were "
    "all consensus explains faithfulness grades methods number predicts those "
    "at checked they this"
)


def _at(path: str, listed: Mapping[str, T]) -> T | None:
    """By the last two fields of a path, or else by the last."""
    ends = path.split(".")[-2:]
    return listed.get(".".join(ends)) or listed.get(ends[-1])


def role_of(path: str) -> str:
    return _at(path, _ROLES) or "sentence"


def role_of_keys(path: str) -> str | None:
    """Set for a mapping whose keys are names."""
    return _at(path, _ROLES_OF_KEYS)


def name_in(text: str, path: str) -> tuple[str, str]:
    """The role and the text of the name inside `text`, or else of `text` itself."""
    if (inside := _at(path, _INSIDE)) and (match := re.fullmatch(inside[1], text, re.DOTALL)):
        return inside[0], match[1]
    return role_of(path), text


def _consists_of(words: str, text: str) -> bool:
    """Numbers may stand between them, but five digits in a row may be a patient's."""
    return set(re.findall(r"[^\W\d_]+|\d{5,}", text.lower())) <= set(words.split())


def is_usual(name: str) -> bool:
    """As `age`, `features.denseblock3` and `lime:top=5` are."""
    method = re.fullmatch(r"([^:]+)(:([a-z_]+=[\d.e-]+,?)+)?", name)
    return bool(method and method[1] in METHODS) or _consists_of(_USUAL, name)


def is_plain_reason(text: str) -> bool:
    return _consists_of(f"{_OF_REASONS} {' '.join(METHODS).replace('-', ' ')}", text)
