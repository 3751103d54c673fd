import os

import pytest
import toy
from brightness_analysis import BRIGHTNESS
from time_savers import forks, no_charts, no_guesses, no_near_copies  # noqa: F401

import heatproof as hp
from heatproof.analyses import ANALYSES
from heatproof.cli.main import main


@pytest.fixture
def data(tmp_path):
    ANALYSES.append(BRIGHTNESS)
    yield toy.write(tmp_path / "images", 3, hard=3)
    ANALYSES.remove(BRIGHTNESS)


def test_one_file_and_one_entry_give_a_command_a_flag_a_summary_and_a_page(data, tmp_path, capsys):
    words = ["brightness", str(data), *toy.FLAGS, "--out", str(tmp_path / "run")]
    assert main([*words, "--gain", "0.5", "--fail-if", "brightness.confidence>0"]) == 3
    model = toy.classifier()
    expected = model.predict(0.5 * model.prepare(sorted(data.glob("*/*")))).amax(1)
    run = hp.open_run(tmp_path / "run")
    assert run.table("bright")["confidence"].tolist() == pytest.approx(expected.tolist(), abs=1e-5)
    said = f"It is {expected.mean():.0%} sure."
    assert said in capsys.readouterr().out
    assert said in (run.path / "report.html").read_text().partition('<section id="bright"')[2]
    assert main([*words, "--gain", "3"]) == 2
    assert "gain was 0.5" in capsys.readouterr().err


@pytest.mark.usefixtures("forks")
def test_it_runs_on_workers_and_resumes_unasked(data, tmp_path):
    def processes(**options):
        options |= {"only": "brightness", "out": tmp_path / "run", **toy.QUIET}
        return hp.audit(data, toy.classifier(), **options).table("bright")["process"].tolist()

    assert os.getpid() not in processes(workers=2)
    toy.write(data, 1, seed=1)
    assert processes().count(os.getpid()) == 3
