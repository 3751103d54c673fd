"""Audits a built case through `heatproof.audit`, and counts the forwards that this takes."""

import shutil
import time
import traceback
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from hashlib import sha1
from pathlib import Path
from unittest.mock import patch

import torch
from real_cases import SIDES
from running import QUIET
from timm.models import ResNet
from words_memo import remembered, words_memo

import heatproof as hp

# In this order: the second audit resumes the first, so that no swap is made twice.
LABEL_FILES = {"no column": "no-columns.csv", "column": "labels.csv"}
# The slow searches for cues, which a first look at the attributes can do without.
SKIPPABLE = {
    "content": "heatproof.analyses.shortcuts.content.search.propose",
    "cues": "heatproof.analyses.shortcuts.work._search_kinds",
}
# A forward that these ask for is spent on attributes.
_ATTRIBUTES = "shortcuts/attributes/", "shortcuts/painting.py"


@dataclass(frozen=True)
class Settings:
    runs: Path
    device: str = "cpu"
    masks: bool = False
    skip: tuple[str, ...] = ()
    words: tuple[str, ...] = ()


def _called_from(*paths):
    callers = (Path(frame.f_code.co_filename) for frame, _ in traceback.walk_stack(None))
    return any(path in caller.as_posix() for caller in callers for path in paths)


def _remembered(compute, x, folder):
    """`compute` of each image, from `folder` if any case has asked for it before."""
    files = [folder / f"{sha1(row.contiguous().numpy()).hexdigest()}.npy" for row in x]
    return torch.from_numpy(remembered(files, lambda new: compute(x[new]).numpy()))


def watching(case, forwards):
    """All probes share one backbone, so on a CPU it predicts each image once for them all."""
    whole = ResNet.forward_features

    def forward_features(module, x):
        forwards.update(all=len(x), attributes=len(x) if _called_from(*_ATTRIBUTES) else 0)
        shared = x.is_cpu and not case.bias.epochs and x.shape[-1] == SIDES[case.bias.data]
        # Any other caller may want gradients, or the output of an inner layer.
        if shared and _called_from("evidence/predicting.py"):
            return _remembered(lambda new: whole(module, new), x, case.cache / "features")
        return whole(module, x)

    return patch.object(ResNet, "forward_features", forward_features)


def audits(case, settings, **options):
    """The run for each of `LABEL_FILES`, and what they cost together."""
    folder, forwards, start = settings.runs / case.name, Counter(), time.process_time()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    options |= {
        "images": case.folder,
        "masks": case.masks if settings.masks else None,
        "positive_class": case.bias.classes[1],
        "device": settings.device,
    }
    with ExitStack() as stack:
        stack.enter_context(watching(case, forwards))
        if settings.words:
            stack.enter_context(words_memo(case.cache / "words"))
            options["words"] = settings.words
        for part in settings.skip:
            stack.enter_context(patch(SKIPPABLE[part], return_value=None))
        model, runs = hp.load_model(case.model), {}
        for name, file in LABEL_FILES.items():
            labels = shutil.copy(case.folder / file, folder / "labels.csv")
            run = hp.audit(labels, model, only="bias", out=folder / "run", **QUIET, **options)
            runs[name] = hp.open_run(shutil.copytree(run.path, folder / Path(file).stem))
    shutil.rmtree(folder / "run")
    seconds = round(time.process_time() - start)
    return runs, {"forwards": forwards["all"], "added": forwards["attributes"], "seconds": seconds}
