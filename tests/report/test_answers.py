import subprocess
import sys

import pytest
from report_runs import SECRET, copy_of

from heatproof.api.reporting import first_screen, page_of, source_of
from heatproof.errors import HeatproofError

ANALYSES = {
    "focus": ("method can be trusted", ["focus", "verdict"]),
    "uncertainty": ("How stable", ["uncertainty"]),
    "bias": ("shortcut", ["bias", "shortcuts"]),
}


def answers(summary):
    return page_of(summary).first_screen(summary)


def about(summary, words):
    (found,) = [answer for answer in answers(summary) if words in answer.topic]
    return found


def test_a_classification_warning_comes_first(summary):
    summary["classification"]["warning"] = "Accuracy is 3%: the class order is probably wrong."
    first = answers(summary)[0]
    assert (first.status, first.text) == ("serious", summary["classification"]["warning"])


@pytest.mark.parametrize("analysis", ANALYSES)
def test_what_did_not_run_is_unmeasured_and_says_why(summary, analysis):
    topic, keys = ANALYSES[analysis]
    summary |= dict.fromkeys(keys) | {"not_run": [{"analysis": analysis, "reason": "it rained."}]}
    answer = about(summary, topic)
    assert (answer.status, answer.text) == ("unmeasured", "Not measured: it rained.")


def test_without_labels_accuracy_is_unmeasured_and_comes_after_the_results(runs):
    summary = runs["unlabelled"].summary()
    unmeasured = [answer.status == "unmeasured" for answer in answers(summary)]
    assert unmeasured == sorted(unmeasured)
    assert about(summary, "How often").status == "unmeasured"


def test_answers_for_sharing_name_no_file(runs, tmp_path):
    reason = f"no mosaic could be scored; images/{SECRET}-1.png: it vanished."
    not_run = [{"analysis": "focus", "reason": reason}]
    folder = copy_of(runs["audit"], tmp_path / "run", verdict=None, not_run=not_run)
    assert SECRET in str(first_screen(folder))
    assert SECRET not in str(answers(source_of(folder, no_images=True).summary))


def test_an_edited_summary_is_named(runs, tmp_path):
    with pytest.raises(HeatproofError, match=r"summary\.json is damaged or was edited"):
        first_screen(copy_of(runs["audit"], tmp_path / "run", check={"findings": 3}))


def test_a_fault_of_ours_is_not_blamed_on_a_sound_folder(runs, monkeypatch):
    monkeypatch.setattr("heatproof.analyses.check.answer_page.unchecked", None)
    monkeypatch.setattr("heatproof.analyses.check.answer_page.sentences", None)
    with pytest.raises(TypeError):
        first_screen(runs["check"])


def test_answers_need_no_matplotlib():
    code = "import sys, heatproof.api.reporting; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
