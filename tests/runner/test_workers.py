import os
import subprocess
import sys
import time
import types
from pathlib import Path

import pytest
import ray_sandbox
import toy
from time_savers import forks, no_guesses  # noqa: F401

import heatproof as hp

pytestmark = pytest.mark.usefixtures("reading_threads")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("workers")
    toy.write(root / "images", 10, hard=2)
    return root


@pytest.mark.usefixtures("forks")
def test_two_workers_give_the_same_tables_though_one_is_killed(root, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", types.SimpleNamespace(is_initialized=lambda: False))
    toy.audit_with_a_death(root, "alone")
    toy.audit_with_a_death(root, "spread", workers=2)
    assert (root / "spread.died").exists()
    toy.assert_same_tables(root / "spread", root / "alone", atol=1e-5)


@pytest.mark.usefixtures("forks")
def test_a_worker_that_always_dies_is_a_named_error(root, tmp_path, monkeypatch):
    driver = os.getpid()
    monkeypatch.setattr("heatproof.runner.workers._RETRIES", 0)

    def fatal(network, x, target):
        return x[:, 0] if os.getpid() == driver else os._exit(1)

    options = {"only": "explain", "method": fatal, "limit": 3, "ray_address": "local"}
    with pytest.raises(hp.HeatproofError, match=r"a worker failed on .*resume"):
        hp.audit(root / "images", toy.classifier(), out=tmp_path, **options, **toy.QUIET)


@pytest.mark.parametrize(
    ("given", "variable", "meant"),
    [
        ("local", None, None),
        (" Local", None, None),
        ("", None, None),
        (None, "127.0.0.1:6379", None),
        ("auto", "local", None),
        ("auto", None, "auto"),
        ("127.0.0.1:6379", "local", "127.0.0.1:6379"),
    ],
)
def test_no_address_reaches_ray_that_would_start_a_head(given, variable, meant, monkeypatch):
    from heatproof.runner.cluster import cluster_address

    monkeypatch.setenv("RAY_ADDRESS", variable or "")
    assert cluster_address(given) == meant


SCRIPT = """
import sys, torch, toy, heatproof as hp

class Mine(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = toy.build()

    def forward(self, x):
        return self.inner(x)

print("ran")
run = hp.audit("images", Mine(), out="script", only="explain", limit=6, workers=2,
               **toy.OPTIONS, **toy.QUIET)
print(run.summary["explain"][0]["images"], "ray" in sys.modules)
"""


def test_a_script_with_its_own_class_and_no_main_guard_runs_once_without_ray(root):
    (root / "script.py").write_text(SCRIPT)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, map(Path, sys.path)))}
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=root, env=environment, capture_output=True, text=True
    )
    assert done.stdout.split() == ["ran", "6", "False"], done.stderr


def test_a_cluster_of_two_nodes_gives_the_same_tables(root):
    ray_sandbox.audit_on_two_nodes(root)
    toy.audit_with_a_death(root, "sampled", only="uncertainty")
    assert (root / "running.died").exists()
    for name in ("running", "named"):
        toy.assert_same_tables(root / name, root / "sampled", atol=1e-5)


def test_a_worker_that_grows_as_a_large_model_does_is_kept(root, tmp_path):
    def large(network, x, target):
        if not hasattr(sys, "weights"):
            sys.weights = b"w" * 4 * 10**8
            (tmp_path / f"{os.getpid()}.worker").touch()
            time.sleep(1.1)  # loky looks at a worker's memory once a second
        return x[:, 0]

    options = {"only": "uncertainty", "method": large, "limit": 30, "ray_address": "local"}
    hp.audit(root / "images", toy.classifier(), out=tmp_path / "run", **options, **toy.QUIET)
    vars(sys).pop("weights", None)
    assert len({path.stem for path in tmp_path.glob("*.worker")} - {str(os.getpid())}) == 1
