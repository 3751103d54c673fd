import pytest

from heatproof.report.embedding import Embedder


@pytest.fixture(autouse=True)
def undrawn_charts(monkeypatch):
    """Import this where reports are read for their text: charts take most of a report's time."""
    monkeypatch.setattr(Embedder, "svg", lambda self, chart, again=False: "")
