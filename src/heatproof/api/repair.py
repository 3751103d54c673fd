"""`repair`: from a run's confirmed shortcuts to new weights, and the proof that they are gone."""

import copy
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save

from heatproof.analyses.shortcuts import SHORTCUTS
from heatproof.api.command_line import command_line
from heatproof.api.memory import memory_named
from heatproof.api.results import Run, finished
from heatproof.data.options import DataOptions
from heatproof.errors import UsageError, some
from heatproof.evidence.attributes.attribute import NAMED
from heatproof.evidence.attributes.testing import expected_name
from heatproof.evidence.bench import Bench
from heatproof.files import typed
from heatproof.flags import flags_of, several
from heatproof.models.classifier import Classifier, details, model_settings, with_extra
from heatproof.models.options import ModelOptions, WeightOptions
from heatproof.models.variants import with_module
from heatproof.repairing.attributes import Followed, choose_attributes
from heatproof.repairing.choosing import Wanted, choose_cues, picked, require_classes
from heatproof.repairing.cures import Cured, Task, cheapest_cure
from heatproof.repairing.proof import HeldOut, prove
from heatproof.repairing.results import NETWORK, Repair, TriedCure
from heatproof.repairing.training import TrainingSet
from heatproof.runner.keys import code_version
from heatproof.seeds import digest
from heatproof.session.introduction import introduce_run
from heatproof.session.model_set import ModelSet
from heatproof.session.opening import OpenAudit, open_audit
from heatproof.session.request import Request
from heatproof.session.summary import RunResults
from heatproof.session.with_models import checked_models
from heatproof.store.folder import RunFolder, default_folder, output_folder
from heatproof.store.writer import RunWriter, write_run
from heatproof.task import KINDS
from heatproof.terminal import Terminal
from heatproof.training.recipes import choose_recipe

WEIGHTS = "weights.safetensors"
_OPTIONS = {flag.name for flag in flags_of(WeightOptions, ModelOptions, DataOptions)}
_OPTIONS |= {"split", "limit", "seed", "device", "words_model", "masks", "box_size"}


def repair(
    data: Any,
    model: Any,
    *,
    cues: Run | str | Path,
    finding: int | str | Sequence[int | str] | None = None,
    expected: str | Sequence[str] | None = None,
    epochs: int | None = None,
    learning_rate: float | None = None,
    batch_size: int | None = None,
    out: str | Path | None = None,
    report: bool = True,
    no_images: bool = False,
    progress: bool = True,
    **options: Any,
) -> Run:
    """Cure a copy of `model` of a run's shortcuts, and test whether they are gone.

    The run that it returns has the new weights as weights.safetensors, and the verdict as
    `summary["repair"]["repaired"]`: True, False, or None where it could not be verified. A model
    that follows none of the attributes gets no new weights. The same call resumes.

    Args:
        data: As for `audit`, with a training split and a held-out one.
        model: A `Classifier`, a bare module or a name that `load_model` takes. It is not changed.
        cues: A run of `audit` or `evaluate` that confirmed a shortcut.
        finding: The shortcuts to repair, by number or by an attribute's name; by default all that
            were confirmed. A suspected attribute is repaired only if it is named here.
        expected: Kinds of cue and attributes that are rightly part of the task, and are left alone.
        options: The model's and the data's flags as keywords, with `seed`, `device`,
            `words_model`, `masks` and `box_size`.

    docs/repair.md gives the defaults of the training.

    >>> model = hp.load_model("net.py:build", weights="best.pt", size=32)
    >>> run = hp.repair("labels.csv", model, cues="runs/mine", out="runs/mended")  # doctest: +SKIP
    >>> run.summary["repair"]["repaired"]  # doctest: +SKIP
    True
    """
    options = {name: value for name, value in options.items() if value is not None}
    if unknown := options.keys() - _OPTIONS:
        raise UsageError(f"repair has no option {some(sorted(unknown))}; see docs/repair.md.")
    require_classes(KINDS.get(options.get("task", ""), "classes"), "--task is for")
    wanted = picked(_run_of(cues, options.get("output")), finding, expected)
    given = {"epochs": epochs, "learning_rate": learning_rate, "batch_size": batch_size}
    terminal = Terminal(progress)
    request = Request.of({**options, "only": SHORTCUTS.name, "preset": "quick"})
    with memory_named(), ExitStack() as stack:
        model_set = _one_model(model, request, data)
        [original] = checked_models(data, model_set, request, out, terminal).models
        # For volumes the batch follows their size.
        recipe = choose_recipe(None, size=details(original).preprocessing.size, **given)
        # Copied now: while it is open, the module holds stand-ins. Any second input serves a probe.
        spare = with_module(original, copy.deepcopy(original.module))
        if inputs := request.data_options.inputs or details(original).inputs:
            spare = with_extra(spare, [1.0] * len(inputs))
        settings = _settings(original, request, given, wanted)
        title = ["repair", details(original).name]
        path = default_folder(title, [str(wanted.run), settings]) if out is None else Path(out)
        writing = stack.enter_context(write_run(path, "repair", settings))
        audits: list[OpenAudit] = []

        def opened(classifier: Classifier, name: str) -> Bench:
            # Never finished: these folders only keep the records of each model's tests.
            folder, models = writing.folder.locate(f"parts/{name}"), ModelSet([classifier], [])
            audits.append(
                open_audit(stack, data, models, request, [SHORTCUTS], folder, terminal, None, False)
            )
            return audits[-1].benches[0]

        bench = opened(original, "before")
        introduce_run(terminal, audits[0].results.summary, path, bench.model.task.kind)
        images, held_out = TrainingSet.of(bench), HeldOut.of(bench, bool(wanted.attributes))
        choices = choose_cues(wanted, held_out.cohort, images)
        chosen = [choice for choice in choices if not choice.reason]
        attributes, unfollowed = choose_attributes(
            wanted,
            [choice.stored.finding for choice in chosen],
            bench,
            held_out.cases,
            images.rows,
            options.get("words_model"),
        )
        curable = [one for one in attributes if one.is_curable]
        taught = _taught(images, curable)
        basis = digest(settings, recipe, code_version(), taught, [c.stored.number for c in chosen])
        task = Task(
            model=spare,
            images=images,
            cues=chosen,
            attributes=curable,
            open=opened,
            hardware=request.hardware,
            recipe=recipe,
            given=[name for name, value in given.items() if value is not None],
            data=taught,
            scratch=writing.folder.locate(f"parts/training/{basis[:16]}"),
        )
        cured = _kept(writing, task) or cheapest_cure(task)
        left_alone = [*unfollowed, *wanted.others]
        proved, findings = prove(
            task, cured, held_out, choices, attributes, left_alone, wanted.expected, audits[0].masks
        )
        if cured:
            weights = save(cured.weights)
            findings.files[WEIGHTS] = lambda: weights
            if cured.history is not None:
                findings.tables["training"] = cured.history
            audit = {"model": model, **options, **details(original).guesses.options}
            command = _audit_command(data, audit, path / WEIGHTS, wanted)
            proved = replace(proved, audit_command=command, weights=str(path / WEIGHTS))
        findings.summary["repair"] = proved
        opening = {key: audits[0].results.summary[key] for key in ("data", "model", "notes")}
        results = RunResults(writing, opening)
        results.add("repair", findings)
        flags = {"model": model, "cues": wanted.run, "finding": finding, "expected": expected}
        command = command_line("repair", [data], flags | given | options)
        results.write(command, audits[0].results.skipped())
        shutil.rmtree(writing.folder.locate("parts/training"), ignore_errors=True)
        for one in audits:
            one.results.forget_removed_images()
        return finished(path, report, no_images)


def _run_of(cues: Run | str | Path, output: Any) -> Path:
    """An audit of several outputs has a run for each."""
    path = (cues.path if isinstance(cues, Run) else Path(cues)).expanduser()
    own = [output_folder(RunFolder(path), str(name)) for name in several(output)]
    return own[0] if own and own[0].is_dir() else path


def _one_model(model: Any, request: Request, data: Any) -> ModelSet:
    model_set = ModelSet.of(model, request, data) if len(several(model)) == 1 else None
    if model_set is None or model_set.trainings or model_set.outputs is not None:
        raise UsageError("repair takes one --model, with at most one --weights and one --output.")
    require_classes(details(model_set.models[0]).kind, "this model predicts")
    return model_set


def _settings(
    model: Classifier, request: Request, training: dict[str, Any], wanted: Wanted
) -> dict[str, dict[str, Any]]:
    cues = [str(cue.finding.cue) for cue in wanted.cues]
    attributes = [row.attribute for row in wanted.attributes]
    return {
        "data": request.data_settings(request.data_options),
        "model": model_settings(model),
        "repair": {"cues": cues, "attributes": attributes, **training},
    }


def _taught(images: TrainingSet, attributes: Sequence[Followed]) -> str:
    """A digest of all that a cure learns from."""
    rows = images.rows[["id", "pixel_hash", "label"]].to_numpy().ravel()
    known = [(one.space, one.extra) for one in images.cohort.bench.indexed(images.rows["id"])]
    return digest(*rows, known, *(one.groups.tolist() for one in attributes))[:16]


def _kept(writing: RunWriter, task: Task) -> Cured | None:
    """The folder's finished cure, whose weights are never made anew."""
    file = writing.folder.locate(WEIGHTS)
    if not writing.earlier.get("repair") or not file.is_file():
        return None
    kept = typed(Repair, writing.earlier["repair"])
    if kept.training.data not in (None, task.data):
        raise UsageError(
            f"the weights in {file} were trained on other images, labels or attributes, and stay. "
            "Give --out another folder."
        )
    model, weights = with_module(task.model, copy.deepcopy(task.model.module)), load_file(file)
    model.module.load_state_dict(weights)
    unrated = TriedCure(name=NETWORK, words="")
    return Cured(
        weights,
        kept.training,
        next((one for one in kept.tried if one.name == kept.cure), unrated),
        kept.tried,
        task.open(model, "after"),
        history=writing.folder.table("training") if kept.training.epochs else None,
        untreated=kept.untreated,
        memorised=kept.memorised,
    )


def _audit_command(data: Any, options: dict[str, Any], weights: Path, wanted: Wanted) -> str:
    """The new weights have the module's own keys, and are no pickle."""
    own = {k: v for k, v in options.items() if k not in ("weights_prefix", "allow_pickle")}
    # An audit knows a phrase only beside the --words that gave it.
    phrases = {expected_name(name) for name, origin in wanted.origins.items() if origin in NAMED}
    expected = [name for name in wanted.expected if name not in phrases]
    own |= {"weights": weights, "cues": wanted.run, "expected": expected}
    return command_line("audit", [data], own)
