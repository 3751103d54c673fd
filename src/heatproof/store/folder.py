"""A run folder: its manifest, summary, tables and arrays. docs/run-format.md describes it."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import heatproof
from heatproof.errors import HeatproofError, UsageError, first_line, some
from heatproof.files import checksum, json_bytes, plain, read_json, write_file, write_json
from heatproof.seeds import digest
from heatproof.store.upgrade import OldFolder

FORMAT = "heatproof-run"
VERSION = 3
MANIFEST = "manifest.json"
SUMMARY = "summary.json"
REPORT = "report.html"
FIRST_SCREEN = "summary.md"
OTHER_PREDICTIONS = "other_predictions"
# Near the top of a report that was made with `no_images`.
FOR_SHARING = '<meta name="heatproof" content="no-images">'

_LIBRARIES = (
    "torch torchvision timm captum numpy pillow scikit-image transformers pydicom nibabel tifffile "
    "imagecodecs"
)
_FORMULA = r"^(?=\s*[=+\-@]|[\t\r])"


class RunFolder:
    """Reads and writes stay inside `path`, and nothing read is executed.

    Whatever its format, the manifest, the summary and the tables come in today's shape.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if not (self.path / MANIFEST).is_file():
            raise UsageError(
                f"{self.path} is not a run folder: it has no {MANIFEST}. "
                "Name the folder that a command wrote with --out."
            )
        self._resolved = self.path.resolve()
        self.manifest = self._stored = read_json(self.locate(MANIFEST))
        version = self.manifest.get("format_version")
        if self.manifest.get("format") != FORMAT or not isinstance(version, int) or version < 1:
            raise HeatproofError(f"{self.path / MANIFEST} is not the manifest of a heatproof run.")
        if version > VERSION:
            raise HeatproofError(
                f"{self.path} has format version {version}, and this heatproof reads up to "
                f"{VERSION}. Upgrade heatproof."
            )
        if not isinstance(self.manifest.get("settings"), dict):
            raise self.damaged(MANIFEST, "it has no settings")
        self._old = OldFolder(version, self.locate, self.stored_table) if self.is_old else None
        if self._old:
            self.manifest = self._old.manifest(self.manifest)

    @property
    def is_old(self) -> bool:
        return self.manifest["format_version"] < VERSION

    def note(self, **entries: Any) -> None:
        self.manifest = self._stored = self.manifest | plain(entries)
        self.manifest["checksum"] = _own_checksum(self.manifest)
        write_json(self.locate(MANIFEST), self.manifest)
        self._old = self._old if self.is_old else None

    def locate(self, name: str) -> Path:
        path = self.path / name
        if not path.resolve().is_relative_to(self._resolved):
            raise HeatproofError(f"{path} leads outside the run folder, so it is not opened.")
        return path

    def damaged(self, name: str, cause: str) -> HeatproofError:
        return HeatproofError(
            f"{self.path / name} is missing or damaged ({cause}). "
            "Run the command that made the folder again."
        )

    @contextmanager
    def reading(self) -> Iterator[None]:
        """An error in what reads the folder is blamed on it only if a file is not as written."""
        try:
            yield
        except HeatproofError:
            raise
        except Exception as error:
            if (name := self._altered()) is None:
                raise
            raise HeatproofError(
                f"{self.path / name} is damaged or was edited ({type(error).__name__}: "
                f"{first_line(error)}). Run the command that made it again."
            ) from error

    def _altered(self) -> str | None:
        if "checksum" not in self._stored:
            return ""  # There is nothing to clear it by.
        if self._stored["checksum"] != _own_checksum(self._stored):
            return MANIFEST
        written = {SUMMARY: self.manifest.get("summary_checksum")}
        for result in self.manifest["results"].values():
            written |= result["files"]
        for name, expected in written.items():
            path = self.locate(name)
            read = name.endswith((".json", ".parquet")) or name.startswith(
                ("pictures/", "embeddings/")
            )
            if read and (not path.is_file() or checksum(path.read_bytes()) != expected):
                return name
        return None

    def summary(self, file: str = SUMMARY) -> dict[str, Any]:
        if not (self.path / file).exists():
            raise HeatproofError(
                f"the run in {self.path} has not finished. Run its command again to resume it."
            )
        summary = read_json(self.locate(file))
        with self.reading():
            return self._old.summary(summary) if self._old else summary

    def results(self, summary: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """By analysis: its `files` with their checksums, its `basis`, and what it `skipped`."""
        if self._old:
            return self._old.results(self.manifest, summary)
        return self.manifest.get("results", {})

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        content = json_bytes(summary)
        self.note(summary_checksum=checksum(content))
        write_file(self.locate(SUMMARY), content)

    def table_names(self) -> list[str]:
        return sorted(path.stem for path in self.locate("tables").glob("*.parquet"))

    def table(self, name: str, columns: list[str] | None = None) -> pd.DataFrame:
        if self._old is None:
            return self.stored_table(name, columns)
        with self.reading():
            table = self._old.table(name)
        return table if columns is None else table.filter(columns)

    def stored_table(self, name: str, columns: list[str] | None = None) -> pd.DataFrame:
        if name not in self.table_names():
            raise UsageError(
                f"{self.path} has no table {name!r}. It has: {some(self.table_names(), 20)}."
            )
        file = f"tables/{name}.parquet"
        try:
            with pq.ParquetFile(self.locate(file), page_checksum_verification=True) as source:
                return source.read(columns).to_pandas(ignore_metadata=True)
        except (pa.ArrowException, OSError, ValueError) as error:
            raise self.damaged(file, first_line(error)) from error

    def arrays(self, name: str, starting: str | tuple[str, ...] = "") -> dict[str, np.ndarray]:
        file = f"{name}.npz"
        try:
            with (
                self.locate(file).open("rb") as source,
                np.load(source, allow_pickle=False) as kept,
            ):
                return {key: kept[key] for key in kept if key.startswith(starting)}
        except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as e:
            raise self.damaged(file, first_line(e)) from e


def _own_checksum(manifest: dict[str, Any]) -> str:
    return checksum(json_bytes(manifest | {"checksum": None}))


def every_prediction(folder: RunFolder, columns: list[str] | None) -> pd.DataFrame:
    """Those of the audited split, and of other held-out splits."""
    names = ["predictions", *({OTHER_PREDICTIONS} & {*folder.table_names()})]
    return pd.concat([folder.table(name, columns) for name in names], ignore_index=True)


def is_for_sharing(report: Path) -> bool:
    with report.open("rb") as file:
        return FOR_SHARING.encode() in file.read(500)


def full_report(report: Path) -> Path:
    """Where a full report goes when one for sharing takes its place."""
    return report.with_stem(f"{report.stem}-with-images")


def parquet(table: pd.DataFrame) -> bytes:
    return table.to_parquet(index=False, write_page_checksum=True)


def npz(arrays: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def output_folder(folder: RunFolder, name: str) -> Path:
    """Where the run of one output among several lies."""
    return folder.locate(f"outputs/{file_name(name)}")


def output_runs(folder: RunFolder) -> list[RunFolder]:
    found = sorted(folder.locate("outputs").glob(f"*/{MANIFEST}"))
    return [RunFolder(folder.locate(f"outputs/{path.parent.name}")) for path in found]


def default_folder(names: Sequence[str], settings: object) -> Path:
    """Where results go without --out: the same command resumes, and another one starts afresh."""
    title = "-".join(re.sub(r"[^\w.+-]+", "_", name)[-40:].strip("._") for name in names)
    return Path("runs") / f"{title}-{digest(plain(settings))[:6]}"


def spreadsheet(table: pd.DataFrame) -> bytes:
    """CSV that Excel reads as UTF-8, with an apostrophe before text that it would evaluate."""
    safe = table.copy(deep=False)
    for name, column in table.items():
        if pd.api.types.infer_dtype(column) == "string":
            safe[name] = column.str.replace(re.compile(_FORMULA), "'", regex=True)
    safe.columns = pd.Index([re.sub(_FORMULA, "'", str(name)) for name in table.columns])
    return safe.to_csv(index=False).encode("utf-8-sig", "replace")


def file_name(text: str) -> str:
    """One path component for `text`: itself where that is safe, else a unique stand-in."""
    safe = re.sub(r"[^\w.+()#, -]", "_", text).strip(". ")
    safe = safe.encode()[:180].decode(errors="ignore")
    return text if safe == text and text else f"{safe}-{digest(text)[:8]}"


def file_path(name: str) -> str:
    """A relative path for an image's id, keeping its folders."""
    return "/".join(file_name(part) for part in name.split("/"))


@cache
def versions() -> Mapping[str, str]:
    installed = {
        name: next(iter(metadata.distributions(name=name)), None) for name in _LIBRARIES.split()
    }
    ours = {"heatproof": heatproof.__version__}
    return ours | {name: found.version for name, found in installed.items() if found}
