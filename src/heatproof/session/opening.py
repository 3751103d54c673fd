"""Everything before the first analysis: the data, the models, the folder and the index."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from heatproof.data.copies.related import relate
from heatproof.data.formats.volumes import require_one_axis_order
from heatproof.data.items import Skipped
from heatproof.data.labels.multilabel import FindingLabels, open_findings
from heatproof.data.labels.stacks import holds_volumes
from heatproof.data.masks.sources import Masks, open_masks
from heatproof.data.options import DataOptions
from heatproof.data.sources import ImageSet, open_data
from heatproof.errors import HeatproofError, UsageError
from heatproof.evidence.analysis import Analysis
from heatproof.evidence.bench import Bench
from heatproof.evidence.boxes import labels_by_class
from heatproof.evidence.corpus import Corpus, Selection, select
from heatproof.evidence.indexing import index_images, require_whole_files
from heatproof.evidence.opened import OpenModel, open_model
from heatproof.files import plain, read_json
from heatproof.models.classifier import Classifier, details, with_extra
from heatproof.models.guesses import Guesses
from heatproof.models.input_options import read_size
from heatproof.models.variants import with_guesses
from heatproof.report import guesses
from heatproof.runner.cluster import find_hosts
from heatproof.runner.responses import KnownResponses
from heatproof.runner.runner import Runner, in_process
from heatproof.runner.workers import Pool
from heatproof.seeds import digest
from heatproof.session.expected import with_expected_settled
from heatproof.session.fingerprints import bases, vouch_for_functions
from heatproof.session.guesses.checking import check_guesses
from heatproof.session.guesses.two_ways import read_both_ways
from heatproof.session.introduction import describe_run, introduce_run
from heatproof.session.model_set import ModelSet
from heatproof.session.ordered import named_by_labels
from heatproof.session.own_predictions import check_predictions
from heatproof.session.request import Request, input_paths
from heatproof.session.results import AuditResults, EarlierResults
from heatproof.store.folder import SUMMARY, RunFolder, default_folder
from heatproof.store.writer import write_run
from heatproof.terminal import Terminal


@dataclass(frozen=True)
class OpenAudit:
    request: Request
    # With what was found for each model, so that nothing is tested twice.
    model_set: ModelSet
    corpus: Corpus
    benches: list[Bench]
    trainings: list[Bench]
    findings: FindingLabels | None
    masks: Masks | None
    results: AuditResults
    folder: RunFolder

    def ask(self, analysis: Analysis, step: str) -> Any:
        offers = {
            "options": self.request.options[analysis.name],
            "scope": self.request.scope,
            "corpus": self.corpus,
            "bench": next(iter(self.benches), None),
            "others": self.benches[1:],
            "trainings": self.trainings,
            "findings": self.findings,
            "masks": self.masks,
            "named": self.request.named,
        }
        return analysis.call(step, self.results.summary | offers)


def open_audit(
    stack: ExitStack,
    data: Any,
    model_set: ModelSet,
    request: Request,
    analyses: list[Analysis],
    out: str | Path | None,
    terminal: Terminal,
    parent: RunFolder | None = None,
    introduce: bool = True,
) -> OpenAudit:
    """The folder is locked, and the models are lent, for as long as `stack` is open.

    The run of one output among several takes the index from its `parent`.
    """
    scope, (images, options, findings) = request.scope, _open_data(data, model_set, request)
    request = with_expected_settled(request, images)
    whole = _checked(model_set, images, findings, request, out, terminal)
    model_set = whole.for_output(findings.first) if findings else whole
    classifiers = [_fed(one, images) for one in (*model_set.models, *model_set.trainings)]
    labels = [item.label for item in images.items if item.label is not None]
    models = [
        stack.enter_context(
            open_model(classifier, labels, request.hardware, request.workers.wanted, scope)
        )
        for classifier in classifiers
    ]
    masks = _check_options(request, models, images, options)
    selection = select(images, scope, bool(models), models[0].details.split if models else None)

    settings = _settings(request, options, analyses, models)
    if findings:
        settings["data"]["output"] = findings.names
    title = [images.name, models[0].details.name if models else "check"]
    # Other --columns go on in the same folder.
    binding = settings | {"data": settings["data"] | {"columns": ()}}
    path = default_folder(title, [_origin(data), binding]) if out is None else Path(out)
    writing = stack.enter_context(write_run(path, "audit", settings, request.free))
    opening = describe_run(images, selection, models[0] if models else None)
    if findings:
        opening["model"]["classes"] = findings.names
    if model_set.trainings and not any(
        "trainings" in analysis.needs("run") for analysis in analyses
    ):
        opening["notes"].append("Only the first --weights is used; `evaluate` takes them all.")
    opening["notes"] += masks.notes if masks else []
    if parent is None and introduce:
        introduce_run(terminal, opening, path, models[0].task.kind if models else "classes")

    earlier = EarlierResults(writing, analyses, input_paths(data, request))
    known = KnownResponses(writing.folder)
    reader, *runners = _runners(stack, Runner(writing.folder, terminal), request, models, known)
    wanted = selection.to_read(images, scope, {analysis.reads for analysis in analyses})
    looked_at = wanted | earlier.to_read()
    indexer = replace(reader, folder=parent or writing.folder)
    index = index_images(indexer, images.read, [i for i in images.items if i.id in looked_at])
    if not index["id"].isin(selection.chosen).any():
        raise UsageError(f"no image of the split {selection.split} could be read; choose another.")
    if not options.as_stored:
        _check_reading(models, images, index[index["id"].isin(wanted)], selection, opening)
    functions = vouch_for_functions(request, models, images, index, known, reader.keys)
    resting = bases(
        request, opening["listing"], runners, functions, reader.keys, images, findings, models
    )
    earlier.drop_stale(index, len(images.items), resting, terminal)
    if not earlier.standing:
        index = index[index["id"].isin(wanted)].reset_index(drop=True)
        for name in looked_at - wanted:
            reader.skipped.pop(name, None)
        looked_at = wanted
    unread = [*images.skipped, *(masks.skipped if masks else [])]
    reader.skipped.update({entry.path: entry.reason for entry in unread})

    corpus = Corpus(images, selection, relate(index), selection.training(images) <= looked_at)
    benches = [
        Bench(one, corpus, scope, selection.chosen, runner)
        for one, runner in zip(models, runners, strict=True)
    ]
    if request.scope.predictions is not None and benches:
        opening["notes"].append(check_predictions(benches[0], str(request.scope.predictions)))
        terminal.say(opening["notes"][-1])
    results = AuditResults(
        writing, earlier, opening, settings, resting, corpus, findings, reader.skipped
    )
    benches, trainings = benches[: len(model_set.models)], benches[len(model_set.models) :]
    folder = writing.folder
    return OpenAudit(request, whole, corpus, benches, trainings, findings, masks, results, folder)


def checked_models(
    data: Any, model_set: ModelSet, request: Request, out: str | Path | None, terminal: Terminal
) -> ModelSet:
    """For a command that must know how its model is fed before it opens an audit."""
    images, _, findings = _open_data(data, model_set, request)
    return _checked(model_set, images, findings, request, out, terminal)


def _checked(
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


def _earlier_guesses(out: str | Path | None) -> Guesses | None:
    with suppress(HeatproofError):
        return guesses.guesses_of(read_json(Path(out, SUMMARY))) if out else None
    return None


def _fed(classifier: Classifier, images: ImageSet) -> Classifier:
    """Knowing a typical row of its second input, if the data has one."""
    extras = [item.extra for item in images.items]
    typical = torch.tensor(extras).median(0).values if any(extras) else None
    return classifier if typical is None else with_extra(classifier, typical)


def _open_data(
    data: Any, model_set: ModelSet, request: Request
) -> tuple[ImageSet, DataOptions, FindingLabels | None]:
    """The labels of a multi-label task follow the model's chosen outputs."""
    options = request.data_options
    if not model_set.models:
        volumes = len(read_size(request.model_options.get("size", 1))) == 3
        volumes |= isinstance(data, str | Path) and holds_volumes(Path(data).expanduser())
        return open_data(data, options, volumes=volumes), options, None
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


def _check_options(
    request: Request, models: list[OpenModel], images: ImageSet, options: DataOptions
) -> Masks | None:
    """An option that does not fit the data or the model is refused before any work is done."""
    for name in request.classes_named():
        for model in models:
            model.class_index(name)
    given = {flag.name: value for flag, value in request.values()}
    if given["target"] is not None and models and (quantity := models[0].task.quantity):
        raise UsageError(f"every map of this model explains {quantity}. Leave --target out.")
    if given["masks"] is None:
        if given["box_size"] is not None:
            raise UsageError("--box-size is for a table of boxes; give that as --masks.")
        return None
    volumes = bool(models) and models[0].details.preprocessing.volumes
    reading = {"slice_axis": options.slice_axis, "box_size": given["box_size"], "read": images.read}
    masks = open_masks(given["masks"], images.items, volumes=volumes, **reading)
    for label in labels_by_class(masks.findings, models[0])[1] if models else ():
        reason = "their label matches no class of the model, so they are not used."
        masks.skipped.append(Skipped(f"boxes labelled {label}", reason))
    return masks


def _check_reading(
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
    known = models[0].details if models else None
    if (
        known
        and known.published is None
        and known.split is None
        and not known.preprocessing.transform
    ):
        audited = index[index["id"].isin(selection.chosen)]
        if files := read_both_ways(models[0].network, images, audited):
            opening["model"]["guesses"] = plain(replace(known.guesses, as_stored=files))


def _runners(
    stack: ExitStack,
    base: Runner,
    request: Request,
    models: list[OpenModel],
    known: KnownResponses,
) -> list[Runner]:
    """One that needs no model, then one for each model. All share the same workers."""
    pool = None
    if request.workers.wanted:
        found = find_hosts(
            request.workers.ray_address, request.workers.workers, request.hardware.device
        )
        pool = Pool(stack.enter_context(found), [model.opener for model in models], base.terminal)
        stack.callback(pool.close)
    return [replace(base, execute=partial(pool.execute, 0)) if pool else base] + [
        replace(
            base,
            execute=partial(pool.execute, at) if pool else in_process(model.network),
            model=digest(known.name(f"{_prefix(at)}model", model.responses), _in_use(model)),
            scale=model.scale,
            prefix=_prefix(at),
        )
        for at, model in enumerate(models)
    ]


def _in_use(model: OpenModel) -> dict[str, Any]:
    """Stored results know a model by these settings, so an option that it lacks is none of them."""
    rare = ("features", "task")
    return {k: v for k, v in model.settings.items() if v is not None or k not in rare}


def _prefix(position: int) -> str:
    return f"other{position}-" if position else ""


def _origin(data: Any) -> str:
    return str(Path(data).absolute()) if isinstance(data, str | Path) else type(data).__name__


def _settings(
    request: Request, options: DataOptions, analyses: Sequence[Analysis], models: list[OpenModel]
) -> dict[str, dict[str, Any]]:
    """Every setting that changes results, by what it bears on."""
    sections = {"data": request.data_settings(options)}
    for analysis in analyses:
        if own := request.analysis_settings(analysis):
            takes_more = {"others", "trainings"} & set(analysis.needs("run"))
            more = {"further_models": len(models[1:]) or None} if takes_more else {}
            sections[analysis.name] = own | more
    return sections | {f"{_prefix(at)}model": model.settings for at, model in enumerate(models)}
