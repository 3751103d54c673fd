"""An Excel workbook's cells as text."""

import warnings
from datetime import datetime
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pandas as pd

from heatproof.data.labels.text_files import require_small
from heatproof.errors import UsageError, first_line

SUFFIXES = frozenset({".xlsx", ".xlsm"})
# A formula is filled down its column, so the first rows show it.
_FORMULA_ROWS = 1000


def read_workbook(path: Path) -> dict[str, pd.DataFrame]:
    """The visible sheets that hold anything, by name. Rows keep their numbers, from 1."""
    try:
        with ZipFile(path) as archive:
            require_small(path, sum(member.file_size for member in archive.infolist()))
        values = _sheets(path, formulas=False)
        written = _sheets(path, formulas=True, rows=_FORMULA_ROWS)
    except (UsageError, MemoryError):
        raise
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}. Check the path.") from error
    except Exception as error:  # A damaged workbook can raise anything.
        raise UsageError(
            f"{path.name} is damaged, has a password or is no workbook ({first_line(error)}). "
            "Save it again as .xlsx or CSV."
        ) from error
    for name, sheet in values.items():
        _require_calculated(f"{path.name}, sheet {name!r}", sheet, written[name])
    filled = {name: sheet.loc[:, (sheet != "").any()] for name, sheet in values.items()}
    return {name: sheet for name, sheet in filled.items() if not sheet.empty}


def _sheets(path: Path, *, formulas: bool, rows: int | None = None) -> dict[str, pd.DataFrame]:
    with (
        # openpyxl warns of styles and extensions that it would lose on saving.
        warnings.catch_warnings(action="ignore", category=UserWarning),
        pd.ExcelFile(path, engine="openpyxl", engine_kwargs={"data_only": not formulas}) as book,
    ):
        visible = [each.title for each in book.book.worksheets if each.sheet_state == "visible"]
        sheets = pd.read_excel(
            book, sheet_name=visible, header=None, dtype=object, na_filter=False, nrows=rows
        )
    return {name: sheet.map(_text).rename(lambda row: row + 1) for name, sheet in sheets.items()}


def _text(value: Any) -> str:
    if pd.isna(value):  # How pandas gives a cell that shows an error.
        return "#N/A"
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else str(value)


def _require_calculated(where: str, values: pd.DataFrame, written: pd.DataFrame) -> None:
    """A script saves formulas without results, and these would pass for blank cells."""
    results = values.reindex(index=written.index, columns=written.columns, fill_value="")
    formulas = (results != written).to_numpy()
    if formulas.any() and not any(results.to_numpy()[formulas]):
        raise UsageError(
            f"{where}: formulas such as {written.to_numpy()[formulas][0]!r} have no saved result. "
            "Open the workbook in a spreadsheet program and save it."
        )
