import pytest


@pytest.fixture(scope="module", autouse=True)
def without_the_transfer_test():
    """It has tests of its own, and would double the time of these."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("heatproof.analyses.shortcuts.work.choose_contrasts", lambda *_: [])
        yield


@pytest.fixture(autouse=True)
def without_inferred_attributes(monkeypatch):
    """The runs that a file shares are made before this, and have them."""
    monkeypatch.setattr("heatproof.analyses.shortcuts.attributes.inferred.propose", lambda *_: None)
