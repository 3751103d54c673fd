"""`audit`: from data and a model, through the analyses, to a run folder and its report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from heatproof.analyses.performance import EVALUATE
from heatproof.api.command_line import command_line
from heatproof.api.evaluate import evaluate_file
from heatproof.api.memory import memory_named
from heatproof.api.results import Run
from heatproof.flags import several
from heatproof.session.request import Request
from heatproof.terminal import Terminal


def audit(
    data: Any,
    model: Any = None,
    *,
    out: str | Path | None = None,
    only: str | Sequence[str] | None = None,
    report: bool = True,
    no_images: bool = False,
    progress: bool = True,
    **options: Any,
) -> Run:
    """Audit `model` on `data`, and write the run folder `out`. The same call resumes.

    Args:
        data: An image, a folder, a label file or a PyTorch Dataset.
        model: A `Classifier`, a bare module or a name that `load_model` takes; several in a list
            are searched for shared biases. Without one, only the data is checked, less its labels.
        only: Some of "check", "evaluate", "explain", "focus", "uncertainty" and "bias"; by default
            all that apply but "explain". With `predictions`, "evaluate" needs no model.
        report: Whether to write report.html and summary.md.
        no_images: Keep pixels, file names and patient ids out of the report.
        progress: Whether to print the plan, progress and each answer as it comes, on stderr.
        options: The flags of `heatproof audit` as keywords; docs/reference.md lists them.

    >>> model = hp.load_model("net.py:build", weights="best.pt", size=32)
    >>> run = hp.audit("scans", model, only="uncertainty", limit=6, out="runs/six", progress=False)
    >>> run.summary["uncertainty"][0]["images"]
    6
    """
    request = Request.of({**options, "only": only}, has_model=bool(several(model)))
    named, terminal = request.scope.only, Terminal(progress)

    def command(**changes: Any) -> str:
        flags = {"model": model, "only": None if len(named) == 1 else named, **options, **changes}
        return command_line(named[0] if len(named) == 1 else "audit", [data], flags)

    with memory_named():
        if (
            not several(model)
            and named == (EVALUATE.name,)
            and request.scope.predictions is not None
        ):
            return evaluate_file(data, request, out, command(), report, no_images, terminal)
        # A predictions file needs none of what these import.
        from heatproof.api.job import Job
        from heatproof.session.model_set import ModelSet

        analyses = request.analyses(len(several(model)))
        job = Job(data, request, command, report, no_images, terminal)
        return job.run(ModelSet.of(model, request, data), analyses, out)
