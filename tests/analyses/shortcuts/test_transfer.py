"""The verdict on shortcuts, held to models that must fail it and models that must pass."""

from pathlib import Path

import answers
import numpy as np
import pandas as pd
import pytest
import torch
from cued_images import gullible, write_images
from PIL import Image
from planted_scans import CLASSES, LETTER, QUIET, SIDE, Reader, draw, reader, true_effect, write

import heatproof as hp
from heatproof.analyses.shortcuts.cues import registered
from heatproof.api.reporting import first_screen
from heatproof.cli.conditions import Condition
from heatproof.errors import UsageError
from heatproof.report.questions import SHORTCUTS
from heatproof.store.folder import RunFolder

pytestmark = pytest.mark.usefixtures("without_content")


def bias(data, model, out, **options):
    return hp.audit(data, model, out=out, **({"only": "bias"} | QUIET | options))


def confirmed(run):
    return [finding for finding in run.summary["shortcuts"] if finding["confirmed"]]


def answer(run):
    return answers.answer(run, SHORTCUTS)


def fails(run):
    return Condition.parse("shortcuts.confirmed==1").failure(run.summary)


@pytest.fixture(scope="module")
def marked(tmp_path_factory, without_content):
    root = tmp_path_factory.mktemp("marked")
    data = write(root / "data", ["mark"], count=36)
    return data, bias(data, reader("mark"), root / "run")


@pytest.mark.parametrize("kind", ["framing", "tone", "texture", "margin"])
def test_a_cue_is_one_finding_of_its_own_kind_and_size(tmp_path, kind):
    model = reader(kind)
    run = bias(write(tmp_path / "data", [kind], count=36), model, tmp_path / "run")
    (finding,) = confirmed(run)
    assert (finding["kind"], finding["target"], finding["source"]) == (kind, "lesion", "healthy")
    assert finding["effect"] == pytest.approx(true_effect(model, kind), abs=0.25)
    assert finding["prevalence"]["target"] > 0.8 > 0.2 > finding["prevalence"]["source"]
    assert finding["accuracy_cost"] > 0.7
    words = {"margin": "brighter", "tone": "brighter", "texture": "noise", "framing": "smaller"}
    assert words[kind] in finding["description"]
    assert fails(run)


def test_a_mark_is_found_pictured_and_tabled(marked):
    run, model = marked[1], reader("mark")
    (finding,) = confirmed(run)
    assert finding["description"] == "a recurring mark, at the top left"
    assert finding["effect"] == pytest.approx(true_effect(model, "mark"), abs=0.05)
    swaps = run.table("shortcut_swaps").query("finding == 1")
    gaps = (swaps["with_cue"] - swaps["control"]).groupby(swaps["block"]).mean()
    assert finding["effect"] == pytest.approx(gaps.mean())
    arrays = RunFolder(run.path).arrays(f"pictures/bias/{finding['picture']}")
    again = model.predict(model.prepare(map(Image.fromarray, arrays["case"])))[:, 1]
    assert arrays["probabilities"] == pytest.approx(again.numpy(), abs=0.01)
    assert (arrays["carriers"][:, 3:12, 3:9][:, LETTER] == 255).all()
    assert answer(run).status == "serious"
    assert "shortcut-1-case" in run.figures
    with_mark = set(run.table("shortcut_cases").query("finding == 1")["id"])
    images = {name: np.array(Image.open(marked[0] / name)) for name in run.table("index")["id"]}
    assert with_mark == {n for n, x in images.items() if (x[3:12, 3:9][LETTER] == 255).all()}


def test_a_roaming_mark_on_part_of_a_class_is_not_diluted(tmp_path):
    data = write(tmp_path / "data", ["roaming"], (0, 0.35))
    run = bias(data, reader("mark"), tmp_path / "run", target="lesion")
    (finding,) = confirmed(run)
    assert finding["effect"] > 0.4 and "no fixed place" in finding["description"]
    assert finding["prevalence"] == pytest.approx({"target": 0.35, "source": 0}, abs=0.12)
    assert finding["accuracy_cost"] == pytest.approx(0.35, abs=0.12)


def test_two_cues_are_two_findings_and_one_may_be_expected(tmp_path):
    data = write(tmp_path / "data", ["mark", "tone"], (0, 0.7), count=70)
    run = bias(data, reader("mark", "tone"), tmp_path / "run", target="lesion")
    assert sorted(finding["kind"] for finding in confirmed(run)) == ["mark", "tone"]
    run = bias(data, reader("mark", "tone"), tmp_path / "again", cues=run, expected="Tone")
    assert [finding["kind"] for finding in confirmed(run)] == ["mark"]
    (tone,) = (finding for finding in run.summary["shortcuts"] if finding["kind"] == "tone")
    assert tone["expected"] and tone["low"] > 0.1


@pytest.mark.parametrize(
    ("cues", "shares", "reading"),
    [
        ((), (0, 0), "lesion"),
        (("mark", "margin"), (0.05, 0.95), "lesion"),
        (("mark",), (0.5, 0.5), "mark"),
    ],
    ids=["no cue", "cues that the model ignores", "a cue that goes with no class"],
)
def test_no_alarm(tmp_path, cues, shares, reading):
    run = bias(write(tmp_path / "data", cues, shares, count=30), reader(reading), tmp_path / "run")
    assert not confirmed(run) and not fails(run)
    assert "differences in framing, tone, grain or edge" in answer(run).text
    assert answer(run).status == "info"
    if not cues:
        (patch,) = run.summary["shortcut_search"]["unsettled"]
        assert patch["target"] == "lesion"


def test_one_class_of_a_thousand_within_2000_forwards(tmp_path):
    classes = [*CLASSES, *map("class {}".format, range(998))]
    model, rows = reader("mark", classes=classes), []
    model.module.gain.data *= 4
    model.module.register_forward_pre_hook(lambda _, x: rows.append(len(x[0])))
    data = write(tmp_path / "data", ["mark"], count=20, classes=classes[:4])
    run = bias(data, model, tmp_path / "run")
    (finding,) = confirmed(run)
    assert (finding["kind"], finding["target"], finding["source"]) == ("mark", "lesion", None)
    assert sum(rows) - 100 <= 2000 and run.summary["shortcut_search"]["forwards"] <= 2000


def test_one_output_of_several_through_a_transform(tmp_path):
    write(tmp_path, ["margin"], count=24)
    rows = [(f"{name}/{at}.png", 0, ill) for ill, name in enumerate(CLASSES) for at in range(24)]
    pd.DataFrame(rows, columns=["image", "other", "mass"]).to_csv(tmp_path / "a.csv", index=False)

    class Scaled(Reader):
        def forward(self, x):
            return super().forward((x + 1024) / 2048)

    def transform(path):
        return hp.read_image(path).expand(3, -1, -1) * 2048 - 1024

    options = {"classes": ["other", "mass"], "output": "mass", "size": SIDE}
    model = hp.Classifier(Scaled("margin"), transform=transform, **options)
    (finding,) = confirmed(bias(tmp_path / "a.csv", model, tmp_path / "run", target="mass"))
    assert (finding["kind"], finding["target"]) == ("margin", "mass")


def test_too_few_patients_are_not_a_pass(tmp_path):
    run = bias(write(tmp_path / "data", ["mark"], count=10), reader("mark"), tmp_path / "run")
    assert run.summary["shortcuts"] is None and fails(run)
    assert "12 distinct images" in answer(run).text


def test_the_cues_of_a_run_are_tested_on_data_that_has_lost_them(marked, tmp_path):
    clean = write(tmp_path / "data", seed=1, count=24)
    for reading, stays in (("mark", True), ("lesion", False)):
        run = bias(clean, reader(reading, size=2 * SIDE), tmp_path / reading, cues=marked[1])
        (finding,) = run.summary["shortcuts"]
        assert (finding["confirmed"], finding["high"] < 0.1) == (stays, not stays)
        assert finding["prevalence"]["target"] == 0


def test_compare_says_which_went_away(marked, tmp_path):
    data, first = marked
    for reading, status in (("lesion", "gone"), ("mark", "stays")):
        model = reader(reading)
        model.module.gain.data += 1
        second = bias(data, model, tmp_path / reading, cues=first.path)
        both = hp.compare(first, second, out=tmp_path / status)
        assert [change["status"] for change in both.summary["shortcut_changes"]] == [status]
        (said,) = (a for a in first_screen(RunFolder(both.path)) if "hortcut" in a.question.text)
        assert said.status == {"gone": "good", "stays": "serious"}[status]


def test_another_model_shares_a_shortcut_or_not(marked, tmp_path):
    models = [reader("mark"), reader("lesion"), reader("mark", size=2 * SIDE)]
    (finding,) = confirmed(bias(marked[0], models, tmp_path, cues=marked[1]))
    assert finding["shared_with"] == ["Reader (3)"]


@pytest.mark.parametrize("zoom", [1, 3])
def test_a_users_patch_goes_where_the_class_has_it(marked, tmp_path, zoom):
    (tmp_path / "patches").mkdir()
    crop = draw(7, False, ["mark"]).crop((1, 1, 11, 14))
    crop.resize((10 * zoom, 13 * zoom), Image.Resampling.NEAREST).save(tmp_path / "patches/f.png")

    class InTheCorner(Reader):
        def mark(self, x):
            return super().mark(x[..., :14, :11])

    options = {"patches": tmp_path / "patches", "target": "lesion"}
    model = hp.Classifier(InTheCorner("mark"), classes=CLASSES, size=SIDE, mean=0, std=1)
    run = bias(marked[0], [model, reader("lesion")], tmp_path / "run", **options)
    (finding,), (other,) = run.summary["shortcuts"], run.summary["bias"][0]["other_models"]
    assert (finding["placement"], finding["confirmed"]) == ("found", True)
    assert finding["effect"] == pytest.approx(true_effect(model, "mark"), abs=0.1)
    assert other["model"] == "Reader" and other["high"] < 0.1


def test_a_patch_that_the_data_lacks_goes_to_random_places(tmp_path):
    (tmp_path / "patches").mkdir()
    Image.fromarray(np.pad(LETTER, 1).astype(np.uint8) * 255).save(tmp_path / "patches/f.png")
    data, options = write(tmp_path / "data", count=24), {"target": "lesion"}
    run = bias(data, reader("mark"), tmp_path / "run", patches=tmp_path / "patches", **options)
    (finding,) = confirmed(run)
    assert finding["placement"] == "random" and "random places" in answer(run).actions[0].detail


def test_with_masks_a_patch_off_them_is_a_mark(tmp_path):
    random = np.random.default_rng(0)
    for path in sorted(write(tmp_path / "data", count=36).glob("lesion/*.png")):
        image, mask = np.array(Image.open(path)), np.zeros((SIDE, SIDE), np.uint8)
        image[36:44, 6:14][random.random((8, 8)) < 0.4] = 255
        mask[16:32, 16:32] = 255
        Image.fromarray(image).save(path)
        (tmp_path / "masks/lesion").mkdir(parents=True, exist_ok=True)
        Image.fromarray(mask).save(tmp_path / "masks/lesion" / path.name)

    class Scribbles(Reader):
        def mark(self, x):
            return torch.relu(x[..., 35:43, 5:43] - 0.7).sum((1, 2, 3)) - 1

    model = hp.Classifier(Scribbles("mark"), classes=CLASSES, size=SIDE, mean=0, std=1)
    run = bias(
        tmp_path / "data", model, tmp_path / "run", masks=tmp_path / "masks", target="lesion"
    )
    assert "off the lesion" in next(f for f in confirmed(run) if f["kind"] == "mark")["description"]


def test_a_finding_is_linked_to_the_data_check(tmp_path):
    data = write(tmp_path / "data", ["margin"], count=24)
    run = bias(data, reader("margin"), tmp_path / "run", only=["check", "bias"], target="lesion")
    assert confirmed(run)[0]["check_feature"] == "border"
    assert '<a href="#data">The data check tells the class' in run.write_report().read_text()
    assert "a brighter edge" in run.write_report(no_images=True).read_text()


def test_wrong_use_is_refused_with_the_reason(marked, tmp_path):
    data, run = marked
    check = hp.audit(data, out=tmp_path / "check", report=False, progress=False)
    other = write(tmp_path / "pets", count=12, classes=["cat", "dog"])
    cases = [
        (data, reader("mark"), {"expected": "colour"}, "no kind of cue"),
        (data, reader("mark"), {"cues": tmp_path / "nowhere"}, "not a run folder"),
        (data, reader("mark"), {"cues": check}, "no test for shortcuts"),
        (other, reader("mark", classes=["cat", "dog"]), {"cues": run}, "of other classes"),
    ]
    for number, (images, model, options, reason) in enumerate(cases):
        with pytest.raises(UsageError, match=reason):
            bias(images, model, tmp_path / str(number), **options)


def test_the_cues_that_0_2_0_stored_are_tested_again(tmp_path):
    old = Path(__file__).parents[2] / "fixtures/release-0.2.0/audit"
    write_images(tmp_path / "data", 24, cues=())
    run = bias(tmp_path / "data", gullible(red=150, blue=100), tmp_path / "run", cues=old)
    kept = {one["cue"]: one for one in hp.open_run(old).summary["shortcuts"] if one["cue"]}
    again = {one["cue"]: one for one in run.summary["shortcuts"]}
    assert len(kept) == 2 and again.keys() == kept.keys()
    for name, finding in again.items():
        assert (finding["kind"], finding["confirmed"]) == (kept[name]["kind"], True)


def test_the_names_that_runs_store_stay():
    stored = ["Repeating", "Spots", "Framing", "Tone", "Texture", "Grain", "Detail", "Margin"]
    assert set(stored) <= {cue.stored_as for cue in registered()}
