"""A stage's records on disk, in small files that are each whole or absent."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from heatproof.errors import HeatproofError
from heatproof.files import UNFINISHED, checksum, write_file
from heatproof.store.folder import RunFolder, file_name
from heatproof.store.upgrade import upgraded_sample

# Scalars, bytes and NumPy arrays by name.
Record = dict[str, Any]

# The images that a record was made from, each as its pixel hash and its id.
MADE_FROM = "made_from"

_ARRAY = "array:"
_PART = "[0-9a-f]" * len(checksum(b"")) + ".parquet"


class Parts:
    """Each file is named by the hash of its bytes, which is how damage is found."""

    def __init__(self, folder: RunFolder, stage: str) -> None:
        self._folder = folder
        self._name = f"parts/{file_name(stage)}"
        self._homes: dict[str, Path] = {}
        self._records_of = lru_cache(maxsize=2)(_read_records)
        self.damaged: list[Path] = []
        for found in sorted(folder.locate(self._name).glob(_PART)):
            path = folder.locate(f"{self._name}/{found.name}")
            content = path.read_bytes()
            if checksum(content) == path.stem:
                keys = pq.ParquetFile(pa.BufferReader(content)).read(["key"])["key"].to_pylist()
                self._homes.update(dict.fromkeys(keys, path))
            else:
                self.damaged.append(path)

    def __contains__(self, key: str) -> bool:
        return key in self._homes

    def add(self, records: dict[str, Record]) -> None:
        if not records:
            return
        rows = [{"key": key, **_packed(record)} for key, record in records.items()]
        names = dict.fromkeys(name for row in rows for name in row)
        table = pa.table({name: [row.get(name) for row in rows] for name in names})
        path = _write(self._folder.locate(self._name), table)
        self._homes.update(dict.fromkeys(records, path))

    def record(self, key: str) -> Record:
        return _unpacked(self._records_of(self._homes[key])[key])

    def records(self, keys: Iterable[str]) -> Iterator[tuple[str, Record]]:
        """The stored ones among `keys`, a file at a time, so not in the order given."""
        for path, wanted in self._by_home(keys).items():
            rows = _read_records(path)
            yield from ((key, _unpacked(rows[key])) for key in wanted)

    def table(self, keys: Sequence[str]) -> pd.DataFrame:
        """All but the arrays. Rows are indexed by position in `keys`; absent keys have none."""
        tables = []
        for path, wanted in self._by_home(keys).items():
            with pq.ParquetFile(path) as file:
                names = filter(_is_scalar, file.schema_arrow.names)
                part = file.read(list(names), use_threads=False)
            rows = {key: row for row, key in enumerate(part["key"].to_pylist())}
            tables.append(part.take([rows[key] for key in wanted]))
        if not tables:
            return pd.DataFrame({"key": []})
        table = pa.concat_tables(tables, promote_options="permissive").to_pandas()
        places = [place for place, key in enumerate(keys) if key in self._homes]
        rows_wanted = pd.Index(table["key"]).get_indexer([keys[place] for place in places])
        return table.iloc[rows_wanted].set_axis(places)

    def _by_home(self, keys: Iterable[str]) -> dict[Path, list[str]]:
        homes: dict[Path, list[str]] = {}
        for key in dict.fromkeys(keys):
            if key in self._homes:
                homes.setdefault(self._homes[key], []).append(key)
        return homes


def forget(folder: RunFolder, is_gone: Callable[[str, str], bool]) -> None:
    """Remove the records of images that are gone, by their pixel hash and id, in every stage.

    One that does not say what it was made from stays only while a table cites it.
    """
    needed: set[str] = set()
    with suppress(HeatproofError):
        needed = set(folder.table("uncertainty").get("record", ()))
    for found in sorted(folder.locate("parts").glob(f"*/{_PART}*")):
        path = folder.locate(f"parts/{found.parent.name}/{found.name}")
        if path.suffix not in (".parquet", UNFINISHED):
            continue
        try:
            with pq.ParquetFile(path) as file:
                rows = file.read(["key", MADE_FROM], use_threads=False).to_pylist()
        except (pa.ArrowException, OSError):
            rows = []
        stays = [
            not any(is_gone(*image) for image in row[MADE_FROM])
            if MADE_FROM in row
            else row["key"] in needed
            for row in rows
        ]
        if stays and all(stays):
            continue
        # A damaged part must not come back under a checksum that clears it.
        if any(stays) and checksum(content := path.read_bytes()) == path.stem:
            _write(path.parent, pq.ParquetFile(pa.BufferReader(content)).read().filter(stays))
        path.unlink()


def _write(home: Path, table: pa.Table) -> Path:
    buffer = io.BytesIO()
    pq.write_table(table, buffer, compression="zstd", write_statistics=False)
    path = home / f"{checksum(buffer.getvalue())}.parquet"
    write_file(path, buffer.getvalue())
    return path


def _is_scalar(column: str) -> bool:
    return column != MADE_FROM and not column.startswith(_ARRAY)


def _read_records(path: Path) -> dict[str, Record]:
    with pq.ParquetFile(path) as file:
        return {row.pop("key"): row for row in file.read(use_threads=False).to_pylist()}


def _packed(record: Record) -> Record:
    row = {}
    for name, value in record.items():
        if isinstance(value, np.ndarray):
            buffer = io.BytesIO()
            np.save(buffer, value, allow_pickle=False)
            row[_ARRAY + name] = buffer.getvalue()
        else:
            row[name] = value.item() if isinstance(value, np.generic) else value
    return row


def _unpacked(row: Record) -> Record:
    record = {name: value for name, value in row.items() if _is_scalar(name)}
    for name, value in row.items():
        if name.startswith(_ARRAY) and value is not None:
            record[name.removeprefix(_ARRAY)] = _array(value)
    return record if MADE_FROM in row else upgraded_sample(record)


def _array(npy: bytes) -> np.ndarray:
    """As `np.load`, most of whose time for a small array goes on parsing the same header again."""
    start = 10 + int.from_bytes(npy[8:10], "little")
    shape, by_columns, dtype = _header(npy[8:start])
    values = np.frombuffer(npy, dtype, offset=start).copy()
    return values.reshape(shape, order="F" if by_columns else "C")


@lru_cache
def _header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    return np.lib.format.read_array_header_1_0(io.BytesIO(header))
