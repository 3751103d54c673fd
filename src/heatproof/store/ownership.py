"""Whose a file is. Only one that we wrote, that is unchanged and that the command does not read
is ever replaced or removed.

A result's checksum is in the manifest. A page may be written anywhere, so it ends with its own.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from heatproof.errors import HeatproofError, UsageError, some
from heatproof.files import checksum, read_json, write_file, write_json
from heatproof.store.folder import FIRST_SCREEN, REPORT, RunFolder, full_report
from heatproof.store.upgrade import OLD_PAGE

CHANGED = "was changed after heatproof wrote it"
FOREIGN = "was not written by heatproof"
INPUT = "is an input of this command"

_SEAL = b"<!-- heatproof checksum "
# The reports that were written into a run folder under names of the user's choice.
_NAMED_REPORTS = "parts/reports.json"


def refuse(obstacles: Mapping[Path, str | None]) -> None:
    """Stop if any file has a reason to stay."""
    if not (reasons := {path: why for path, why in obstacles.items() if why}):
        return
    (path, why), *others = reasons.items()
    rest = f" Also in the way: {some((str(other) for other, _ in others), 5)}." if others else ""
    raise UsageError(
        f"{path} {why}, and is in the way.{rest} Nothing was overwritten. "
        f"Move {'them' if others else 'it'} elsewhere, or give another --out."
    )


def write_page(path: Path, text: str) -> None:
    refuse({path: why_page_stays(path)})
    content = text.encode("utf-8", "replace") + b"\n"
    write_file(path, content + _seal_of(content))


def _seal_of(content: bytes) -> bytes:
    return _SEAL + checksum(content).encode() + b" -->\n"


def why_page_stays(path: Path) -> str | None:
    """None if there is no such file, or if it is a page of ours as we wrote it."""
    try:
        whole = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        return FOREIGN
    content, seal, _ = whole.rpartition(_SEAL)
    if seal:
        return None if whole == content + _seal_of(content) else CHANGED
    return None if OLD_PAGE.fullmatch(whole) else f"{FOREIGN}, or was changed since"


def pages_folder(report: Path) -> Path:
    return report.with_name(f"{report.stem}-pages")


def case_pages(report: Path) -> list[Path]:
    found = pages_folder(report).glob("cases-*.html")
    return sorted(page for page in found if page.stem.removeprefix("cases-").isdecimal())


def pages_in(folder: RunFolder) -> list[Path]:
    """Every file in the folder that stands where a page of this run was put."""
    pages = [folder.locate(FIRST_SCREEN)]
    for report in map(folder.locate, [REPORT, *_named_reports(folder)]):
        pages += [report, full_report(report), *case_pages(report)]
    return [page for page in dict.fromkeys(pages) if page.exists()]


def note_report(folder: RunFolder, report: Path) -> None:
    """One that lies in the run's folder must go when the results change, whatever its name."""
    place, home = report.resolve(), folder.path.resolve()
    if place.is_relative_to(home) and place != home / REPORT:
        names = {*_named_reports(folder), place.relative_to(home).as_posix()}
        write_json(folder.locate(_NAMED_REPORTS), {"reports": sorted(names)})


def forget_reports(folder: RunFolder) -> None:
    folder.locate(_NAMED_REPORTS).unlink(missing_ok=True)


def _named_reports(folder: RunFolder) -> list[str]:
    with suppress(HeatproofError):
        return list(map(str, read_json(folder.locate(_NAMED_REPORTS)).get("reports", ())))
    return []


class Written:
    """The files that a folder's manifest lists. A checksum of None vouches for any content."""

    def __init__(
        self, folder: RunFolder, checksums: Mapping[str, str | None], inputs: Iterable[Path]
    ) -> None:
        self._folder, self._checksums, home = folder, checksums, folder.path.resolve()
        # A run folder may lie inside the data's folder without being data.
        self._inputs = {path for path in map(Path.resolve, inputs) if home in path.parents}

    def why_it_stays(self, file: str) -> str | None:
        path = self._folder.locate(file)
        if not path.exists():
            return None
        if self._inputs and self._inputs & {path.resolve(), *path.resolve().parents}:
            return INPUT
        if file not in self._checksums or not path.is_file():
            return FOREIGN
        expected = self._checksums[file]
        is_whole = expected is None or checksum(path.read_bytes()) == expected
        return None if is_whole or self._is_damaged(file) else CHANGED

    def _is_damaged(self, file: str) -> bool:
        """A file of ours that no longer opens holds nobody's work, so it may be mended."""
        name, _, kind = file.rpartition(".")
        try:
            if kind == "json":
                read_json(self._folder.locate(file))
            elif kind == "parquet":
                self._folder.stored_table(name.removeprefix("tables/"))
            elif file.startswith(("pictures/", "embeddings/")):
                self._folder.arrays(name)
        except HeatproofError:
            return True
        return False
