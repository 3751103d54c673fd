"""Fingerprints of what a user can change between two commands without changing a setting."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from heatproof.analyses import ANALYSES
from heatproof.analyses.check import CHECK
from heatproof.analyses.performance import EVALUATE
from heatproof.analyses.shortcuts import SHORTCUTS
from heatproof.data.items import item_stamp
from heatproof.data.labels.multilabel import FindingLabels, column_of
from heatproof.data.labels.other_columns import other_columns
from heatproof.data.sources import ImageSet
from heatproof.files import checksum, stamp
from heatproof.flags import several
from heatproof.runner.keys import Keys
from heatproof.runner.runner import Runner
from heatproof.seeds import digest
from heatproof.session.request import Request
from heatproof.store.folder import MANIFEST

if TYPE_CHECKING:
    from heatproof.evidence.opened import OpenModel

# The runs of single outputs, which stand or go together as one analysis would.
OUTPUTS = "outputs"

# In a basis, before the flag's name: where its files were.
_PLACE = "place of "


def bases(
    request: Request,
    listing: str,
    runners: list[Runner],
    functions: dict[str, str],
    keys: Keys,
    images: ImageSet,
    findings: FindingLabels | None,
    models: Sequence["OpenModel"],
) -> dict[str, dict[str, str]]:
    """For each analysis, what its results would rest on now. What was not given is absent."""
    common = {"code": keys.code, "data": listing}
    of_models = {f"{runner.prefix}model": runner.model for runner in runners} | functions
    of_models |= _given_to_models(images, models)
    labels = {"findings' labels": digest(findings.labels.to_csv())} if findings else {}
    sheets = ((sheet.table.header, sheet.table.rows) for sheet in images.sheets)
    chosen = {"choice of --columns": digest(*(item.columns for item in images.items))}
    columns = {"label file's columns": digest(other_columns(images).to_csv())} | chosen
    # Given for every model, so that one without a split differs from one that kept its own.
    splits = {"model's own split": of_models.get("model's own split", "none")} if models else {}
    holds_out = any(item.split not in (None, "train") for item in images.items)
    own = {
        SHORTCUTS.name: columns,
        # It copies every column into the label file that it writes.
        CHECK.name: {"label file": digest(*sheets)} | chosen | ({} if holds_out else splits),
        EVALUATE.name: labels
        | columns
        | {"folds": digest(sorted(column_of(images, "fold").items()))},
    }
    files: dict[str, dict[str, str]] = defaultdict(dict)
    for flag, paths in request.values():
        for number, path in enumerate(several(paths) if flag.names_files and paths else ()):
            files[flag.name] |= _files_of(
                f"{flag.name} {number + 1}" if number else flag.name, path
            )
    resting = {OUTPUTS: common | of_models | labels | columns}
    for entries in files.values():
        resting[OUTPUTS] |= entries
    for analysis in ANALYSES:
        basis = common | ({} if analysis.models == "none" else of_models)
        for flag, _ in request.values(analysis):
            basis |= files.get(flag.name, {})
        # A part goes with the analysis that reports it.
        resting[analysis.name] = basis | own.get(analysis.part_of or analysis.name, {})
    return resting


def changes(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """What differs between two bases. Files that were not given again are looked for where they
    were. Any one of an entry's fingerprints vouches for it."""
    for what, place in then.items():
        if what.startswith(_PLACE) and what not in now and Path(place).exists():
            now = {**now, **_files_of(what.removeprefix(_PLACE), place)}
    compared = (what for what in then if what in now and not what.startswith(_PLACE))
    return [what for what in compared if set(then[what].split()).isdisjoint(now[what].split())]


def _given_to_models(images: ImageSet, models: Sequence["OpenModel"]) -> dict[str, str]:
    """Besides the pixels and the headers, which the index holds."""
    basis = {}
    if any(item.extra for item in images.items):
        basis["values of --inputs"] = digest(*((item.id, item.extra) for item in images.items))
    if models and (split := models[0].details.split) is not None:
        basis["model's own split"] = digest(split.to_csv(index=False))
    if any(model.details.preprocessing.transform for model in models):
        basis["files that the transform reads"] = digest(*map(item_stamp, images.items))
    return basis


def _files_of(flag: str, given: str | Path) -> dict[str, str]:
    """Either vouches for them: their stamps, or their content, which a copy keeps."""
    path = Path(given).expanduser()
    files = sorted(file for file in (path, *path.rglob("*")) if file.is_file())
    stamps = digest(*(digest(file.name, stamp(file)) for file in files))
    if (path / MANIFEST).is_file():  # Of a run, only the cues are read.
        files = sorted(path.glob("cues/*.npz"))
    content = digest(*((file.relative_to(path), _content(file)) for file in files))
    return {flag: f"{stamps} {content}", _PLACE + flag: str(path.absolute())}


def _content(file: Path) -> str | None:
    try:
        return checksum(file.read_bytes())
    except OSError:  # Whatever needs it will say so.
        return None
