import json

import pandas as pd
import pytest
import toy
from time_savers import no_charts, no_guesses, no_near_copies  # noqa: F401

import heatproof as hp
from heatproof.analyses import ANALYSES
from heatproof.api.steps import cheapest_first
from heatproof.cli.main import main
from heatproof.cli.printing import print_run
from heatproof.evidence.analysis import Plan
from heatproof.evidence.predicting import PredictStage
from heatproof.terminal import Terminal


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return toy.write_with_wrong_labels(tmp_path_factory.mktemp("toy"))


def live(printed):
    """Each answer's mark, and its line without the time."""
    lines = (line for line in printed.err.splitlines() if line.startswith(("So far", "Update")))
    return [(line[:6], line[7:].partition("  (")[0]) for line in lines]


def test_answers_come_early_change_openly_and_end_as_the_verdict(
    planted, tmp_path, capsys, monkeypatch
):
    compute = PredictStage.compute
    monkeypatch.setattr(
        PredictStage, "compute", lambda *given: Terminal().say("Forward") or compute(*given)
    )
    options = {"only": ["check", "evaluate"], "out": tmp_path, "report": False}
    print_run(hp.audit(planted, toy.classifier(), **options))
    printed = capsys.readouterr()
    assert printed.err.index("So far Data") < printed.err.index("Forward")
    (_, data), (_, performance), (mark, update) = told = live(printed)
    assert mark == "Update" and "doubted" not in data
    assert f"{len(toy.WRONG_LABELS)} doubted labels" in update
    assert {update, performance} < set(printed.out.splitlines())

    hp.audit(planted, toy.classifier(), **options)
    resumed = capsys.readouterr()
    assert live(resumed) == told and "Forward" not in resumed.err
    hp.audit(planted, toy.classifier(), progress=False, **options)
    assert capsys.readouterr() == ("", "")


def test_a_single_command_does_not_say_twice_what_it_ends_with(planted, tmp_path, capsys):
    words = [str(planted), *toy.FLAGS, "--out", str(tmp_path), "--json"]
    assert main(["evaluate", *words]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["evaluate"] and not live(printed)


def test_each_of_several_outputs_names_itself(planted, tmp_path, capsys):
    rows = pd.read_csv(planted.with_name("clean.csv"))
    rows = rows.assign(**{name: (rows["label"] == name).astype(int) for name in toy.CLASSES})
    rows.drop(columns="label").to_csv(table := planted.with_name("findings.csv"), index=False)
    options = {"only": "explain", "limit": 4, "out": tmp_path, "report": False}
    print_run(hp.audit(table, toy.MODEL, output=["red", "green"], **options, **toy.OPTIONS))
    printed = capsys.readouterr()
    first, second = (line for _, line in live(printed))
    assert "red: " in first and "green: " in second
    assert {first, second} & set(printed.out.splitlines())


@pytest.mark.parametrize(
    ("labels", "expected"),
    [(0, "labels focus bias uncertainty"), (2000, "focus bias uncertainty labels")],
)
def test_the_cheapest_goes_first_unless_it_needs_another(labels, expected):
    forwards = {"check": 0, "evaluate": 9000, "classification": 500, "labels": labels}
    forwards |= {"focus": 1500, "uncertainty": 900, "bias": 600}
    steps = [(one, Plan("", forwards[one.name])) for one in ANALYSES if one.name in forwards]
    names = [analysis.name for analysis, _ in cheapest_first(steps)]
    assert names == ["check", "evaluate", "classification", *expected.split()]
