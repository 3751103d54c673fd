"""What the tests of shortcuts and of repair leave out, since it has tests of its own."""

import pytest

from heatproof.models.guesses import Guesses


@pytest.fixture(scope="module", autouse=True)
def without_guessing():
    """These models say how they are fed, and challenging that would take a third of the time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("heatproof.session.guesses.checking._test", lambda *_: Guesses())
        yield


@pytest.fixture(scope="module")
def without_content():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("heatproof.analyses.shortcuts.content.search.propose", lambda *_: None)
        yield


@pytest.fixture
def without_a_new_search(monkeypatch):
    monkeypatch.setattr("heatproof.repairing.proof.fresh_findings", lambda *_: [])
