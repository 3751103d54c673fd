"""Fixtures that leave out slow steps which have tests of their own. Import one to have it on."""

import pytest

from heatproof.models.guesses import Guesses


@pytest.fixture(scope="module", autouse=True)
def no_guesses():
    """Testing the preprocessing takes over half of a tiny audit."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("heatproof.session.opening.check_guesses", lambda *_: Guesses())
        yield


@pytest.fixture(scope="module", autouse=True)
def no_charts():
    """Each chart is still made from the run, but comes out blank."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("matplotlib.figure.Figure.draw", lambda *_: None)
        yield


@pytest.fixture(scope="module", autouse=True)
def few_cases():
    """A run keeps and draws the passes of 4 images, not 48."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("heatproof.analyses.stability.cases._CASES", 4)
        yield
