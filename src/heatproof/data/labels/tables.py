"""CSV, TSV, list files and workbooks as people save them. Every cell stays text."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from heatproof.data.formats import arrays
from heatproof.data.images import image_suffix
from heatproof.data.items import split_frame
from heatproof.data.labels import workbooks
from heatproof.data.labels.numbers import decimal_marks, readings
from heatproof.data.labels.text_files import read_text
from heatproof.errors import UsageError, some

_SUFFIXES = frozenset({".csv", ".tsv", ".tab", ".txt", ".lst", ".list"})
_SPREADSHEETS = workbooks.SUFFIXES | {".xls", ".xlsb", ".ods", ".numbers"}
_IMAGE_COLUMNS = frozenset(
    {"file", "filename", "filepath", "path", "fname", "id", "name", "imageindex"}
    | {
        noun + kind
        for noun in ("image", "img")
        for kind in ("", "s", "id", "name", "file", "filename", "path")
    }
)
_VAGUE_COLUMNS = frozenset({"id", "name"})
_ID_HEADING = re.compile(r"(?i:(?<![a-z])u?id(?![a-z]))|[a-z0-9]U?I[dD]$")
_SAMPLE_ROWS = 50
# Spreadsheets guard text that looks like a formula with an apostrophe.
_GUARDED = ("'=", "'+", "'-", "'@")


def is_text_table(path: Path) -> bool:
    return Path(path.name.lower().removesuffix(".gz")).suffix in _SUFFIXES


def is_table(path: Path) -> bool:
    return is_text_table(path) or path.suffix.lower() in _SPREADSHEETS


def column_key(name: str) -> str:
    """`Patient ID`, `patient_id` and `PatientID` are one name."""
    return re.sub(r"[\s_.\ufeff-]+", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass(frozen=True)
class Table:
    """Without a header row, the columns are named 1, 2, 3 and so on.

    `images` is the column that is known to name the images. Where each row was about a folder and
    now stands once for each image in it, `folders` is the column that named those. `findings`
    are known to hold labels, whatever their headings.
    """

    name: str
    header: list[str]
    has_header: bool
    rows: list[list[str]]
    lines: list[int]
    delimiter: str | None
    sheet: str | None = None
    images: int | None = None
    folders: int | None = None
    findings: tuple[int, ...] = ()

    def error(self, message: str, row: int | None = None) -> UsageError:
        where = self.name if row is None else f"{self.name}, line {self.lines[row]}"
        return UsageError(" ".join(f"{where}: {message}".splitlines()))

    def names(self, columns: Collection[int] | None = None) -> str:
        chosen = range(len(self.header)) if columns is None else columns
        return some((repr(self.header[column]) for column in chosen), 12)

    def matching(self, keys: Collection[str]) -> list[int]:
        return [column for column, name in enumerate(self.header) if column_key(name) in keys]

    def named(self, name: str, flag: str) -> int:
        """The column that the user named with `flag`."""
        exact = [column for column, each in enumerate(self.header) if each == name]
        found = exact or self.matching({column_key(name)})
        if not found:
            raise self.error(f"no column {name!r}. Give {flag} one of {self.names()}.")
        if len(found) > 1:
            raise self.error(f"{len(found)} columns are named {name!r}. Rename all but one.")
        return found[0]

    def only(self, columns: list[int], what: str, remedy: str) -> int | None:
        if len(columns) > 1:
            raise self.error(f"each of {self.names(columns)} could hold the {what}. {remedy}")
        return columns[0] if columns else None

    def holds_files(self, column: int) -> bool:
        return any(image_suffix(split_frame(row[column])[0]) for row in self.rows[:_SAMPLE_ROWS])

    def image_columns(self) -> list[int]:
        """By their names; among several or none, those that hold file names."""
        named = self.matching(_IMAGE_COLUMNS)
        endings = [
            {image_suffix(row[column]) for row in self.rows[:_SAMPLE_ROWS]} - {""}
            for column in range(len(self.header))
        ]
        with_files = [column for column, own in enumerate(endings) if own - arrays.SUFFIXES]
        vague = self.matching(_VAGUE_COLUMNS)
        clear = [column for column in named if column not in vague]
        found = [column for column in named if column in with_files] or clear or with_files or named
        # Last, since a column of arrays may as well hold features.
        found = found or [column for column, own in enumerate(endings) if own]
        return found or ([] if self.has_header else [0])

    def id_columns(self) -> list[int]:
        """Those headed as ids, such as `id_code`, that have the most distinct values."""
        counts = {
            column: len({row[column] for row in self.rows})
            for column, name in enumerate(self.header)
            if _ID_HEADING.search(name)
        }
        return [column for column, count in counts.items() if count == max(counts.values())]

    def image_column(self, remedy: str) -> int:
        """For when there are no files to hold the values against."""
        column = self.only(self.image_columns() or self.id_columns(), "images", remedy)
        if column is None:
            raise self.error(f"none of the columns {self.names()} names the images. {remedy}")
        return column

    def number(self, row: int, column: int) -> float:
        text = self.rows[row][column]
        where = f"{text!r} in column {self.header[column]!r}"
        values = readings(text)
        if not values:
            raise self.error(f"{where} is not a number. Write it as 0.25.", row)
        small, large = min(values.values(), key=abs), max(values.values(), key=abs)
        if small == large:
            return small
        mark = self._decimal_mark(text)
        if mark is None:
            raise self.error(
                f"{where} could be {large:g} or {small:g}. "
                "Write no mark between thousands, and a fourth decimal after three.",
                row,
            )
        return values[mark]

    def _decimal_mark(self, text: str) -> str | None:
        """For `1,024` or `1.024`: what the other cells show, or else what the delimiter implies."""
        if "." in text and self.delimiter == ",":
            return "."
        if self._shown_marks:
            return min(self._shown_marks) if len(self._shown_marks) == 1 else None
        return "." if self.delimiter == "," or ("." in text and self.delimiter != ";") else None

    @cached_property
    def _shown_marks(self) -> set[str]:
        marks = decimal_marks(chain.from_iterable(self.rows))
        if marks or self.delimiter == ",":
            return marks
        # Numbers with three decimals throughout: no image is 123,456 pixels wide.
        cells = chain.from_iterable(self.rows)
        return {cell[3] for cell in cells if re.fullmatch(r"\d{3}[.,]\d{3}", cell)}


def _delimiter(text: str) -> str | None:
    """The one that cuts most lines into the same number of cells; None for a plain list."""
    filled = (line for line in io.StringIO(text[:1_000_000]) if line.strip())
    lines = list(islice((line for line in filled if not line.startswith("#")), _SAMPLE_ROWS))
    # What stands in quotes may hold any delimiter.
    lines = re.sub(r'"[^"]*"', "", "".join(lines)).splitlines()
    votes = {}
    for delimiter in "\t;,|":
        counts = Counter(line.count(delimiter) for line in lines if delimiter in line)
        if counts and 2 * counts.total() > len(lines):
            votes[delimiter] = max(counts.values())
    return max(votes, key=votes.__getitem__, default=None)


def _list_cells(line: str) -> list[str]:
    """`path` or `path label`, where both may hold spaces."""
    line = line.strip()
    if image_suffix(line.strip('"')):
        return [line.strip('"')]
    for ending in re.finditer(r'\.\w+(?:\.gz)?"?(?=\s)', line):
        if image_suffix(ending[0].strip('"')):
            return [line[: ending.end()].strip('"'), line[ending.end() :]]
    return [cell.strip('"') for cell in line.split()]


def _clean(cell: str) -> str:
    # Fixed-width exports pad with NULs, and joined files keep their byte-order marks.
    cell = cell.strip("\0\ufeff\u200b").strip()
    return cell[1:] if cell.startswith(_GUARDED) else cell


def _holds_data(cells: list[str]) -> bool:
    return any(cells) and not cells[0].startswith(("# ", "```"))


def _rows(name: str, text: str, delimiter: str | None) -> list[tuple[int, list[str]]]:
    """The rows that hold anything, each with the line on which it starts."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter or ",", skipinitialspace=True)
    cut = reader if delimiter else map(_list_cells, text.split("\n"))
    rows = []
    line = 1
    unpaired_quote = text.count('"') % 2
    try:
        for raw in cut:
            cells = [_clean(cell) for cell in raw]
            if _holds_data(cells):
                rows.append((line, cells))
            if reader.line_num > line and (unpaired_quote or any(map(_swallows_rows, raw))):
                raise csv.Error("a quoted cell swallows the rows after it")
            line = reader.line_num + 1 if delimiter else line + 1
    except csv.Error as error:
        raise UsageError(f"{name}, line {line}: {error}. Close or remove the quote.") from error
    return rows


def _swallows_rows(cell: str) -> bool:
    """A note may have several lines, but after an unclosed quote they name images."""
    later = cell.partition("\n")[2]
    return any(image_suffix(word.strip()) for word in re.split(r"[,;\t|\n]", later))


def _first_row(rows: list[list[str]], listed: bool, known: set[str]) -> tuple[int, bool]:
    """Where the table starts, under any title, and whether that row is a header."""
    filled = [sum(map(bool, cells)) for cells in rows]
    usual = Counter(filled).most_common(1)[0][0]
    for position, cells in enumerate(rows):
        if any(map(image_suffix, cells)):
            above = position - 1
            if not listed and above >= 0 and filled[above] >= max(2, filled[position] - 1):
                return above, True
            return 0 if listed else position, False
        # A title may be `Name: my study`, but has fewer cells than the rows.
        if filled[position] >= max(min(usual, 2), usual - 1) and known & {*map(column_key, cells)}:
            return position, True
    return (0, False) if listed else (next(p for p, n in enumerate(filled) if n >= usual), True)


def read_table(path: Path) -> Table:
    return only_table(path, read_tables(path))


def only_table(path: Path, tables: list[Table]) -> Table:
    if len(tables) > 1:
        raise UsageError(
            f"{path.name} names images in the sheets {some(repr(t.sheet) for t in tables)}. "
            "Hide or delete all but one."
        )
    return tables[0]


def read_tables(path: Path, image_column: str | None = None) -> list[Table]:
    """A text file's one table, or those of a workbook's sheets that name images."""
    known = {*_IMAGE_COLUMNS, *([column_key(image_column)] if image_column else [])}
    if path.suffix.lower() in workbooks.SUFFIXES:
        return _sheet_tables(path, known)
    if path.suffix.lower() in _SPREADSHEETS:
        raise UsageError(f"{path.suffix} spreadsheets are not read. Save {path.name} as .xlsx.")
    text = read_text(path)
    delimiter = _delimiter(text)
    return [_table(path.name, _rows(path.name, text, delimiter), known, delimiter)]


def _sheet_tables(path: Path, known: set[str]) -> list[Table]:
    sheets = {}
    for name, sheet in workbooks.read_workbook(path).items():
        cleaned = ((line, [*map(_clean, cells)]) for line, *cells in sheet.itertuples(name=None))
        sheets[name] = [(line, cells) for line, cells in cleaned if _holds_data(cells)]

    def having(sign: Callable[[str], object]) -> list[str]:
        tops = {name: (cells for _, cells in rows[:_SAMPLE_ROWS]) for name, rows in sheets.items()}
        return [name for name, top in tops.items() if any(map(sign, chain.from_iterable(top)))]

    # Notes and legends stand beside the table, and a legend may well have a column `name`.
    clear = known - _VAGUE_COLUMNS
    chosen = (
        having(lambda cell: image_suffix(cell) or column_key(cell) in clear)
        or having(lambda cell: column_key(cell) in known)
        or having(bool)
    )
    if not chosen:
        raise _empty(path.name)
    tables = []
    for name, rows in sheets.items():
        if name in chosen:
            where = f"{path.name}, sheet {name!r}" if len(sheets) > 1 else path.name
            # Its numbers have a decimal point, as those between commas do.
            tables.append(_table(where, rows, known, "," if len(rows[0][1]) > 1 else None, name))
    return tables


def _empty(name: str) -> UsageError:
    return UsageError(f"{name} is empty. It needs one row for each image.")


def _table(
    name: str,
    numbered: list[tuple[int, list[str]]],
    known: set[str],
    delimiter: str | None,
    sheet: str | None = None,
) -> Table:
    if not numbered:
        raise _empty(name)
    sample = [cells for _, cells in numbered[:_SAMPLE_ROWS]]
    start, has_header = _first_row(sample, delimiter is None, known)
    header = numbered[start][1]
    body = [(line, cells) for line, cells in numbered[start:] if not has_header or cells != header]
    if not body:
        raise UsageError(f"{name} has a header and no rows. It needs one for each image.")
    if not has_header:
        width = max(len(cells) for cells in sample[start:])
        header = [str(number + 1) for number in range(width)]
    for line, cells in body:
        if any(cells[len(header) :]):
            raise UsageError(
                f"{name}, line {line}: {len(cells)} cells in a table of {len(header)} "
                f"columns. Put quotes round a cell that holds {delimiter or ' '!r}."
            )
        cells[len(header) :] = []
        cells += [""] * (len(header) - len(cells))
    lines, rows = [line for line, _ in body], [cells for _, cells in body]
    return Table(name, header, has_header, rows, lines, delimiter, sheet)
