"""The proposer of --cues. A run keeps some images with a cue and some without, to test again.

The images themselves, since the data that the next model comes with may have lost the cue.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from heatproof.analyses.shortcuts.cohort import Cohort
from heatproof.analyses.shortcuts.cues import registered
from heatproof.analyses.shortcuts.cues.cue import Cue, Scan, Side, is_picture, pile
from heatproof.analyses.shortcuts.cues.marks import Spots
from heatproof.analyses.shortcuts.results import Shortcut
from heatproof.analyses.shortcuts.testing import Candidate
from heatproof.data.preprocessing import InputSpec
from heatproof.errors import UsageError
from heatproof.evidence.attributes.results import cue_rows
from heatproof.evidence.bench import Bench
from heatproof.files import typed
from heatproof.report.words import Entry
from heatproof.seeds import digest
from heatproof.shapes import sides
from heatproof.spatial import resample
from heatproof.store.folder import SUMMARY, RunFolder

_MOST_KEPT = 32
_RARE = 0.1


@dataclass(frozen=True)
class StoredCue:
    finding: Shortcut
    arrays: Mapping[str, np.ndarray]

    @property
    def number(self) -> int:
        return self.finding.finding

    def check(self, bench: Bench) -> tuple[int, int | None]:
        """Its target and source. Refuses a model that it cannot be tested on."""
        try:
            target, source = map(
                bench.model.class_index, (self.finding.target, self.finding.source)
            )
        except UsageError as error:
            raise UsageError(f"the run of --cues is of other classes: {error}") from error
        assert target is not None
        if reason := misfit(self.arrays, bench.loader.preprocessing.spec):
            raise UsageError(f"the run of --cues cannot be tested on this model: {reason}")
        return target, source

    def candidate(self, cohort: Cohort) -> Candidate:
        """Handed to the cohort's images."""
        finding, (target, source) = self.finding, self.check(cohort.bench)
        cue, kept = unpack(self.arrays, cohort.bench.loader.preprocessing.spec)
        targets, sources = cohort.members(target), cohort.sources(target, source)
        if not sources:
            raise UsageError(
                f"a cue for {finding.target} is tested in images of "
                f"{finding.source or 'other classes'}, and this split has none."
            )
        own = cue.groups(targets or kept.targets, sources)
        if not targets or isinstance(cue, Spots):
            own = replace(own, prevalence=(np.nan, np.nan))
        return Candidate(
            cue,
            target,
            source,
            replace(own, carriers=kept.targets, controls=kept.sources),
            "cues",
            finding.description,
            in_data=replace(own, share=own.prevalence[0]) if own.prevalence[0] >= _RARE else None,
            stored=(str(finding.cue), self.arrays),
        )


def misfit(arrays: Mapping[str, np.ndarray], spec: InputSpec) -> str | None:
    """Why a cue cannot be unpacked for a model of that input."""
    shape = arrays["carriers"].shape[1:]
    if str(arrays["operation"]) not in {cue.stored_as for cue in registered()}:
        return "it has a kind of cue that this version of heatproof lacks."
    same_channels = shape[0] in (1, spec.channels) or (is_picture(shape) and is_picture(spec.shape))
    if len(shape) == len(spec.shape) and same_channels:
        return None
    return (
        f"the cue is of another kind of image: {sides(shape)}, not {sides(spec.shape)}. "
        "Their axes and channels must agree."
    )


def unpack(arrays: Mapping[str, np.ndarray], spec: InputSpec) -> tuple[Cue, Side]:
    """The cue, with its carriers and controls, for a model of that input."""

    def scans(side: str) -> list[Scan]:
        kept = zip(arrays[f"{side}_names"], torch.from_numpy(arrays[side]), strict=True)
        return [Scan(str(name), partial(conformed, image, spec), spec.size) for name, image in kept]

    kept = Side(scans("carriers"), scans("controls"))
    kind = next(cue for cue in registered() if cue.stored_as == str(arrays["operation"]))
    return kind.restored(arrays, kept), kept


def conformed(image: Tensor, spec: InputSpec) -> Tensor:
    image = image.float() if len(image) == spec.channels else image.float().mean(0, keepdim=True)
    return resample(image, spec.size).expand(spec.shape)


def pack(candidate: Candidate) -> tuple[str, Mapping[str, np.ndarray]]:
    """A name that goes with the cue from run to run, and its arrays."""
    if candidate.stored:
        return candidate.stored
    cue, groups = candidate.cue, candidate.groups
    count = pile(groups.carriers[0].load().shape, _MOST_KEPT)
    carriers, controls = groups.carriers[:count], groups.controls[:count]
    arrays = {"operation": np.array(cue.stored_as), **cue.state(carriers)}
    for side, scans in (("carriers", carriers), ("controls", controls)):
        images = torch.stack([scan.load() for scan in scans])
        is_grey = all(float((image - image[:1]).abs().max()) < 1e-4 for image in images)
        arrays[side] = (images[:, :1] if is_grey else images).half().numpy()
        arrays[f"{side}_names"] = np.array([scan.name for scan in scans])
    sizes = (np.round(float(image.mean(dtype=float)), 3) for image in arrays["carriers"])
    name = digest(arrays["operation"], candidate.target, *arrays["carriers_names"], *sizes)
    return name[:12], arrays


def read_cues(run: str | Path) -> list[StoredCue]:
    folder, entries = RunFolder(Path(run).expanduser()), kept_findings(run)
    with folder.reading():
        return [StoredCue(entry, folder.arrays(f"cues/{entry.cue}")) for entry in entries]


def kept_findings(run: str | Path) -> list[Shortcut]:
    """Every finding that the run keeps a cue of."""
    summary = finished_summary(run)
    with RunFolder(Path(run).expanduser()).reading():
        return [typed(Shortcut, row) for row in cue_rows(summary) if row.get("cue")]


def finished_summary(run: str | Path) -> Entry:
    folder = RunFolder(Path(run).expanduser())
    if not (folder.path / SUMMARY).exists():
        raise UsageError(
            f"the run in {folder.path} has not finished, or is this command's own --out. "
            "--cues needs a finished run in another folder."
        )
    summary = folder.summary()
    if summary.get("outputs"):
        raise UsageError(f"{folder.path} is of several outputs. Give one under its outputs folder.")
    if summary.get("shortcuts") is None:
        raise UsageError(
            f"{folder.path} has no test for shortcuts. Give --cues a run of `audit`, `bias` or "
            "`evaluate` that this version made."
        )
    return summary
