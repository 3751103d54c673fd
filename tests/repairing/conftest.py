import pytest

from heatproof.evidence.analysis import Findings


@pytest.fixture(scope="module")
def without_content():
    """The other search has tests of its own, and would double the time of these."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("heatproof.analyses.shortcuts.content.work.run", lambda *_: Findings())
        yield
