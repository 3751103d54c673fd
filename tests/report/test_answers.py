import subprocess
import sys

import pytest
from report_runs import CLASSES, SECRET, copy_of

from heatproof.api.reporting import first_screen, page_of, source_of
from heatproof.errors import HeatproofError

ANALYSES = {
    "check": ("data sound", ["check", "classification"]),
    "focus": ("method can be trusted", ["focus", "verdict"]),
    "uncertainty": ("How stable", ["uncertainty"]),
    "bias": ("shortcut", ["bias", "shortcuts"]),
}


def answers(summary):
    return page_of(summary).first_screen(summary)


def about(summary, words):
    (found,) = [answer for answer in answers(summary) if words in answer.topic]
    return found


def test_the_data_answer_names_the_leak_the_size_shortcut_and_both_accuracies(runs, summary):
    predictions = runs["audit"].table("predictions")
    right = predictions["label"] == predictions["predicted"]
    leaked = predictions["leak"].notna()
    data = answers(summary)[0]
    assert (data.topic, data.status) == ("Is the data sound?", "serious")
    assert "6 of 54 test images have the same pixels" in data.text
    assert f"Image size alone tells {CLASSES[2]}" in data.text
    assert f"{right[leaked].mean():.0%} of the 6 leaked test images" in data.text
    assert f"{right[~leaked].mean():.0%} of the 48 unseen" in data.text
    assert "includes leaked images" in about(summary, "How often").advice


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


def test_data_passes_only_when_every_check_could_run(summary):
    summary["classification"]["slices"] = []
    check = summary["check"]
    check |= {"findings": [], "listed": 63, "leaked": {"exact": 0, "near": 0, "group": 0}}
    assert about(summary, "data sound").status == "good"
    gaps = [
        ({"leaked": {"exact": None, "near": None, "group": None}}, "Leaks were not checked"),
        ({"leaked": {"exact": 0, "near": 0, "group": None}}, "--group"),
        ({"metadata": []}, "Metadata was not checked"),
        ({"listed": 100_000}, "Of 100,000 images listed, 63 were checked"),
    ]
    for change, words in gaps:
        answer = about(summary | {"check": check | change}, "data sound")
        assert answer.status == "info"
        assert words in answer.text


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
