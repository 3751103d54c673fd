"""Fixtures that leave out slow steps which have tests of their own.

Import one to have it on for a whole file. A test asks for `forks` by name.
"""

import multiprocessing
from functools import partial

import numpy as np
import pytest

from heatproof.models.guesses import Guesses
from heatproof.runner import workers


@pytest.fixture(scope="module", autouse=True)
def no_guesses():
    """Testing the preprocessing takes over half of a tiny audit."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("heatproof.session.with_models.check_guesses", lambda *_: Guesses())
        yield


@pytest.fixture(scope="module", autouse=True)
def no_charts():
    """Each chart is still made from the run, but comes out blank."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("matplotlib.figure.Figure.draw", lambda *_: None)
        patch.setattr("matplotlib.layout_engine.ConstrainedLayoutEngine.execute", lambda *_: None)
        patch.setattr("heatproof.report.charts._drawn", {})
        yield


@pytest.fixture(scope="module", autouse=True)
def few_cases():
    """A run keeps and draws the passes of 4 images, not 48."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("heatproof.analyses.stability.cases._CASES", 4)
        yield


@pytest.fixture(scope="module", autouse=True)
def no_near_copies():
    """Only images with the same pixels are copies."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "heatproof.data.copies.duplicates._near_pairs", lambda _: np.empty((0, 2), int)
        )
        yield


@pytest.fixture(scope="module", autouse=True)
def no_curves():
    """Methods are rated without deletion and insertion, which take a third of the rating."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("heatproof.analyses.focus.faithfulness.run", lambda *_: ([], set(), set()))
        yield


@pytest.fixture
def forks(monkeypatch):
    """Workers, and this context's processes, are forks of one that has done the slow imports.

    That one has run nothing, so a fork knows no more of a test than a new process would.
    """
    context = multiprocessing.get_context("forkserver")
    slow = ["heatproof.session.with_models", "heatproof.analyses.stability.work", "sympy"]
    context.set_forkserver_preload(slow)
    monkeypatch.setattr(workers, "_Killable", partial(workers._Killable, context=context))
    return context
