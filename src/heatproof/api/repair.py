"""`repair`: from a run's confirmed shortcuts to new weights, and the proof that they are gone."""

import copy
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd
from safetensors.torch import load_file, save

from heatproof.analyses.shortcuts import SHORTCUTS, kinds
from heatproof.analyses.shortcuts.cues.cure import cures_for
from heatproof.analyses.shortcuts.stored import read_cues
from heatproof.api.command_line import command_line
from heatproof.api.memory import memory_named
from heatproof.api.results import Run, finished
from heatproof.data.options import DataOptions
from heatproof.errors import UsageError, some
from heatproof.files import typed
from heatproof.flags import distinct, flags_of, several
from heatproof.models.classifier import Classifier, details, model_settings, with_extra, with_module
from heatproof.models.options import ModelOptions, WeightOptions
from heatproof.models.run.borrowing import unwrap
from heatproof.models.run.hardware import choose_device
from heatproof.models.tuning import TrainableCopy
from heatproof.repairing.choosing import attributes_left, choose, picked
from heatproof.repairing.proof import held_out, prove
from heatproof.repairing.results import FineTuning
from heatproof.repairing.training import TrainingSet, fine_tune, fitted_recipe
from heatproof.runner.keys import code_version
from heatproof.seeds import digest
from heatproof.session.introduction import introduce_run
from heatproof.session.model_set import ModelSet
from heatproof.session.opening import OpenAudit, checked_models, open_audit
from heatproof.session.request import Request
from heatproof.session.summary import RunResults
from heatproof.store.folder import default_folder
from heatproof.store.writer import RunWriter, write_run
from heatproof.terminal import Terminal
from heatproof.training.checkpoint import snapshot
from heatproof.training.recipes import choose_recipe

WEIGHTS = "weights.safetensors"
_OPTIONS = {flag.name for flag in flags_of(WeightOptions, ModelOptions, DataOptions)}
_OPTIONS |= {"split", "limit", "seed", "device"}


def repair(
    data: Any,
    model: Any,
    *,
    cues: Run | str | Path,
    finding: int | Sequence[int] | None = None,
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
    """Fine-tune a copy of `model` against a run's shortcuts, and test whether they are gone.

    The run that it returns has the new weights as weights.safetensors, and the verdict as
    `summary["repair"]["repaired"]`: True, False, or None where it could not be verified. The same
    call resumes.

    Args:
        data: As for `audit`, with a training split and a held-out one.
        model: A `Classifier`, a bare module or a name that `load_model` takes. It is not changed.
        cues: A run of `audit` that confirmed a shortcut.
        finding: The numbers of the shortcuts to repair; by default all that were confirmed.
        expected: Kinds of cue that are rightly part of the task, and are left alone.
        options: The model's and the data's flags as keywords, with `seed` and `device`.

    docs/repair.md gives the defaults of the training.

    >>> model = hp.load_model("net.py:build", weights="best.pt", size=32)
    >>> run = hp.repair("labels.csv", model, cues="runs/mine", out="runs/mended")  # doctest: +SKIP
    >>> run.summary["repair"]["repaired"]  # doctest: +SKIP
    True
    """
    options = {name: value for name, value in options.items() if value is not None}
    if unknown := options.keys() - _OPTIONS:
        raise UsageError(f"repair has no option {some(sorted(unknown))}; see docs/repair.md.")
    source, left_alone = cues.path if isinstance(cues, Run) else Path(cues), kinds(expected)
    stored = read_cues(source)
    wanted = picked(stored, distinct(finding), left_alone, source)
    given = {"epochs": epochs, "learning_rate": learning_rate, "batch_size": batch_size}
    terminal = Terminal(progress)
    request = Request.of({**options, "only": SHORTCUTS.name, "preset": "quick"})
    with memory_named(), ExitStack() as stack:
        [original] = checked_models(data, _one_model(model, request), request, out, terminal).models
        # For volumes the batch follows their size.
        recipe = choose_recipe(None, size=details(original).preprocessing.size, **given)
        # Any row serves to see whether it can be trained; the data is not open yet.
        inputs = request.data_options.inputs
        probed = with_extra(original, [1.0] * len(inputs)) if inputs else original
        trainable = TrainableCopy(probed, choose_device(request.hardware.device))
        mended = with_module(original, copy.deepcopy(original.module))
        settings = _settings(original, request, given, [str(cue.finding.cue) for cue in wanted])
        name = details(original).name
        path = (
            default_folder(["repair", name], [str(source), settings]) if out is None else Path(out)
        )
        writing = stack.enter_context(write_run(path, "repair", settings))

        def opened(classifier: Classifier, side: str) -> OpenAudit:
            # Never finished: these folders only keep the records of each model's tests.
            folder = writing.folder.locate(f"parts/{side}")
            model_set = ModelSet([classifier], [])
            return open_audit(
                stack, data, model_set, request, [SHORTCUTS], folder, terminal, introduce=False
            )

        before = opened(original, "before")
        introduce_run(terminal, before.results.summary, path)
        images, cohort = TrainingSet.of(before.benches[0]), held_out(before.benches[0])
        choices = choose(stored, wanted, cohort, images)
        tests = [choice.before.candidate for choice in choices if not choice.reason]
        cures = cures_for(
            [t.cue for t in tests], [images.donors(t.target, t.source) for t in tests]
        )
        recipe = fitted_recipe(recipe, epochs, trainable, len(images.rows))
        rows = images.rows[["id", "pixel_hash", "label"]].to_numpy().ravel()
        known = [(one.space, one.extra) for one in before.benches[0].indexed(images.rows["id"])]
        taught = digest(*rows, known)[:16]
        if kept := _kept(writing, taught):
            mended.module.load_state_dict(load_file(writing.folder.locate(WEIGHTS)))
            training, history = kept, writing.folder.table("training")
        else:
            for cure in cures:
                terminal.say(f"Cure   {cure.words}")
            basis = digest(settings, recipe, code_version(), taught)[:16]
            scratch = writing.folder.locate(f"parts/training/{basis}")
            done = fine_tune(trainable, images, cures, recipe, scratch, terminal)
            unwrap(mended.module).load_state_dict(trainable.module.state_dict())
            history = pd.DataFrame(done.history)
            training = FineTuning(
                epochs=recipe.epochs,
                best_epoch=int(done.best["epoch"]),
                data=taught,
                images=len(images.rows),
                learning_rate=recipe.learning_rate,
            )
        weights = save(snapshot(mended.module.state_dict()))

        after = opened(mended, "after")
        reading = {
            key: v for key, v in options.items() if key not in ("weights_prefix", "allow_pickle")
        }
        found = details(original).guesses.options
        audit = {"model": model, **reading, **found, "weights": path / WEIGHTS, "cues": source}
        command = command_line("audit", [data], audit | {"expected": left_alone})
        cohorts = cohort, held_out(after.benches[0])
        attributes = attributes_left(source, distinct(finding), after.benches[0])
        findings = prove(cohorts, choices, cures, attributes, left_alone, training, command)
        findings.tables["training"], findings.files[WEIGHTS] = history, lambda: weights
        opening = {key: before.results.summary[key] for key in ("data", "model", "notes")}
        results = RunResults(writing, opening)
        results.add("repair", findings)
        flags = {"model": model, "cues": source, "finding": finding, "expected": left_alone}
        command = command_line("repair", [data], flags | given | options)
        results.write(command, before.results.skipped())
        shutil.rmtree(writing.folder.locate("parts/training"), ignore_errors=True)
        for side in (before, after):
            side.results.forget_removed_images()
        return finished(path, report, no_images)


def _one_model(model: Any, request: Request) -> ModelSet:
    model_set = ModelSet.of(model, request) if len(several(model)) == 1 else None
    if model_set is None or model_set.trainings or model_set.outputs is not None:
        raise UsageError("repair takes one --model, with at most one --weights and one --output.")
    return model_set


def _settings(
    model: Classifier, request: Request, training: dict[str, Any], cues: list[str]
) -> dict[str, dict[str, Any]]:
    return {
        "data": request.data_settings(request.data_options),
        "model": model_settings(model),
        "repair": {"cues": cues, **training},
    }


def _kept(writing: RunWriter, data: str) -> FineTuning | None:
    """What the folder says of its finished training, whose weights are never made anew."""
    training = (writing.earlier.get("repair") or {}).get("training")
    file = writing.folder.locate(WEIGHTS)
    if not training or not file.is_file():
        return None
    kept = typed(FineTuning, training)
    if kept.data not in (None, data):
        raise UsageError(
            f"the weights in {file} were trained on other images or labels, and stay. "
            "Give --out another folder."
        )
    return kept
