import csv
import io

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from heatproof.store.folder import file_name, file_path, spreadsheet


def test_text_that_a_spreadsheet_would_evaluate_stays_text():
    table = pd.DataFrame({"=name": ["=1+1", " @a", "脳 (1)", None], "margin": [-0.5, 1, 2, 3]})
    rows = list(csv.reader(io.StringIO(spreadsheet(table).decode("utf-8-sig"))))
    assert [row[0] for row in rows] == ["'=name", "'=1+1", "' @a", "脳 (1)", ""]
    assert rows[1][1] == "-0.5"


@given(st.text(), st.text())
def test_file_names_are_safe_and_distinct(first, second):
    name = file_name(first)
    assert name not in ("", ".", "..")
    assert not set(name) & set('/\\<>:"|?*\0')
    assert len(name.encode()) < 200
    assert (name == file_name(second)) == (first == second)


def test_an_id_keeps_its_folders_but_cannot_climb_out():
    assert file_path("脳 (1)/a.png") == "脳 (1)/a.png"
    assert ".." not in file_path("../../a.png").split("/")
