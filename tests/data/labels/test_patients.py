import pytest

from heatproof.data.labels.patients import patient
from heatproof.data.sources import open_data
from heatproof.errors import UsageError


@pytest.mark.parametrize("text", ["None", "-", "--", "?", "Unknown", "n.a.", "#N/A", "-1.0", ""])
def test_a_gap_is_no_patient(text):
    assert patient(text) is None


def test_only_a_fraction_of_zero_is_dropped():
    assert [patient(text) for text in ("1.0", "10.00", "1,0")] == ["1", "10", "1"]
    names = ["0", "007", "1.1", "1.10", "1.000", "1.2.0", "p1.0", "李"]
    assert [patient(name) for name in names] == names


def test_the_keyboard_makes_no_new_patient():
    assert [patient(text) for text in ("\uff11\uff12", "Jose\u0301\xa0B")] == ["12", "José B"]


def groups(tmp_path, *patients):
    rows = "".join(f"{n}.png;a;{name}\n" for n, name in enumerate(patients))
    (tmp_path / "a.csv").write_text(f"image;label;patient\n{rows}", "utf-8")
    return [item.group for item in open_data(tmp_path / "a.csv", files=False).items]


@pytest.mark.parametrize(
    "spellings",
    [("007", "7", "7.0"), ("P-007", "p7", "P_07", "P 7"), ("1,234", "01234"), ("ЖД01", "жд1")],
)
def test_spellings_of_one_id_are_one_patient(tmp_path, spellings):
    assert len(set(groups(tmp_path, *spellings))) == 1


def test_other_ids_stay_apart(tmp_path):
    names = ["7", "70", "P7", "1.1", "1.10", "1-11", "11-1", "111", "0"]
    assert groups(tmp_path, *names) == names


def test_ids_that_a_spreadsheet_rounded_are_refused(tmp_path):
    with pytest.raises(UsageError, match="rounded patient ids"):
        groups(tmp_path, "1.23E+11", "5")
