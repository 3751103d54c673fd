import gc
import os
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import settings

from heatproof.cli.process import keep_freed_memory

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")

keep_freed_memory()
# Each full collection walks the million objects that the libraries' imports leave.
gc.set_threshold(50_000)

# These go first, so that no process is left with one of them while the other has finished.
SLOWEST = ("tests/report/", "tests/test_docs.py", "tests/runner/")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.nodeid.startswith(SLOWEST))
    gc.freeze()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Test processes share the cores. NumPy reads this on import, so they must start with it."""
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    from xdist.scheduler import LoadFileScheduling

    class ReportsTogether(LoadFileScheduling):
        """The report's tests share their runs, which each process would have to make."""

        def _split_scope(self, nodeid):
            return "report" if nodeid.startswith("tests/report/") else super()._split_scope(nodeid)

    return ReportsTogether(config, log) if config.getvalue("dist") == "loadfile" else None


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """Only a power cut could tell."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.fixture(scope="session", autouse=True)
def no_paper_figures():
    """They take longer than the rest of a tiny `evaluate`. Yields what would draw them."""
    from heatproof.analyses.performance.paper import _drawn

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("heatproof.analyses.performance.paper._drawn", lambda chart: None)
        yield _drawn


class AtOnce(Executor):
    def submit(self, work, *arguments):
        future = Future()
        try:
            future.set_result(work(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future


@pytest.fixture(scope="session", autouse=True)
def no_reading_threads():
    """With tiny images, a sixth of an audit goes on handing the interpreter between threads."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("heatproof.runner.stage.ThreadPoolExecutor", lambda threads: AtOnce())
        yield


@pytest.fixture
def reading_threads(monkeypatch):
    """As a user has them. Workers and subprocesses always do."""
    monkeypatch.setattr("heatproof.runner.stage.ThreadPoolExecutor", ThreadPoolExecutor)


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets that HEATPROOF_DATA names."""
    folder = os.environ.get("HEATPROOF_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set HEATPROOF_DATA to the folder of public data sets")
    return Path(folder).resolve()
