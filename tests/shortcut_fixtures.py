"""What the tests of shortcuts and of repair leave out, since it has tests of its own."""

import pytest


@pytest.fixture(scope="module")
def without_content():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("heatproof.analyses.shortcuts.content.search.propose", lambda *_: None)
        yield


@pytest.fixture
def without_a_new_search(monkeypatch):
    monkeypatch.setattr("heatproof.repairing.proof.fresh_findings", lambda *_: [])
