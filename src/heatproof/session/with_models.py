"""The steps of opening an audit that only a model needs. They load torch."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from heatproof.data.formats.volumes import require_one_axis_order
from heatproof.data.labels.multilabel import FindingLabels, open_findings
from heatproof.data.options import DataOptions
from heatproof.data.sources import ImageSet, open_data
from heatproof.errors import HeatproofError, UsageError
from heatproof.evidence.bench import Bench
from heatproof.evidence.corpus import Corpus, Selection
from heatproof.evidence.indexing import Indexed, Loader, require_whole_files
from heatproof.evidence.opened import OpenModel, open_model
from heatproof.evidence.options import Scope
from heatproof.files import plain, read_json
from heatproof.flags import several
from heatproof.methods.custom import CustomMethod
from heatproof.models.classifier import Classifier, details, with_extra
from heatproof.models.guesses import Guesses
from heatproof.models.variants import with_guesses
from heatproof.report import guesses
from heatproof.runner.keys import Keys
from heatproof.runner.probes import method_responses, transform_responses
from heatproof.runner.responses import KnownResponses, ProbeResponses
from heatproof.runner.runner import Runner
from heatproof.session.guesses.checking import check_guesses
from heatproof.session.guesses.two_ways import read_both_ways
from heatproof.session.model_set import ModelSet
from heatproof.session.ordered import named_by_labels
from heatproof.session.own_predictions import check_predictions
from heatproof.session.request import Request
from heatproof.store.folder import SUMMARY
from heatproof.terminal import Terminal

_PROBED_FILES = 4


def checked_models(
    data: Any, model_set: ModelSet, request: Request, out: str | Path | None, terminal: Terminal
) -> ModelSet:
    """For a command that must know how its model is fed before it opens an audit."""
    images, _, findings = open_labelled(data, model_set, request)
    return checked(model_set, images, findings, request, out, terminal)


def checked(
    model_set: ModelSet,
    images: ImageSet,
    findings: FindingLabels | None,
    request: Request,
    out: str | Path | None,
    terminal: Terminal,
) -> ModelSet:
    """All outputs of a model, and all its further trainings, are fed alike."""
    earlier, found = _earlier_guesses(out), []
    model_set = replace(
        model_set,
        models=[named_by_labels(one, images) for one in model_set.models],
        trainings=[named_by_labels(one, images) for one in model_set.trainings],
    )
    for model in (model_set.for_output(findings.first) if findings else model_set).models:
        require_whole_files(details(model).preprocessing, images.items)
        found.append(
            check_guesses(
                _fed(model, images), images, request.scope, request.hardware, terminal, earlier
            )
        )
    return replace(
        model_set,
        models=[with_guesses(*pair) for pair in zip(model_set.models, found, strict=True)],
        trainings=[with_guesses(training, found[0]) for training in model_set.trainings],
    )


def lent(
    stack: ExitStack, model_set: ModelSet, images: ImageSet, request: Request
) -> list[OpenModel]:
    classifiers = [_fed(one, images) for one in (*model_set.models, *model_set.trainings)]
    labels = [item.label for item in images.items if item.label is not None]
    hardware, workers = request.hardware, request.workers.wanted
    return [
        stack.enter_context(open_model(classifier, labels, hardware, workers, request.scope))
        for classifier in classifiers
    ]


def _earlier_guesses(out: str | Path | None) -> Guesses | None:
    with suppress(HeatproofError):
        return guesses.guesses_of(read_json(Path(out, SUMMARY))) if out else None
    return None


def _fed(classifier: Classifier, images: ImageSet) -> Classifier:
    """Knowing a typical row of its second input, if the data has one."""
    extras = [item.extra for item in images.items]
    typical = torch.tensor(extras).median(0).values if any(extras) else None
    return classifier if typical is None else with_extra(classifier, typical)


def open_labelled(
    data: Any, model_set: ModelSet, request: Request
) -> tuple[ImageSet, DataOptions, FindingLabels | None]:
    """The labels of a multi-label task follow the model's chosen outputs."""
    options = request.data_options
    known = details(model_set.models[0])
    volumes = known.preprocessing.volumes
    if options.as_stored and known.preprocessing.transform is not None:
        raise UsageError("a --transform reads the files itself. Leave out --as-stored.")
    options = replace(
        options,
        intensity_range=options.intensity_range or known.preprocessing.window,
        as_stored=options.as_stored or (known.as_stored and not known.preprocessing.transform),
        inputs=_inputs(options.inputs, known.inputs),
    )
    if known.kind != "classes" and model_set.outputs is not None:
        raise UsageError("grades and numbers are audited one at a time; give one --output at most.")
    if known.kind == "number":
        options = replace(options, output=None)
        if known.outputs and options.label_column is None:
            own = replace(options, label_column=model_set.models[0].classes[0])
            with suppress(UsageError):  # The data need not have a column of the number's name.
                return open_data(data, own, volumes=volumes), own, None
        return open_data(data, options, volumes=volumes), options, None
    if model_set.outputs is not None:
        images, findings = open_findings(
            data, options, model_set.outputs, model_set.wanted, volumes=volumes
        )
        return images, replace(options, output=findings.first), findings
    options, classes = (
        replace(options, output=known.output),
        known.named and model_set.models[0].classes,
    )
    return (
        open_data(data, options, classes or (), volumes=volumes, outputs=known.outputs),
        options,
        None,
    )


def _inputs(given: tuple[str, ...], trained_with: tuple[str, ...]) -> tuple[str, ...]:
    """Other names stand for the model's own, one for one. Its own names may come in any order."""
    if given and trained_with and len(given) != len(trained_with):
        raise UsageError(
            f"the model was trained with --inputs {','.join(trained_with)}. "
            "Leave --inputs out, or name one column for each of those."
        )
    return trained_with if set(given) <= set(trained_with) else given


def check_reading(
    models: list[OpenModel],
    images: ImageSet,
    index: pd.DataFrame,
    selection: Selection,
    opening: dict[str, Any],
) -> None:
    """Without --as-stored or a transform, files may not reach a model as they did in training."""
    for each in (model.details for model in models):
        if each.preprocessing.transform is None and not each.preprocessing.orientation:
            require_one_axis_order(index, each.split)
    known = models[0].details
    if known.published is None and known.split is None and not known.preprocessing.transform:
        audited = index[index["id"].isin(selection.chosen)]
        if files := read_both_ways(models[0].network, images, audited):
            opening["model"]["guesses"] = plain(replace(known.guesses, as_stored=files))


def vouch_for_functions(
    request: Request,
    models: list[OpenModel],
    images: ImageSet,
    index: pd.DataFrame,
    known: KnownResponses,
    keys: Keys,
) -> dict[str, str]:
    """Tell `keys` what the user's methods and transforms do. Returns their names by role."""
    by_role: dict[str, tuple[object, ProbeResponses]] = {}
    given = (entry for _, value in request.values() for entry in several(value))
    for method in {m.name: m for m in given if isinstance(m, CustomMethod)}.values():
        responses = method_responses(models[0].network, method, method.function)
        by_role[f"method {method.name}"] = method.function, responses
    # The least hashes, since images that are added seldom displace them all.
    probed = index.sort_values(["pixel_hash", "id"]).head(_PROBED_FILES)
    hashes = dict(zip(probed["id"], probed["pixel_hash"], strict=True))
    files = [Indexed.of(i, hashes[i.id], True) for i in images.items if i.id in hashes]
    for number, model in enumerate(models, start=1):
        loader = Loader(images.read, model.details.preprocessing)
        if (transform := loader.preprocessing.transform) is not None:
            probes: dict[str, Any] = {
                keys.describe(file): partial(loader.input, file) for file in files
            }
            by_role[f"transform {number}"] = transform, transform_responses(transform, probes)
    names = {role: known.name(role, responses) for role, (_, responses) in by_role.items()}
    keys.vouched.update({id(function): names[role] for role, (function, _) in by_role.items()})
    return names


def benches(
    models: list[OpenModel], runners: list[Runner], corpus: Corpus, scope: Scope, notes: list[str]
) -> list[Bench]:
    """The first is held against the user's own predictions, which adds to the `notes`."""
    made = [
        Bench(one, corpus, scope, corpus.selection.chosen, runner)
        for one, runner in zip(models, runners, strict=True)
    ]
    if scope.predictions is not None:
        notes.append(check_predictions(made[0], str(scope.predictions)))
        made[0].terminal.say(notes[-1])
    return made
