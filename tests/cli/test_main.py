import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import toy
from time_savers import few_cases, no_charts, no_curves, no_near_copies  # noqa: F401

import heatproof as hp
from heatproof.analyses.stability import stages as stability
from heatproof.cli.main import main


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return str(toy.write(tmp_path_factory.mktemp("toy") / "images", 4))


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_help_does_not_load_the_heavy_libraries():
    code = "import sys; from heatproof.cli.main import main; main(['audit', '--help']);"
    code += "assert not {'torch', 'numpy', 'pandas'} & set(sys.modules)"
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert "--mosaics-per-class" in result.stdout


def test_json_is_alone_on_stdout_and_the_stored_command_reproduces_the_run(data, capsys):
    assert (
        main(["focus", data, *toy.FLAGS, "--mosaics-per-class", "2", "--out", "a", "--json"]) == 0
    )
    summary = json.loads(capsys.readouterr().out)
    assert summary == hp.open_run("a").summary
    assert summary["focus"][0]["mean"] > 0.95
    command = json.loads(Path("a/manifest.json").read_text())["command"]
    assert main([*shlex.split(command)[1:], "--out", "b"]) == 0
    toy.assert_same_tables("a", "b")


@pytest.mark.parametrize(
    ("condition", "status"),
    [("classification.accuracy<0.9", 0), ("classification.accuracy>0.9", 3), ("focus.low<0", 3)],
)
def test_fail_if_sets_the_status(data, condition, status):
    assert main(["explain", data, *toy.FLAGS, "--limit", "3", "--fail-if", condition]) == status


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--method", "gradcan"], "unknown method"),
        (["--layer", "layer9"], "layer9"),
        (["--dropout", "1"], "[0, 1)"),
        (["--dropout", "0"], "identical"),
        (["--dropout", "often"], "not a rate"),
        (["--passes", "100000"], "1,000"),
        (["--rule", "mean"], "unknown rule"),
        (["--classes", "a,b,c"], "no class for the labels"),
        (["--split", "val"], "no split"),
        (["--limit", "0"], "--limit"),
        (["--max-memory", "lots"], "--max-memory"),
        (["--negative-class", "mauve"], "mauve"),
        (["--fail-if", "import os"], "condition"),
        (["--only", "everything"], "unknown analysis"),
        (["--colour"], "--colour"),
    ],
)
def test_wrong_use_gets_one_line(data, capsys, words, cause):
    assert main(["audit", data, *toy.FLAGS, *words]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["audit", "nowhere", *toy.FLAGS], "does not exist"),
        (["audit", ".", *toy.FLAGS], "no images"),
        (["audit", ".", "--model", "resnet81"], "resnet81"),
        (["focus", "."], "give --model"),
        (["report", "."], "not a run folder"),
    ],
)
def test_a_wrong_path_or_model_gets_one_line(capsys, words, cause):
    assert main(words) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line


def test_ctrl_c_says_how_to_go_on(data, capsys, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(stability, "draw_samples", interrupt)
        assert main(["uncertainty", data, *toy.FLAGS]) == 130
    assert "same command resumes" in capsys.readouterr().err
    assert main(["uncertainty", data, *toy.FLAGS]) == 0
    assert len(list(Path("runs").iterdir())) == 1


def test_a_user_s_text_stays_text_in_the_terminal(tmp_path, capsys):
    data = toy.write(tmp_path / "data", 2)
    (data / "red" / "[bold]\x1b[31m.png").touch()
    assert main(["check", str(data)]) == 0
    printed = capsys.readouterr().out
    assert r"[bold]\x1b[31m.png" in printed
    assert "\x1b" not in printed


def test_report_compare_and_review_need_neither_data_nor_model(tmp_path):
    data = toy.write(tmp_path / "data", 4, hard=2)
    assert (
        main(["uncertainty", str(data), *toy.FLAGS, "--rule", "rep", "--rule", "otp", "--out", "a"])
        == 0
    )
    data.rename(tmp_path / "moved")
    for words in (["report", "a"], ["compare", "a"], ["review", "a"]):
        assert main([*words, "--out", words[0]]) == 0
        assert "<html" in Path(words[0], "report.html").read_text()
