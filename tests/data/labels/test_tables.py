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
    "joined with marks": CLEAN.replace("0008", "\ufeffimage,label\n0008"),
    "padded with NULs": CLEAN.replace("cat", "cat\0\0"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "no header": CLEAN.partition("\n")[2],
    "list": "0007.png big cat\n0008.png  =1+1\n",
}


@pytest.mark.parametrize("text", HABITS.values(), ids=HABITS)
def test_habits_read_as_the_clean_file(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    table = read_table(tmp_path / "a.csv")
    assert table.rows == [["0007.png", "big cat"], ["0008.png", "=1+1"]]
    assert table.header == (["image", "label"] if table.has_header else ["1", "2"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("label", ["Müller", "é", "ñ", "ÄÖÜß", "5 µm ± 1°", "œuf €"])
def test_short_files_in_each_encoding(tmp_path, encoding, label):
    (tmp_path / "a.csv").write_bytes(f"{label}.png,{label}\r\n".encode(encoding))
    assert read_table(tmp_path / "a.csv").rows == [[f"{label}.png", label]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("label", ["猫", "脑膜瘤", "кот", "귿똘", "✅"])
def test_short_files_in_other_scripts(tmp_path, encoding, label):
    (tmp_path / "a.txt").write_bytes(f"{label}.png".encode(encoding))
    assert read_table(tmp_path / "a.txt").rows == [[f"{label}.png"]]


@pytest.mark.parametrize(
    ("patient", "encoding"),
    [
        ("Иванов", "cp1251"),
        ("Νίκος", "cp1253"),
        ("Wałęsa", "cp1250"),
        ("Müller", "cp1252"),
        ("王伟", "gbk"),
    ],
)
@pytest.mark.parametrize("rows", [1, 2, 40])
def test_a_code_page_is_never_guessed(tmp_path, patient, encoding, rows):
    text = "image,patient\n" + "".join(f"{n}.png,{patient}{n}\n" for n in range(rows))
    (tmp_path / "a.csv").write_text(text, encoding)
    with pytest.raises(UsageError, match=r"a\.csv is not in UTF-8.*Save it as UTF-8"):
        read_table(tmp_path / "a.csv")
    (tmp_path / "a.csv").write_text(text, "utf-8-sig")
    assert read_table(tmp_path / "a.csv").rows[0] == ["0.png", f"{patient}0"]


def number_in(tmp_path, delimiter, *cells):
    row = delimiter.join(f'"{cell}"' for cell in ("a.png", *cells))
    (tmp_path / "a.csv").write_bytes(row.encode())
    return read_table(tmp_path / "a.csv").number(0, 1)


@pytest.mark.parametrize(
    ("delimiter", "cells", "value"),
    [
        (",", ["1,024", "7"], 1024),
        (",", ["1,024", "123,456"], 1024),
        (",", ["1,024.5"], 1024.5),
        (",", ["0,25"], 0.25),
        (",", ["1,024", "0,5"], 1.024),
        (",", ["1.024", "1,2"], 1.024),
        ("\t", ["1,024", "0.5"], 1024),
        ("\t", ["1.024", "7"], 1.024),
        (";", ["1,024", "0,500", "24.12.2024"], 1.024),
        (";", ["1.024", "0,5"], 1024),
        (";", ["12,345", "123,456"], 12.345),
        (";", ["1.024,5"], 1024.5),
        (";", ["1\u202f024,5"], 1024.5),
        (";", ["1'024.5"], 1024.5),
        (";", ["2,5E-01"], 0.25),
        (";", ["\u22121,5"], -1.5),
        (";", ["12,5 %"], 0.125),
    ],
)
def test_numbers_as_meant(tmp_path, delimiter, cells, value):
    assert number_in(tmp_path, delimiter, *cells) == value


@pytest.mark.parametrize(
    ("delimiter", "cells"),
    [("\t", ["1,024", "7"]), (";", ["1,024"]), (";", ["1.024"]), (";", ["1,024", "0,5", "0.5"])],
)
def test_a_number_with_two_meanings_is_refused(tmp_path, delimiter, cells):
    with pytest.raises(UsageError, match=r"line 1.*could be 1024 or 1\.024"):
        number_in(tmp_path, delimiter, *cells)


def test_decimal_commas_and_notes_of_several_lines(tmp_path):
    (tmp_path / "a.csv").write_text('id;p;note\n1;0,25;"a,\nb; c"\n2;50%;\n')
    table = read_table(tmp_path / "a.csv")
    assert (table.number(0, 1), table.number(1, 1), table.lines) == (0.25, 0.5, [2, 4])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"image\n\x81\x8d", "not in UTF-8"),
        ("a.xlsx", b"PK", "damaged"),
        ("a.xls", b"", r"Save a.xls as .xlsx"),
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
