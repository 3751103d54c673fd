"""What a reader sees of a repair. The scores before and after are planted."""

import json
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from planted_scores import (
    BIASED,
    COLUMN,
    COUNT,
    ILL,
    LINKED,
    OURS,
    SOUND,
    THEIRS,
    cases,
    evaluate,
)
from planted_scores import attribute as two_groups
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import heatproof as hp
from heatproof.analyses.shortcuts.wording import noun
from heatproof.api.reporting import source_of
from heatproof.evidence.attributes.testing import put_to_test
from heatproof.files import plain
from heatproof.repairing.attribute_sentences import figures
from heatproof.repairing.offer import for_confirmed
from heatproof.repairing.page import PAGE
from heatproof.repairing.results import CuredAttribute, ToCollect
from heatproof.store.folder import RunFolder

STORED = Path(__file__).parents[1] / "fixtures/format-3/repair"
PHRASE = "zqphrase <u>"


def cured(odds=SOUND, name=COLUMN, origin="column", **verdict):
    attribute = two_groups(name, LINKED, origin)
    values = attribute.values.map({"a": OURS, "b": THEIRS})
    attribute = replace(attribute, values=values, stated=("ill", (OURS,)))
    before, after = (put_to_test([attribute], cases(own))[0][0].row for own in (BIASED, odds))
    fields = {"finding": 1, "kind": "attribute", "target": "ill", "source": "healthy"}
    fields |= {"description": name, "before": before, "after": after, "collect": []}
    fields |= {"repaired": True, "failed": [], "doubt": None, "auroc_within_change": None}
    return CuredAttribute(**fields | verdict)


def summary_of(*attributes, odds=SOUND, **changes):
    summary = json.loads((STORED / "summary.json").read_text())
    summary["model"]["classes"] = ["healthy", "ill"]
    before, after = (
        {"accuracy": np.mean((own > 0) == ILL), "low": 0.6, "high": 0.9} for own in (BIASED, odds)
    )
    summary["repair"] |= {"cues": [], "fresh": None, "cure": "head", "attributes": attributes}
    summary["repair"] |= {"accuracy": {"images": COUNT, "before": before, "after": after}}
    summary["repair"] |= {"repaired": attributes[0].repaired, **changes}
    return plain(summary)


def run_of(summary, root):
    folder = shutil.copytree(STORED, root / "run")
    (folder / "summary.json").write_text(json.dumps(summary))
    return hp.open_run(folder)


def test_the_verdict_gives_the_worst_cell_and_says_why_the_overall_figure_fell():
    verdict, accuracy, _ = PAGE.first_screen(summary_of(cured()))
    assert verdict.text.startswith(f"Repaired. The model no longer follows “{COLUMN}”.")
    cells = ILL & ~LINKED, ~ILL & LINKED
    worst = min(cells, key=lambda cell: ((BIASED > 0) == ILL)[cell].mean())
    old, new = (((odds > 0) == ILL)[worst].mean() for odds in (BIASED, SOUND))
    said = figures(cured())
    assert f"{old:.0%} right before, and {new:.0%} now." in said
    assert "loses most on the 170 images" in said
    old, new = (roc_auc_score(ILL, odds) for odds in (BIASED, SOUND))
    assert f"from {old:.3f} to {new:.3f}. A fall is to be expected" in accuracy.text


def test_a_fall_is_excused_only_if_there_was_one_and_the_shortcut_explains_it():
    better, broken = SOUND + 9 * (ILL - 0.5), SOUND - 1.4 * (ILL - 0.5)
    rose = PAGE.first_screen(summary_of(cured(better), odds=better))[1]
    assert "fall" not in rose.text
    lost = cured(broken, repaired=False, failed=["auroc"])
    verdict, fell, weights = PAGE.first_screen(summary_of(lost, odds=broken))
    assert verdict.status == "serious" and "Do not use" in weights.text
    assert "does not explain" in fell.text and "expected" not in fell.text


def test_without_new_weights_it_says_what_to_collect_and_offers_no_weights(tmp_path):
    wanted = [ToCollect(to="repair", class_="ill", with_value=False, have=0, more=20)]
    one = cured(repaired=None, doubt="untrained", after=None, collect=wanted)
    summary = summary_of(one, cure=None, audit_command="")
    verdict, collect = PAGE.first_screen(summary)
    assert verdict.text.startswith("Nothing was changed.")
    assert (
        f"training split at least 20 cases labelled ill where “{COLUMN}” is {THEIRS}"
        in collect.text
    )
    assert "weights.safetensors" not in run_of(summary, tmp_path).write_report().read_text()


def test_the_verdict_names_an_empty_cell():
    wanted = [ToCollect(to="prove", class_="ill", with_value=False, have=0, more=50)]
    verdict = PAGE.first_screen(summary_of(cured(repaired=None, doubt="few", collect=wanted)))[0]
    said = verdict.actions[0].detail
    assert f"Nothing is known of cases labelled ill where “{COLUMN}” is {THEIRS}." in said


def test_several_attributes_each_get_their_verdict_and_the_worst_its_details():
    kept = cured(BIASED, "age", repaired=False, failed=["pull"])
    verdict = PAGE.first_screen(summary_of(cured(name="site"), kept, repaired=False))[0]
    assert verdict.text.startswith(
        "Only partly repaired. “site” is repaired; “age” is not repaired."
    )
    assert [action.sentence for action in verdict.actions] == ["The model still follows “age”."]


def test_a_failed_repair_opens_with_what_is_left_and_its_maps_before_and_after(visit, tmp_path):
    summary = json.loads((STORED / "summary.json").read_text())
    summary["repair"]["method"] = "gradcam"
    cue = summary["repair"]["cues"][0]
    page = visit(run_of(summary, tmp_path).write_report())
    left = f"the probability of {cue['target']} by {cue['after']['effect']:+.2f}."
    assert (
        page.locator(".card h3").first.inner_text()
        == f"The {noun(cue['kind'])} still changes {left}"
    )
    assert "Do not use these weights" in page.inner_text("#verdict")
    assert f"Grad-CAM for {cue['target']}: before, after" in page.inner_text("#verdict .maps")
    captions = page.locator("#figure-verdict-maps .tile:has(img)").all_inner_texts()
    assert [caption.partition(":")[0] for caption in captions] == ["Before", "After"]


def test_the_proof_of_an_inferred_attribute_is_said_to_be_of_its_score():
    for origin, says_so in (("frame", True), ("words", True), ("column", False)):
        verdict = PAGE.first_screen(summary_of(cured(origin=origin)))[0]
        assert ("may still follow the" in verdict.text) == says_so


def test_the_chart_has_each_cells_accuracy_before_and_after(tmp_path):
    before, after = run_of(summary_of(cured()), tmp_path).figure("attribute-1-cells").axes[0].lines
    cells = [label & group for label in (ILL, ~ILL) for group in (LINKED, ~LINKED)]
    for dots, odds in ((before, BIASED), (after, SOUND)):
        assert list(dots.get_xdata()) == [((odds > 0) == ILL)[cell].mean() for cell in cells]


def test_users_text_stays_text_and_is_not_shared(tmp_path, no_charts):
    wanted = [ToCollect(to="prove", class_="ill", with_value=False, have=3, more=20)]
    one, phrase = cured(repaired=None, doubt="few", collect=wanted), cured(SOUND, PHRASE, "words")
    left = {**vars(phrase), "reason": "it was not among those to repair.", "row": phrase.before}
    summary = summary_of(one, phrase, left_alone=[left], weights="zqhome/weights.safetensors")
    run = run_of(summary, tmp_path)
    page = run.write_report().read_text()
    assert "zqphrase &lt;u&gt;" in page and not re.search(r"zq\S* (site )?<[biu]>", page)
    shared = run.write_report(no_images=True).read_text() + (run.path / "summary.md").read_text()
    assert re.findall(r".{,40}(?:zq|\bill\b).{,20}", shared) == []
    assert "is group 2" in shared and "withheld" not in shared.partition("<nav")[0]


@pytest.mark.parametrize(("odds", "offers"), [(BIASED, 1), (SOUND, 0)])
def test_an_audit_offers_the_command_only_for_a_confirmed_shortcut(tmp_path, odds, offers):
    run = evaluate(tmp_path, {"site": np.where(LINKED, "a", "b")}, {"prob_ill": expit(odds)})
    words = [tmp_path / "l.csv", "--model", "MODEL", "--cues", run.path]
    wanted = shlex.join(["heatproof", "repair", *map(str, words)])
    assert for_confirmed(source_of(RunFolder(run.path))) == [wanted] * offers
