from datetime import date
from zipfile import ZipFile

import pytest
from openpyxl import Workbook
from sample_files import write_images

from heatproof import limits
from heatproof.data.labels.probabilities import ProbabilityFile
from heatproof.data.labels.tables import read_table
from heatproof.data.options import DataOptions
from heatproof.data.sources import open_data
from heatproof.errors import UsageError
from heatproof.models.class_names import read_class_names

CLEAN = [["image", "label"], ["0007.png", "Müller"], ["8.png", "NA"]]


def write_book(path, hidden=(), **sheets):
    book = Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "sheets",
    [
        {"one": CLEAN},
        {"one": [["Study 4"], [], *CLEAN, []]},
        {"one": [[], *([None, *row] for row in CLEAN)]},
        {"notes": [["Read twice"]], "one": CLEAN, "legend": [["id", "name"], [1, "cat"]]},
        {"old": CLEAN[:2], "one": CLEAN, "hidden": ["old"]},
    ],
)
def test_layouts_read_as_the_clean_file(tmp_path, sheets):
    table = read_table(write_book(tmp_path / "a.XLSX", **sheets))
    assert [table.header, *table.rows] == CLEAN


def test_typed_cells_become_the_text_that_was_typed(tmp_path):
    rows = [[], ["id", *"abcde"], [7, 1.0, True, date(2024, 3, 1), 1.024, "#DIV/0!"]]
    table = read_table(write_book(tmp_path / "a.xlsx", one=rows))
    assert table.rows == [["7", "1", "True", "2024-03-01", "1.024", "#N/A"]]
    assert (table.number(0, 4), table.lines) == (1.024, [3])


def test_a_formula_is_its_saved_result(tmp_path):
    path = write_book(tmp_path / "a.xlsx", one=[["image", "label"], ["a.png", "=1+1"]])
    with pytest.raises(UsageError, match=r"'=1\+1' have no saved result"):
        read_table(path)
    with ZipFile(path) as source, ZipFile(tmp_path / "b.xlsx", "w") as saved:
        for name in source.namelist():
            content = source.read(name).replace(b"<v></v>", b"<v />")
            saved.writestr(name, content.replace(b"<v />", b"<v>2</v>"))
    assert read_table(tmp_path / "b.xlsx").rows == [["a.png", "2"]]


def test_several_tables_must_be_splits(tmp_path):
    write_images(tmp_path, "7.png", "8.png")
    first, second = [["id", "label"], [7, True]], [["id", "label"], [8, False]]
    expected = [("7.png", "True", "train"), ("8.png", "False", "test")]
    write_book(tmp_path / "train.xlsx", one=first)
    write_book(tmp_path / "test.xlsx", one=second)
    (tmp_path / "~$test.xlsx").write_bytes(b"lock")
    for source in (tmp_path, write_book(tmp_path / "a.xlsx", Training=first, Test=second)):
        items = open_data(source, DataOptions(images=str(tmp_path))).items
        assert [(item.id, item.label, item.split) for item in items] == expected
    with pytest.raises(UsageError, match="sheets 'Ann', 'Bob'"):
        open_data(write_book(tmp_path / "a.xlsx", Ann=first, Bob=second))


def test_lists_and_predictions(tmp_path):
    write_images(tmp_path, "cat/a b.png", "dog/c.png")
    items = open_data(write_book(tmp_path / "a.xlsx", one=[["cat/a b.png"], ["dog/c.png"]])).items
    assert [item.label for item in items] == ["cat", "dog"]
    path = write_book(tmp_path / "p.xlsx", one=[["image", 0, 1], ["c.png", 0.25, 0.75]])
    assert list(ProbabilityFile(path).by_image(items, ["cat", "dog"])["dog/c.png"]) == [0.25, 0.75]


def test_class_names_in_each_form(tmp_path):
    names = ("é", "NA", "1", "é")
    path = write_book(tmp_path / "a.xlsx", one=[["é"], ["NA"], [1], ["é"]])
    assert read_class_names(str(path)).names == names
    for encoding in ("utf-8", "utf-16"):
        (tmp_path / "a.txt").write_bytes("\r\n".join(names).encode(encoding))
        assert read_class_names(tmp_path / "a.txt").names == names
    with pytest.raises(UsageError, match="one column"):
        read_class_names(write_book(path, one=CLEAN))


def test_the_size_limit_is_on_the_unpacked_workbook(tmp_path, monkeypatch):
    path = write_book(tmp_path / "a.xlsx", one=CLEAN)
    monkeypatch.setattr(limits, "MAX_LABEL_FILE_BYTES", path.stat().st_size + 1)
    with pytest.raises(UsageError, match="limit of"):
        read_table(path)


def test_an_empty_workbook(tmp_path):
    with pytest.raises(UsageError, match="is empty"):
        read_table(write_book(tmp_path / "a.xlsx"))
