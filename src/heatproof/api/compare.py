"""`compare`: one model's settings against each other, or two models."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from heatproof.analyses.comparison.moved import enter_moved, shared_task
from heatproof.analyses.comparison.results import ComparedRun, SettingDifference
from heatproof.analyses.comparison.shortcuts import shortcut_changes
from heatproof.analyses.comparison.work import compare_models, shared_images
from heatproof.analyses.performance.gathering import MOST_CLASSES
from heatproof.analyses.performance.pairing import can_pair, compare_performance
from heatproof.analyses.performance.predicted import predicted_values
from heatproof.analyses.stability.study import choose, study_table
from heatproof.api.command_line import command_line
from heatproof.api.reporting import first_screen
from heatproof.api.results import Run, open_audit_folder, write_derived
from heatproof.errors import UsageError
from heatproof.evidence.analysis import Findings
from heatproof.evidence.differences import changes_predictions, run_differences
from heatproof.flags import several
from heatproof.store.differences import Difference
from heatproof.store.folder import RunFolder
from heatproof.task import Task

RunLike = Run | str | Path


def compare(
    *runs: RunLike | Sequence[RunLike],
    out: str | Path | None = None,
    report: bool = True,
    no_images: bool = False,
) -> Run:
    """Compare finished runs, and write the result as the run folder `out`.

    Runs of one model give the thesis's study of their methods, rates and rules. Two runs of
    different models are paired image by image; differences are the second less the first.
    The runs may differ in any setting, and `summary["differences"]` lists those.

    >>> run = hp.compare("runs/scans", "runs/scans", out="runs/same", report=False)
    >>> run.summary["models"]["changed"]
    0
    """
    folders = [
        open_audit_folder(run, or_performance=True) for entry in runs for run in several(entry)
    ]
    if not folders:
        raise UsageError("give at least one run folder to compare.")
    with ExitStack() as stack:
        for folder in folders:
            stack.enter_context(folder.reading())
        findings = _compare(folders)
    command = command_line("compare", [folder.path for folder in folders], {})
    return write_derived("compare", folders, findings, command, out, report, no_images)


def _compare(folders: Sequence[RunFolder]) -> Findings:
    findings = Findings({"study": None, "models": None, "evaluate": None, "performance": None})
    summaries, task = [folder.summary() for folder in folders], shared_task(folders)
    findings.summary["runs"] = [
        ComparedRun(
            folder.path.name, own.get("predictions") or own["model"]["name"], _warnings(folder)
        )
        for folder, own in zip(folders, summaries, strict=True)
    ]
    differences = findings.summary["differences"] = [
        SettingDifference(**asdict(one), run=number, changes_predictions=changes_predictions(one))
        for number, other in enumerate(folders[1:], start=2)
        for one in run_differences(folders[0], other)
    ]
    healthy = {name for own in summaries for name in Task.of_summary(own).healthy_classes}
    findings.summary["healthy_classes"] = sorted(healthy)
    paired = len(folders) == 2 and all(map(can_pair, folders))
    if not task.has_classes or not all(summary.get("classification") for summary in summaries):
        if not paired:
            raise UsageError(
                "a run of a number, of several outputs or of a predictions file is compared with "
                f"one other run. Both need `evaluate`, and at most {MOST_CLASSES} classes."
            )
        _compare_performance(folders, task, findings)
        findings.summary["shortcut_changes"] = shortcut_changes(*summaries)
        return findings
    for other in folders[1:]:
        shared_images(folders[0], other)
    one_model = not any(one.changes_predictions for one in differences)
    images = _configurations(folders) if one_model else pd.DataFrame()
    if len(images) and images["configuration"].nunique() > 1:
        findings.summary["study"], findings.tables["study_pairs"] = choose(images)
        findings.tables["study"] = study_table(images)
    elif len(folders) == 2:
        compare_models(folders[0], folders[1], findings)
        findings.summary["shortcut_changes"] = shortcut_changes(*summaries)
        if paired:
            _compare_performance(folders, task, findings)
        elif task.quantity:
            findings.omit("evaluate", "the change in kappa needs `evaluate` in both runs.")
    elif one_model:
        raise UsageError(
            "there is nothing to compare: it takes a labelled `uncertainty` run with several "
            "--method, --dropout or --rule, or the runs of two models."
        )
    else:
        raise UsageError(f"models are compared two at a time, and these are {len(folders)} runs.")
    return findings


def _compare_performance(folders: Sequence[RunFolder], task: Task, findings: Findings) -> None:
    compare_performance(folders[0], folders[1], findings)
    if task.quantity:
        enter_moved(folders, [predicted_values(one, task) for one in folders], task, findings)


def _warnings(folder: RunFolder) -> list[dict[str, str]]:
    """The actions of its report, the gravest first."""
    found = [(one, answer.question) for answer in first_screen(folder) for one in answer.actions]
    return [
        {"topic": question.text, "status": one.status, "text": one.sentence, "advice": one.todo}
        for one, question in sorted(found, key=lambda pair: pair[0].urgency)
    ]


def _configurations(folders: Sequence[RunFolder]) -> pd.DataFrame:
    """Every run's labelled rows, of the images that all of them sampled. A name that is used for
    two samplings gets its run's number."""
    tables: list[tuple[RunFolder, pd.DataFrame]] = []
    for number, folder in enumerate(folders, start=1):
        if "uncertainty" not in folder.table_names():
            continue
        table = folder.table("uncertainty").dropna(subset="label")
        for other, earlier in tables:
            repeated = table["configuration"].isin(earlier["configuration"])
            if any(map(_changes_samples, run_differences(other, folder))):
                table.loc[repeated, "configuration"] += f" (run {number})"
            else:
                table = table[~repeated]
        tables.append((folder, table))
    if not tables:
        return pd.DataFrame()
    rows = pd.concat([table for _, table in tables], ignore_index=True)
    for _, table in tables:
        rows = rows[rows["id"].isin(table["id"])] if len(table) else rows
    return rows


def _changes_samples(difference: Difference) -> bool:
    names = ("seed", "passes", "target", "discard_dissent")
    return difference.section in ("data", "uncertainty") and difference.name in names
