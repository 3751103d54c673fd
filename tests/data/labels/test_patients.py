import pytest

from heatproof.data.labels.patients import padding_notes, patient


@pytest.mark.parametrize("text", ["None", "-", "--", "?", "Unknown", "n.a.", "#N/A", "-1.0", ""])
def test_a_gap_is_no_patient(text):
    assert patient(text) is None


def test_only_a_fraction_of_zero_is_dropped():
    assert [patient(text) for text in ("1.0", "10.00", "1,0")] == ["1", "10", "1"]
    names = ["0", "007", "1.1", "1.10", "1.000", "1.2.0", "p1.0", "李"]
    assert [patient(name) for name in names] == names


def test_lost_zeros_are_noted():
    assert padding_notes(["007", "7", None]) and not padding_notes(["007", "8", "70"])
