import pytest

from heatproof import limits
from heatproof.data.labels.tables import read_table
from heatproof.errors import UsageError

CLEAN = "image,label\n0007.png,big cat\n0008.png,=1+1\n"
HABITS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "title": "Study 4, second reading\nImages,\n,\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,\n"),
    "spaces": ' image , label\n0007.png , "big cat"\n\xa00008.png,=1+1 \n',
    "guarded formula": CLEAN.replace("=", "'="),
    "joined files": CLEAN.replace("0008", "image,label\n0008"),
    "no header": CLEAN.partition("\n")[2],
    "list": "0007.png big cat\n0008.png  =1+1\n",
}


@pytest.mark.parametrize("text", HABITS.values(), ids=HABITS)
def test_habits_read_as_the_clean_file(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    table = read_table(tmp_path / "a.csv")
    assert table.rows == [["0007.png", "big cat"], ["0008.png", "=1+1"]]
    assert table.header == (["image", "label"] if table.has_header else ["1", "2"])


def test_decimal_commas_and_notes_of_several_lines(tmp_path):
    (tmp_path / "a.csv").write_text('id;p;note\n1;0,25;"a,\nb; c"\n2;50%;\n')
    table = read_table(tmp_path / "a.csv")
    assert (table.number(0, 1), table.number(1, 1), table.lines) == (0.25, 0.5, [2, 4])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "image,label\na.png,café".encode("cp1252"), "CSV UTF-8"),
        ("a.csv", CLEAN.encode("utf-16"), "CSV UTF-8"),
        ("a.xlsx", b"PK", "spreadsheet"),
        ("a.csv", b"\n", "is empty"),
        ("a.csv", b"image,label\n", "no rows"),
        ("a.csv", b"image,label\na.png,x\nb.png,y,z\n", "line 3: 3 cells"),
        ("a.csv", b'image,label\na.png,"x\nb.png,y\n', "line 2.*quote"),
        ("a.csv", b'id,label\n1,x\n2,"x\n3,y\n4,y\n', "line 3.*quote"),
    ],
)
def test_refusals_name_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError, match=message):
        read_table(tmp_path / name)


def test_the_size_limit(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text(CLEAN)
    monkeypatch.setattr(limits, "MAX_LABEL_FILE_BYTES", 10)
    with pytest.raises(UsageError, match="limit of 10 bytes"):
        read_table(tmp_path / "a.csv")
