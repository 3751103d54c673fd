import subprocess
import sys

import pytest
from report_runs import CLASSES, SECRET, copy_of

from heatproof.api import left_out
from heatproof.api.reporting import first_screen, page_of, source_of
from heatproof.data.labels.locating import UNLISTED
from heatproof.errors import HeatproofError
from heatproof.report.questions import DATA, HEATMAPS, PERFORMANCE, SET_UP, SHORTCUTS, STABILITY
from heatproof.report.verdict import Verdict

ANALYSES = {
    "check": (DATA, ["check", "classification", "skipped"]),
    "focus": (HEATMAPS, ["focus", "verdict", "localisation", "faithfulness"]),
    "uncertainty": (STABILITY, ["uncertainty"]),
    "bias": (SHORTCUTS, ["bias", "shortcuts"]),
}


def answers(summary):
    return page_of(summary).first_screen(summary)


def reply(summary, question):
    (found,) = [one for one in Verdict.of(answers(summary)).replies if one.question == question]
    return found


def test_a_wrong_set_up_comes_first(summary):
    warning = "Accuracy is 3%: the class order is probably wrong."
    summary["classification"] |= {"warning": warning, "fitting_order": CLASSES[::-1]}
    assert "wrong order" in Verdict.of(answers(summary)).actions[0].sentence
    assert reply(summary, SET_UP).texts == [warning]


@pytest.mark.parametrize("analysis", ANALYSES)
def test_what_did_not_run_is_unmeasured_and_says_why(summary, analysis):
    question, keys = ANALYSES[analysis]
    not_run = [{"analysis": analysis, "reason": "it rained."}]
    summary = {key: summary[key] for key in summary if key not in keys} | {"not_run": not_run}
    found = reply(summary, question)
    assert found.status == "unmeasured"
    assert found.texts[0].startswith("Not measured: it rained.")


def test_without_labels_performance_is_unmeasured(runs):
    assert reply(runs["unlabelled"].summary(), PERFORMANCE).status == "unmeasured"


def test_leaks_that_only_the_predictions_show_are_a_warning(summary):
    summary |= {"check": None, "skipped": []}
    assert reply(summary, DATA).status in ("warning", "serious")
    summary["classification"]["slices"] = []
    assert reply(summary, DATA).status == "unmeasured"


@pytest.mark.parametrize("no_images", [False, True])
def test_a_damaged_file_is_a_warning_and_one_that_is_not_listed_is_none(runs, tmp_path, no_images):
    def told(name, reason):
        skipped = [{"path": "a.png", "reason": reason}]
        folder = copy_of(runs["check"], tmp_path / name, skipped=skipped)
        (found,) = left_out.PAGE.first_screen(source_of(folder, no_images).summary)
        return found.status, found.text.partition(".")[0]

    assert told("damaged", "no picture.") == ("warning", "1 item could not be used")
    assert told("unlisted", UNLISTED) == ("info", "The label file does not list 1 other image")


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
