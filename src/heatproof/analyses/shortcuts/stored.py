"""A finding as its run keeps it: some images with the cue and some without, to test again.

The images themselves, since the data that the next model comes with may have lost the cue.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from heatproof.analyses.shortcuts.cohort import Cohort
from heatproof.analyses.shortcuts.cues.cue import Cue, Groups, Scan, is_picture, pile
from heatproof.analyses.shortcuts.cues.marks import Repeating, Spots
from heatproof.analyses.shortcuts.screening import Effort
from heatproof.analyses.shortcuts.search import PROPERTIES
from heatproof.analyses.shortcuts.testing import Tested, add_accuracy_cost, put_to_test
from heatproof.data.preprocessing import InputSpec
from heatproof.errors import UsageError
from heatproof.evidence.bench import Bench
from heatproof.seeds import digest
from heatproof.spatial import resample, resize, sides
from heatproof.store.folder import SUMMARY, RunFolder

_MOST_KEPT = 32
_RARE = 0.1


@dataclass(frozen=True)
class StoredCue:
    """`entry` is the finding in its run's summary."""

    entry: Mapping[str, Any]
    arrays: Mapping[str, np.ndarray]

    def classes(self, bench: Bench) -> tuple[int, int | None]:
        try:
            target, source = (bench.model.class_index(self.entry[k]) for k in ("target", "source"))
        except UsageError as error:
            raise UsageError(f"the run of --cues is of other classes: {error}") from error
        assert target is not None
        return target, source

    def check(self, bench: Bench) -> None:
        """Refuses a model that it cannot be tested on."""
        self.classes(bench)
        _conformed(self.arrays["carriers"][0], bench.loader.preprocessing.spec)

    def restore(self, spec: InputSpec) -> tuple[Cue, list[Scan], list[Scan]]:
        """The cue, its carriers and its controls, for a model of that input."""
        arrays = self.arrays
        carriers, controls = (
            [
                Scan(str(name), partial(_conformed, image, spec), spec.size)
                for name, image in zip(arrays[f"{side}_names"], arrays[side], strict=True)
            ]
            for side in ("carriers", "controls")
        )
        cue: Cue
        if "pattern" in arrays:
            pattern, window = (torch.from_numpy(arrays[name]) for name in ("pattern", "window"))
            cue = Repeating(pattern, window, float(arrays["threshold"]))
        elif "regions" in arrays:
            regions = resize(torch.from_numpy(arrays["regions"]).float(), spec.size) > 0.25
            cue = Spots(dict(zip((s.name for s in carriers), regions, strict=True)), "a patch")
        else:
            by_name = {kind.__name__: kind for kind in PROPERTIES}
            cue = by_name[str(arrays["operation"])](carriers, controls)
        return cue, carriers, controls


def _conformed(kept: np.ndarray, spec: InputSpec) -> Tensor:
    has_its_channels = len(kept) in (1, spec.channels) or (
        is_picture(kept.shape) and is_picture(spec.shape)
    )
    if kept.ndim != len(spec.shape) or not has_its_channels:
        raise UsageError(
            "the run of --cues is of a model that takes another kind of image: "
            f"{sides(kept.shape)}, not {sides(spec.shape)}. Their axes and channels must agree."
        )
    return conformed(torch.from_numpy(kept).float(), spec)


def conformed(image: Tensor, spec: InputSpec) -> Tensor:
    image = image if len(image) == spec.channels else image.mean(0, keepdim=True)
    return resample(image, spec.size).expand(spec.shape)


def pack(tested: Tested) -> tuple[str, dict[str, np.ndarray]]:
    """A name that goes with the cue from run to run, and its arrays."""
    count = pile(tested.groups.carriers[0].load().shape, _MOST_KEPT)
    carriers, controls = tested.groups.carriers[:count], tested.groups.controls[:count]
    arrays = {"operation": np.array(type(tested.cue).__name__), **tested.cue.state(carriers)}
    for side, scans in (("carriers", carriers), ("controls", controls)):
        images = torch.stack([scan.load() for scan in scans])
        is_grey = all(float((image - image[:1]).abs().max()) < 1e-4 for image in images)
        arrays[side] = (images[:, :1] if is_grey else images).half().numpy()
        arrays[f"{side}_names"] = np.array([scan.name for scan in scans])
    sizes = (np.round(float(image.mean(dtype=float)), 3) for image in arrays["carriers"])
    return digest(arrays["operation"], tested.target, *arrays["carriers_names"], *sizes)[
        :12
    ], arrays


def read_cues(run: str | Path) -> list[StoredCue]:
    folder, entries = RunFolder(Path(run).expanduser()), kept_findings(run)
    with folder.reading():
        return [StoredCue(entry, folder.arrays(f"cues/{entry['cue']}")) for entry in entries]


def kept_findings(run: str | Path) -> list[dict[str, Any]]:
    """Every finding that the run keeps a cue of, strongest first."""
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
            f"{folder.path} has no test for shortcuts. Give --cues a run of `audit` or `bias` "
            "that this version made."
        )
    with folder.reading():
        return [entry for entry in summary["shortcuts"] if entry["cue"]]


def retest(cohort: Cohort, cues: Sequence[StoredCue], effort: Effort) -> list[Tested]:
    """Each stored cue, handed to the cohort's images."""
    found = []
    for stored in cues:
        target, source = stored.classes(cohort.bench)
        cue, carriers, controls = stored.restore(cohort.bench.loader.preprocessing.spec)
        targets = cohort.members(target)
        sources = cohort.sources(target, source)
        if not sources:
            raise UsageError(
                f"a cue for {stored.entry['target']} is tested in images of "
                f"{stored.entry['source'] or 'other classes'}, and this split has none."
            )
        own = cue.groups(targets or carriers, sources)
        known = bool(targets) and not isinstance(cue, Spots)
        own = own if known else replace(own, prevalence=(np.nan, np.nan))
        groups = Groups(carriers, controls, own.receivers, own.prevalence, own.share)
        tested = put_to_test(cohort, cue, groups, (target, source), effort.confirming, len(cues))
        if own.prevalence[0] >= _RARE and not tested.results.empty:
            own = replace(own, share=own.prevalence[0])
            add_accuracy_cost(cohort, tested, own, effort.reversed)
        tested.stored = stored.entry["cue"], dict(stored.arrays)
        tested.notes = {"origin": "cues", "description": stored.entry["description"]}
        found.append(tested)
    return found
