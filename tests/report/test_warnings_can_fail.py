"""Each row of the first screen, on a case that must raise its warning and one that must not.

The other rows have theirs beside their analysis: the method in test_verdict.py, stability in
test_sources.py, shortcuts in test_transfer.py, performance and subgroups in test_evaluate.py, the
layer in test_warnings.py, a second input in test_volumes.py, old results in test_staleness.py, and
the set-up in test_guesses.py.
"""

import shutil

import pytest
import toy
from answers import answer
from time_savers import no_guesses  # noqa: F401

import heatproof as hp


def leak(data):
    shutil.copy(data / "train/red/0-000.png", data / "test/red/copy.png")


def damage(data):
    (data / "test/red/broken.png").write_bytes(b"no picture")


@pytest.mark.parametrize(
    ("row", "only", "spoil"),
    [
        ("skipped", "explain", damage),
        ("How often", "uncertainty", leak),
    ],
)
def test_a_row_warns_of_the_fault_and_not_without_it(tmp_path, row, only, spoil):
    data = tmp_path / "data"
    toy.write(data / "train", 6)
    toy.write(data / "test", 6, seed=1)

    def warns(name, **changes):
        options = {
            "only": only,
            "dropout": 0.05,
            "passes": 3,
            **toy.OPTIONS,
            **toy.QUIET,
            **changes,
        }
        found = answer(hp.audit(data, toy.build(), out=tmp_path / name, **options), row)
        return found is not None and found.status in ("warning", "serious")

    assert not warns("sound")
    assert warns("spoilt", **(spoil(data) or {}) if callable(spoil) else spoil)
