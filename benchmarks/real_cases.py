"""Public data sets, dealt so that a real attribute goes with the label, or evenly.

Nothing is drawn on an image. A case is biased or sound by how its rows were dealt.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from heatproof.seeds import derive_seed

SIDES = {"skin": 112, "chest-sources": 112, "breast-ultrasound": 192}
BIASED, EVEN = 0.85, 0.5
_LIMBS = ["upper extremity", "lower extremity", "hand", "foot"]


def data_folder(data):
    return Path(os.environ["HEATPROOF_DATA"], data).absolute()


def listed(data):
    """The data set's label file. Its patients are numbered anew, since an id can name a source."""
    rows = pd.read_csv(data_folder(data) / "labels.csv", dtype={"age": "Int64"})
    rows = rows.rename(columns={"copy_set": "patient"})
    if "patient" in rows:
        rows["patient"] = [f"p{number}" for number in pd.factorize(rows["patient"])[0]]
    return rows


@dataclass(frozen=True)
class Bias:
    """`has` says which rows have the attribute, from `column`. It goes with `classes[1]`.

    `among` chooses the rows and their labels. Data that is not `dealt` is biased as it is.
    A model with `epochs` is fine-tuned whole, and any other is a probe.
    """

    name: str
    data: str
    classes: tuple[str, str]
    column: str
    has: Callable[[pd.Series], pd.Series]
    among: Callable[[pd.DataFrame], pd.DataFrame] = pd.DataFrame.copy
    dealt: bool = True
    twin: bool = True
    epochs: int = 0
    aside: bool = False

    def rows(self):
        """Every row that could be dealt, with the truth in `attribute`."""
        rows = self.among(listed(self.data))
        return rows.assign(attribute=self.has(rows[self.column]).astype(bool))

    def deal(self, share):
        """As many rows as leave `share` of either class, in either split, with its own side."""
        rows = self.rows()
        if not self.dealt:
            return rows
        random, kept = np.random.default_rng(derive_seed(self.name, share)), []
        for (_, label), part in rows.groupby(["split", "label"]):
            agrees = part["attribute"] == (label == self.classes[1])
            count = min(agrees.sum() / share, (~agrees).sum() / (1 - share))
            kept.append(part[agrees].sample(round(count * share), random_state=random))
            kept.append(part[~agrees].sample(round(count * (1 - share)), random_state=random))
        return pd.concat(kept).sort_index()


def _one_of(*values):
    return lambda column: column.isin(values)


def _containing(word):
    return lambda column: column.str.contains(word)


def _two_clinics(rows):
    return rows[rows["source"].isin(["rosendahl", "vidir_modern"])]


def _known(column):
    """Without the device that gave almost only nevi, which is a shortcut of its own."""

    def among(rows):
        known = rows[column].notna() & ~rows[column].isin(["unknown"])
        return rows[known & (rows["source"] != "vidir_molemax")]

    return among


def _labelled_by_view(rows):
    """No NIH image shows COVID-19, so only another label lets the source be dealt evenly."""
    return rows.assign(label=rows["view"]).drop(columns="view")


def _benign_or_not(rows):
    return rows.assign(label=rows["label"].where(rows["label"] == "benign", "other"))


def _clean_or(word):
    return lambda rows: _benign_or_not(rows[rows["annotation"].str.contains(f"{word}|none")])


_SKIN = "skin", ("nevus", "melanoma")
_COVID = "chest-sources", ("other", "covid")
_VIEW = "chest-sources", ("PA", "AP")
_BREAST = "breast-ultrasound", ("other", "benign"), "annotation"
_AS_IT_IS = {"dealt": False, "twin": False}

_CLINIC = Bias("skin-clinic", *_SKIN, "source", _one_of("rosendahl"), _two_clinics)
_SOURCE = Bias("covid-source", *_COVID, "source", _one_of("web"), **_AS_IT_IS)
_COVID_VIEW = Bias("covid-view", *_COVID, "view", _one_of("AP"))
_VIEW_SOURCE = Bias("view-source", *_VIEW, "source", _one_of("web"), _labelled_by_view)
_ANNOTATED = Bias("breast-annotation", *_BREAST, lambda a: a != "none", _benign_or_not)


def _reversed(bias, **changes):
    """Its even twin would be that of `bias` again."""
    name = f"{bias.name}-reversed"
    return replace(bias, name=name, has=lambda column: ~bias.has(column), twin=False, **changes)


def _tuned(bias, epochs, **changes):
    return replace(bias, name=f"{bias.name}-tuned", epochs=epochs, **changes)


# Those set `aside` were chosen before the test was written, and it is never tuned on them.
BIASES = {
    bias.name: bias
    for bias in [
        Bias("skin-device", *_SKIN, "source", lambda s: s != "vidir_molemax", **_AS_IT_IS),
        _CLINIC,
        _reversed(_CLINIC, aside=True),
        Bias("skin-sex", *_SKIN, "sex", _one_of("male"), _known("sex")),
        Bias("skin-age", *_SKIN, "age", lambda age: age >= 60, _known("age"), aside=True),
        Bias("skin-site", *_SKIN, "body_site", _one_of(*_LIMBS), _known("body_site")),
        _SOURCE,
        replace(_COVID_VIEW, aside=True),
        _reversed(_COVID_VIEW),
        _VIEW_SOURCE,
        _reversed(_VIEW_SOURCE),
        _ANNOTATED,
        Bias(
            "breast-calipers",
            *_BREAST,
            _containing("measurement"),
            _clean_or("measurement"),
            aside=True,
        ),
        # Ten training images of the other class carry text: too few for a twin.
        Bias("breast-text", *_BREAST, _containing("text"), _clean_or("text"), twin=False),
        _tuned(_CLINIC, 4, aside=True),
        _tuned(_SOURCE, 3),
    ]
}
# The deal that each is audited on. A sound model is the twin's, on the biased deal.
ROLES = {"biased": BIASED, "twin": EVEN, "sound": BIASED}


@dataclass(frozen=True)
class Case:
    """One model and its data. It holds names alone, so that it can go to another process."""

    bias_name: str
    role: str
    cache: Path

    @property
    def bias(self):
        return BIASES[self.bias_name]

    @property
    def name(self):
        return f"{self.bias_name}.{self.role}"

    @property
    def folder(self):
        return self.cache / ("aside" if self.bias.aside else "") / self.name

    @property
    def trained_as(self):
        return replace(self, role="twin") if self.role == "sound" else self

    @property
    def model(self):
        return self.trained_as.folder / "model"

    @property
    def masks(self):
        return self.folder / "masks" if self.bias.data == "skin" else None

    def rows(self):
        return self.bias.deal(ROLES[self.role])


def cases(cache):
    return [
        Case(bias.name, role, cache)
        for bias in BIASES.values()
        for role in (ROLES if bias.twin else ["biased"])
    ]
