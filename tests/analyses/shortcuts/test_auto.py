"""The built-in vocabulary, in a space where each phrase has a direction that the test plants."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from cued_images import COLOURS, gullible, write_images

import heatproof as hp
from heatproof.analyses.shortcuts.attributes import vocabulary
from heatproof.analyses.shortcuts.attributes.auto import try_vocabulary
from heatproof.analyses.shortcuts.attributes.naming import name_for
from heatproof.analyses.shortcuts.attributes.page import KINDS
from heatproof.analyses.shortcuts.attributes.phrases import Phrases
from heatproof.analyses.shortcuts.attributes.scorers import Scorer
from heatproof.evidence.analysis import Findings
from heatproof.evidence.attributes.attribute import Cases, Labelled
from heatproof.evidence.attributes.results import AttributeSearch
from heatproof.evidence.image_text import unit
from heatproof.seeds import derive_seed

COUNT, WIDTH, NEUTRAL = 400, 2000, "an ultrasound image"
RANDOM = np.random.default_rng(0)
IDS = pd.Index([f"{number}.png" for number in range(COUNT)])
ILL = np.arange(COUNT) % 2 == 1
# On 85% of the well, and on 15% of the ill.
MARKED = ~ILL ^ (np.arange(COUNT) // 2 % 20 < 3)
SEVERITY = 1.5 * (ILL - 0.5) + RANDOM.normal(size=COUNT)
NOISE = RANDOM.normal(size=(COUNT, WIDTH)) / 100


def direction(words):
    return unit(np.random.default_rng(derive_seed(words)).normal(size=WIDTH))


CALIPERS, TUMOUR = direction("with measurement calipers"), direction("with a tumour")


def embed(texts):
    """The phrase about arrows is half about calipers, and that about blur half about a tumour."""

    def vector(text):
        if not text.startswith(f"{NEUTRAL} "):
            return direction(text)
        shared = CALIPERS if "arrows" in text else TUMOUR if "blurry" in text else 0
        return direction(NEUTRAL) + direction(text.removeprefix(f"{NEUTRAL} ")) + shared

    return np.array([vector(text) for text in texts])


class Planted(Phrases):
    texts = staticmethod(embed)


def phrases(*parts, classes=("well", "ill")):
    """Each part is how much of a direction each image has."""
    vectors = direction(NEUTRAL) + NOISE + sum(np.outer(amount, way) for amount, way in parts)
    rows = pd.DataFrame({"truth": ILL * 1, "unit": IDS, "taught": False, "pixel_hash": IDS}, IDS)
    scorer = Scorer("words", np.zeros(WIDTH), np.ones(WIDTH), np.zeros(WIDTH))
    bench = SimpleNamespace(model=SimpleNamespace(classes=classes))
    return Planted(rows, unit(vectors), scorer, bench, None)


def rows_for(space, odds):
    labelled = Labelled(IDS, np.arange(COUNT), np.c_[~ILL, ILL].astype(float))
    both = np.c_[-odds, odds]
    cases = Cases(labelled, both, both > 0, ("well", "ill"), True, 1, labelled, False)
    search = AttributeSearch(images=COUNT, units=COUNT, tested=[], not_tested=[])
    return [one.row for one in try_vocabulary(space, cases, search, (), Findings())[0]]


WITH_CALIPERS = (0.3 * (MARKED - 0.3), CALIPERS), (0.1 * SEVERITY, TUMOUR)


def test_the_planted_thing_is_suspected_once_for_the_class_that_has_it():
    (row,) = rows_for(phrases(*WITH_CALIPERS), SEVERITY - 3 * MARKED)
    assert (row.attribute, row.target, row.together_with) == ("calipers", "well", [])
    assert row.suspected and not row.confirmed
    assert row.link == pytest.approx(0.85)


def test_a_sound_model_follows_neither_the_mark_nor_a_phrase_that_means_the_disease():
    rows = rows_for(phrases(*WITH_CALIPERS), SEVERITY)
    assert [(row.attribute, row.verdict) for row in rows] == [("calipers", "not_followed")]


def test_a_thing_that_is_a_class_is_the_subject():
    space = phrases(*WITH_CALIPERS, classes=("calipers", "clean"))
    assert rows_for(space, SEVERITY - 3 * MARKED) == []


@pytest.mark.parametrize(
    ("has", "name"),
    [
        (MARKED, "calipers"),
        (~MARKED, "the absence of calipers"),
        (SEVERITY > 0, None),
        (ILL, None),
        (RANDOM.random(COUNT) < 0.5, None),
    ],
)
def test_a_finding_is_named_by_what_differs_inside_its_classes(has, name):
    assert name_for(phrases(*WITH_CALIPERS), pd.Series(has, IDS)) == name


def test_a_thing_without_a_phrase_or_that_no_image_shows_gets_no_name():
    unknown = direction("a thing that has no phrase") + 0.1 * CALIPERS
    assert name_for(phrases((0.3 * MARKED, unknown)), pd.Series(MARKED, IDS)) is None
    assert name_for(phrases((0.3 * (MARKED - 2), CALIPERS)), pd.Series(MARKED, IDS)) is None


def test_the_kind_is_photo_unless_another_is_clearly_nearer():
    faint = direction("anything") + 0.02 * direction(NEUTRAL)
    basis = np.array([direction(kind.neutral) for kind in vocabulary.kinds()])
    faint -= np.linalg.lstsq(basis, basis @ direction("anything"))[0]
    assert vocabulary.kind_of(faint[None], embed).name == "photo"
    assert vocabulary.kind_of(direction(NEUTRAL)[None], embed).name == "ultrasound"


def test_the_vocabulary_is_shipped_and_a_page_can_say_each_kind():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text("utf-8"))
    patterns = project["tool"]["setuptools"]["package-data"]["heatproof"]
    file = Path(vocabulary.__file__).with_suffix(".toml")
    assert any(file in file.parents[3].glob(pattern) for pattern in patterns)
    assert {kind.name for kind in vocabulary.kinds()} == set(KINDS)


@dataclass(frozen=True)
class SeesRedAsAnArrow:
    name: str = "planted"
    fingerprint: str = "planted"

    def of_texts(self, texts):
        return embed(texts)

    def of_pictures(self, pictures):
        red = [(np.abs(one - np.array(COLOURS["red"])).max(-1) < 30).mean() for one in pictures]
        arrows = direction("with arrows drawn on it")
        noise = [direction(one.tobytes().hex()) / 100 for one in pictures]
        return direction(NEUTRAL) + np.outer(10 * np.array(red), arrows) + noise

    def seconds_per_picture(self):
        return 0


def test_a_group_of_patches_is_named_by_what_random_patches_lack(tmp_path, monkeypatch):
    opener = "heatproof.analyses.shortcuts.attributes.asked.open_image_text"
    monkeypatch.setattr(opener, lambda *_, **__: SeesRedAsAnArrow())
    monkeypatch.setattr("heatproof.analyses.shortcuts.work._search_kinds", lambda *_: None)
    write_images(tmp_path / "data")
    options = {
        "only": "bias",
        "words": "auto",
        "expected": "a drawn box",
        "preset": "quick",
        "report": False,
        "progress": False,
    }
    run = hp.audit(tmp_path / "data", gullible(red=150), out=tmp_path / "run", **options)
    assert [one["guess"] for one in run.summary["bias"] if one["confirmed"]] == ["arrows"]
    assert run.summary["attribute_search"]["image_kind"] == "ultrasound"
