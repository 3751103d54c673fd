"""What each analysis of a command found, and which earlier results still stand beside it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from heatproof.analyses import ANALYSES
from heatproof.analyses.check.cohort import COHORT, describe_cohort
from heatproof.data.facts import SIGNATURES
from heatproof.data.formats.dicom import TECHNICAL_FIELDS
from heatproof.data.labels.multilabel import FindingLabels
from heatproof.errors import HeatproofError, UsageError, some
from heatproof.evidence.analysis import Analysis, Findings
from heatproof.evidence.corpus import Corpus
from heatproof.seeds import digest
from heatproof.session.fingerprints import OUTPUTS, changes
from heatproof.session.summary import NO_MODEL, RunResults
from heatproof.store.differences import differences
from heatproof.store.folder import FIRST_SCREEN, REPORT, output_folder, output_runs
from heatproof.store.ownership import pages_in
from heatproof.store.parts import forget
from heatproof.store.writer import Result, RunWriter, files_of, write_run
from heatproof.terminal import Terminal

# Written only on request. A command that does not ask for them again leaves them.
_ON_REQUEST = ("exports/", "mosaics/")
# What an image's file says of it. Two indexes are compared by those of these that both have.
_HEADERS = ("pixel_aspect", "space", "mode", "format", *TECHNICAL_FIELDS)

Bases = Mapping[str, dict[str, str]]


class EarlierResults:
    """The folder's results before this command. Those that it does not make anew are `standing`.

    `unchanged` are the others of which something could be kept: exports, and single outputs' runs.
    """

    def __init__(self, writing: RunWriter, analyses: list[Analysis], inputs: list[Path]) -> None:
        if writing.earlier.get("predictions"):
            raise UsageError(
                f"{writing.folder.path} holds the evaluation of a predictions file, which this "
                "command would replace. Give --out another folder."
            )
        redone = [analysis.name for analysis in analyses]
        writing.make_way(["index", COHORT, *redone], inputs)
        for output in map(RunWriter, output_runs(writing.folder)):
            output.make_way(output.results, inputs)
        self._writing = writing
        self.summary, self.index = writing.earlier, pd.DataFrame({"id": [], "pixel_hash": []})
        # A damaged table is about to be written anew.
        with suppress(HeatproofError):
            self.index = writing.folder.table("index") if writing.holds_results else self.index
        self.path = writing.folder.path
        self.standing = {
            analysis.name: writing.results[analysis.name]
            for analysis in ANALYSES
            if analysis not in analyses
            and analysis.name in self.summary.get("timing", {})
            and "basis" in writing.results.get(analysis.name, {})
        }
        self.unchanged = {
            name: result
            for name, result in writing.results.items()
            if name in redone and "basis" in result and _on_request(result["files"])
        }
        if OUTPUTS in self.summary:
            self.unchanged[OUTPUTS] = writing.results.get(OUTPUTS, {"basis": {}, "files": {}})

    def to_read(self) -> set[str]:
        """The images that must be as they were, for anything to stand."""
        skipped = (entry["path"] for entry in self.summary.get("skipped", []))
        return {*self.index["id"], *skipped} if self.standing or self.unchanged else set()

    def drop_stale(
        self, index: pd.DataFrame, listed: int, bases: Bases, terminal: Terminal
    ) -> None:
        """Drop what rests on anything that is known to have changed."""
        if len(self.index) and not index["pixel_hash"].isin(self.index["pixel_hash"]).any():
            # Images may be added, changed or moved, but other data would replace finished results.
            raise UsageError(
                f"{self.path} was made from other data: no image is the same. "
                "Give --out another folder."
            )
        if self.standing or self.unchanged:
            again = index[index["id"].isin(self.to_read())]
            headers = [name for name in _HEADERS if name in again and name in self.index]
            same_data = _contents(again, headers) == _contents(self.index, headers)
            same_data &= listed == self.summary["data"]["listed"]
            for results in (self.standing, self.unchanged):
                for name, result in list(results.items()):
                    changed = self._changes(name, changes(result["basis"], bases[name]))
                    if changed or not same_data:
                        self._say_why(name, changed[0] if changed else "data", terminal)
                        del results[name]
        pages = (page.relative_to(self.path).parts[0] for page in pages_in(self._writing.folder))
        if names := sorted(set(pages) - {REPORT, FIRST_SCREEN}):
            terminal.say(
                f"Pages of the earlier results go: {some(names)}. `heatproof report` draws anew."
            )

    def _changes(self, name: str, changed: list[str]) -> list[str]:
        if name in self.standing or name == OUTPUTS:
            # Results of other code are no less the folder's, and the summary says whose they are.
            return [what for what in changed if what != "code"]
        settings = self._writing.earlier_settings, self._writing.folder.manifest["settings"]
        return changed + [one.name for one in differences(*(own.get(name, {}) for own in settings))]

    def _say_why(self, name: str, changed: str, terminal: Terminal) -> None:
        terminal.say(f"The {changed} changed, so the earlier results of {name} go.")
        for file, why in self._writing.staying(name).items() if name != OUTPUTS else ():
            terminal.say(f"{file} {why}, so it stays.", "yellow")


def _on_request(files: Iterable[str]) -> list[str]:
    return [file for file in files if file.startswith(_ON_REQUEST)]


def _contents(index: pd.DataFrame, headers: list[str]) -> list[str]:
    names = ["id", "label", "split", "group", "pixel_hash", *headers]
    cells = index.reindex(columns=names).astype(object)
    return sorted(digest(*row) for row in cells.where(cells.notna(), None).to_numpy())


class AuditResults(RunResults):
    """Those of this command, each with what it rests on, and the earlier ones that stand."""

    def __init__(
        self,
        writing: RunWriter,
        earlier: EarlierResults,
        opening: dict[str, Any],
        settings: Mapping[str, Any],
        bases: Bases,
        corpus: Corpus,
        findings: FindingLabels | None,
        skipped: dict[str, str],
    ) -> None:
        self._earlier, self._standing, self._bases = earlier, earlier.standing, bases
        self._corpus, self._skipped, self._listed = corpus, skipped, dict(skipped)
        self._findings, self._has_model = findings, opening["model"] is not None
        before = earlier.summary
        used = {"data", *self._standing}
        if any(a.name in self._standing and a.models != "none" for a in ANALYSES):
            used |= {
                section for section in writing.folder.manifest["settings"] if "model" in section
            }
            if opening["model"] is None:
                opening |= {key: before[key] for key in ("data", "model", "notes")}
        stored = writing.folder.manifest["settings"].items()
        self._settings = {name: kept for name, kept in stored if name in used or name in settings}
        super().__init__(writing, opening)
        for analysis in ANALYSES:
            if analysis.name in self._standing:
                self._keep(analysis, before)
            # What a whole audit leaves out is an export, not evidence that a report would miss.
            elif analysis.in_whole_audit and not analysis.part_of:
                self.omit(analysis.name, "it was not asked for." if opening["model"] else NO_MODEL)
            else:
                self._not_run[analysis.name] = []

    def _keep(self, analysis: Analysis, before: dict[str, Any]) -> None:
        name, result = analysis.name, self._standing[analysis.name]
        self.summary |= {key: before.get(key) for key in analysis.keys}
        for key in ("timing", "tables"):
            self.summary[key][name] = before[key][name]
        self._not_run[name] = [e for e in before["not_run"] if e["analysis"] in analysis.keys]
        if result["basis"].get("code") != self._bases[name]["code"]:
            self.summary["outdated"].append(name)

    def add(self, name: str, findings: Findings, seconds: float = 0) -> None:
        super().add(name, findings, seconds)
        skipped = {path: why for path, why in self._skipped.items() if path not in self._listed}
        self._listed |= skipped
        carried = _on_request(self._earlier.unchanged.get(name, {}).get("files", ()))
        self._made[name] = replace(
            self._made[name], basis=self._bases[name], skipped=skipped, carried=carried
        )

    def add_outputs(self, summaries: dict[str, Any], left_out: list[str]) -> None:
        """The runs of single outputs, which stand for every analysis that is not joint."""
        before = self._earlier.summary[OUTPUTS] if OUTPUTS in self._earlier.unchanged else {}
        self.summary[OUTPUTS] = before | summaries
        self._made[OUTPUTS] = Result({}, self._bases[OUTPUTS])
        left_out = [name for name in left_out if name not in before]
        self._not_run |= {analysis.name: [] for analysis in ANALYSES if not analysis.joint}
        if left_out:
            reason = f"{some(left_out, 20)}: left out to save time. Name them with --output."
            self.omit(OUTPUTS, reason)

    def skipped(self) -> list[dict[str, str]]:
        skipped = dict(self._skipped)
        for result in self._standing.values():
            skipped = result["skipped"] | skipped
        return [{"path": path, "reason": skipped[path]} for path in sorted(skipped)]

    def forget_removed_images(self) -> None:
        """Records hold pictures, which must leave with the image. All others stay, to resume by."""
        index, folder = self._corpus.index, self._writing.folder
        unread = {item.id for item in self._corpus.data.items} - {*index["id"], *self._skipped}
        present = set(index["pixel_hash"])
        for one in (folder, *output_runs(folder)):
            forget(one, lambda pixels, name: pixels not in present and name not in unread)

    def _withdraw_outputs(self) -> None:
        """The runs of outputs that were not made again, where what they rest on has changed."""
        folder = self._writing.folder
        current = {output_folder(folder, name) for name in self.summary.get(OUTPUTS, ())}
        for output in () if OUTPUTS in self._earlier.unchanged else output_runs(folder):
            if output.path not in current:
                with write_run(output.path, "audit", {}) as writing:
                    writing.withdraw()

    def _describe_cohort(self) -> list[str]:
        """Returns its name if the earlier one stays: without the model, its splits are unknown."""
        before, known = self._earlier.summary, self.summary
        if self.summary["model"] and not self._has_model:
            if before.get("flow") and before.get("evaluate") == self.summary["evaluate"]:
                self.summary["flow"] = before["flow"]
                return [COHORT]
            known = self.summary | {"evaluate": None, "classification": None}
        corpus = self._corpus
        unread = self._skipped.keys() - set(corpus.index["id"])
        usable = (item for name, item in corpus.selection.items.items() if name not in unread)
        self.add_unlisted(COHORT, describe_cohort(corpus.data, usable, self._findings, known))
        return []

    def publish(self, command: str) -> Path:
        corpus, derived = self._corpus, [*SIGNATURES, "blank", "copy_set", "resembles", "unit"]
        index = corpus.index.drop(columns=derived)
        # Masks, mosaics and the images of other splits are skipped too, but are no cases.
        cases = {*corpus.selection.in_split, *(entry.path for entry in corpus.data.skipped)}
        skipped = pd.DataFrame(self.skipped(), columns=["path", "reason"], dtype="str")
        skipped = skipped[skipped["path"].isin(cases)].rename(columns={"path": "id"})
        tables = {"index": index} | ({"skipped_cases": skipped} if len(skipped) else {})
        self._withdraw_outputs()
        self._made = {"index": Result(files_of("index", tables, {}))} | self._made
        fingerprint = digest(*index["id"], *index["pixel_hash"])
        notes = {"settings": self._settings, "data_fingerprint": fingerprint}
        kept = [*self._standing, *self._describe_cohort()]
        path = self.write(command, self.skipped(), kept, **notes)
        self.forget_removed_images()
        return path
