"""`evaluate --predictions` with no model: performance from a label file and a predictions file."""

import time
from pathlib import Path
from typing import Any

from heatproof.analyses import ANALYSES
from heatproof.analyses.check.cohort import COHORT, describe_cohort
from heatproof.analyses.performance import EVALUATE
from heatproof.analyses.performance.evaluation import evaluate
from heatproof.analyses.performance.from_file import file_scores
from heatproof.api.results import Run, finished
from heatproof.data.folders import absolute
from heatproof.errors import UsageError, some
from heatproof.flags import dashed, read_options
from heatproof.models.class_names import read_class_names
from heatproof.models.options import ModelOptions
from heatproof.session.expected import with_expected_settled
from heatproof.session.request import Request, input_paths
from heatproof.session.summary import NO_MODEL, RunResults
from heatproof.store.folder import default_folder
from heatproof.store.writer import write_run
from heatproof.terminal import Terminal

_NO_IMAGES = "no image was read. Run `heatproof check` on the data."
_USABLE = {"classes", "output", "threshold", "task"}


def evaluate_file(
    data: Any,
    request: Request,
    out: str | Path | None,
    command: str,
    report: bool,
    no_images: bool,
    terminal: Terminal,
) -> Run:
    """It takes seconds, so it is never resumed."""
    assert request.scope.predictions is not None
    start, given, options = time.perf_counter(), request.model_options, request.options["evaluate"]
    if unusable := sorted(given.keys() - _USABLE):
        flags = some(map(dashed, unusable))
        raise UsageError(f"{flags} describes a model. Give --model, or leave it out.")
    usable = read_options(ModelOptions, given)
    threshold, task = usable.threshold, usable.task
    classes = list(read_class_names(given["classes"]).names) if "classes" in given else None
    read = file_scores(
        data,
        request.scope.predictions,
        request.data_options,
        request.scope,
        outputs=list(map(str, request.outputs)),
        classes=classes,
        threshold=threshold,
        task=task,
        with_validation=options.operating_point is not None,
    )
    options = with_expected_settled(request, read.data).options[EVALUATE.name]
    findings = evaluate(read.scores, options, read.left_out, read.declared, tied=read.tied)
    images, file = read.data, absolute(request.scope.predictions)
    if read.splits_without_rows:
        findings.omit("evaluate", f"the file has no row for {some(read.splits_without_rows)}.")
    settings = {
        "data": request.data_settings(request.data_options) | {"output": given.get("output")},
        "predictions": {"file": file.name, "threshold": threshold, "classes": classes}
        | ({"task": task} if task else {})
        | {k: v for k, v in request.analysis_settings(EVALUATE).items() if k != "preset"},
    }
    place = [str(absolute(data)) if isinstance(data, str | Path) else images.name, str(file)]
    path = default_folder([images.name, file.stem], [place, settings]) if out is None else Path(out)
    opening = {
        "data": {"name": images.name, "listed": len(images.items), "split": read.split}
        | dict.fromkeys(("in_split", "images"), len(read.scores)),
        "model": None,
        "predictions": file.name,
        "notes": images.notes,
        "task": read.scores.task.fields(),
    }
    for note in images.notes:
        terminal.say(f"Note   {note}", "yellow")
    with write_run(path, "audit", settings, request.free) as writing:
        if writing.earlier and not writing.earlier.get("predictions"):
            raise UsageError(f"{path} holds an audit of the images. Give --out another folder.")
        writing.require_sources([file])
        writing.make_way([EVALUATE.name, COHORT], input_paths(data, request))
        results = RunResults(writing, opening)
        results.add(EVALUATE.name, findings, time.perf_counter() - start)
        cohort = describe_cohort(images, images.items, read.findings, results.summary)
        results.add_unlisted(COHORT, cohort)
        for analysis in ANALYSES:
            if analysis.in_whole_audit and analysis is not EVALUATE and analysis.help:
                results.omit(analysis.name, _NO_IMAGES if analysis.joint else NO_MODEL)
        results.write(command, [*images.skipped, *read.skipped], settings=settings)
        return finished(path, report, no_images)
