"""What a column's heading says of it.

A subtype and a hospital can both split the classes perfectly, and a second reader's opinion follows
a sound model as a scanner follows a biased one. No count tells them apart, so the heading must.
"""

import re
import unicodedata
from collections.abc import Collection

from heatproof.data.labels.tables import column_key


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Where, how and of whom an image was taken, and what else may be seen in it.
_CIRCUMSTANCES = _set(
    """site source hospital centre center clinic institution institute facility department ward lab
    laboratory cohort dataset database collection origin country region city location domain batch
    scanner device machine camera vendor manufacturer make station equipment detector probe coil
    view position projection portable ap pa lateral laterality side modality protocol sequence
    kernel contrast stain magnification resolution spacing pixel slice exposure kvp dose quality
    annotation caliper marker ruler ink pen watermark artefact artifact background hair drain tube
    catheter pacemaker implant age sex gender male female race ethnicity fitzpatrick insurance"""
)
# A number in one of these names a thing, and measures nothing.
_CODED = _set(
    """id code site source hospital centre center clinic institution facility lab batch scanner
    device machine camera station"""
)
_STAFF = _set(
    """operator sonographer radiographer technician technologist photographer radiologist
    pathologist dermatologist physician doctor clinician surgeon nurse"""
)
_OUTCOMES = _set(
    """diagnosis diagnoses diag dx finding subtype subclass grade stage severity outcome result
    histology histopathology pathology opinion impression assessment consensus truth gt pred
    prediction predicted prob probability logit score confidence birads rads gleason icd survival
    death died mortality malignant malignancy benign disease treatment"""
)
# These yield to a circumstance, as in `view_label` and `lesion_site`.
_OF_THE_FINDING = _set(
    """label class category target reader rater read annotator biopsy lesion tumor tumour nodule
    mass volume diameter area bbox box mask"""
)
_ALWAYS = {
    "date": _set("date datetime timestamp dob birth birthdate birthday"),
    "identifier": _set("uid uuid mrn ssn nhs accession address postcode zip phone email surname"),
    "fold": _set("fold kfold split"),
}
_UNLESS_CIRCUMSTANCE = {
    "date": _set("time"),
    "identifier": _set("id index idx name firstname lastname initials unnamed hash md checksum"),
    "text": _set("path file filename filepath folder url note comment remark report description"),
}


def _words(heading: str) -> list[str]:
    """`StudyDate`, `study_dates` and `study date 2` all end in `date`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", heading))
    words = re.findall(r"[^\W\d_]+", spaced.casefold())
    known = _OUTCOMES.union(_OF_THE_FINDING, *_ALWAYS.values(), *_UNLESS_CIRCUMSTANCE.values())
    return [word if word in known else word.removesuffix("s") for word in words]


def is_circumstance(heading: str) -> bool:
    return not (_CIRCUMSTANCES | _STAFF).isdisjoint(_words(heading))


def share_a_circumstance(first: str, second: str) -> bool:
    return bool(_CIRCUMSTANCES.intersection(_words(first), _words(second)))


def holds_codes(heading: str) -> bool:
    words = _words(heading)
    return not (_CODED | _STAFF).isdisjoint(words[-1:]) or (
        words[-1:] in (["no"], ["number"]) and not _CODED.isdisjoint(words)
    )


def names_people(heading: str) -> bool:
    return not _STAFF.isdisjoint(_words(heading))


def reason_against(heading: str, labels: Collection[str]) -> str | None:
    """A key of `REASONS`, if the heading alone rules the column out. `labels` are the names of
    the classes and findings, as `column_key` gives them."""
    words = _words(heading)
    for reason, telling in _ALWAYS.items():
        if not telling.isdisjoint(words):
            return reason
    # `hospital_mortality` is an outcome, and `age_at_diagnosis` is not.
    if column_key(heading) in labels or ({*words[-1:]} & _OUTCOMES and "age" not in words):
        return "label"
    if "patient" in words and words[-1] in ("name", "id"):
        return "identifier"
    if not _CIRCUMSTANCES.isdisjoint(words):
        return None
    named = {label for label in labels if len(label) > 3}
    if not (_OUTCOMES | _OF_THE_FINDING | named).isdisjoint(words):
        return "label"
    if names_people(heading):
        return None
    return next((why for why, own in _UNLESS_CIRCUMSTANCE.items() if own & {*words}), None)
