import pytest

from heatproof.data.labels.patients import patient, spelling_notes


@pytest.mark.parametrize("text", ["None", "-", "--", "?", "Unknown", "n.a.", "#N/A", "-1.0", ""])
def test_a_gap_is_no_patient(text):
    assert patient(text) is None


def test_only_a_fraction_of_zero_is_dropped():
    assert [patient(text) for text in ("1.0", "10.00", "1,0")] == ["1", "10", "1"]
    names = ["0", "007", "1.1", "1.10", "1.000", "1.2.0", "p1.0", "李"]
    assert [patient(name) for name in names] == names


def test_the_keyboard_makes_no_new_patient():
    assert [patient(text) for text in ("\uff11\uff12", "Jose\u0301\xa0B")] == ["12", "José B"]


@pytest.mark.parametrize(
    ("names", "word"),
    [(["007", "7", None], "zeros"), (["P1", "p1"], "case"), (["1.2E+11"], "round")],
)
def test_doubtful_spellings_are_noted(names, word):
    assert word in spelling_notes(names)[0] and not spelling_notes(["007", "8", "70"])
