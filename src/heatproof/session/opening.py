"""Everything before the first analysis: the data, the models, the folder and the index."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from heatproof.data.copies.related import relate
from heatproof.data.items import Skipped
from heatproof.data.labels.multilabel import FindingLabels
from heatproof.data.labels.stacks import holds_volumes
from heatproof.data.options import DataOptions
from heatproof.data.sources import ImageSet, open_data
from heatproof.errors import UsageError
from heatproof.evidence.analysis import Analysis
from heatproof.evidence.corpus import Corpus, select
from heatproof.evidence.index_stage import index_images
from heatproof.runner.responses import KnownResponses
from heatproof.runner.runner import Runner, in_process
from heatproof.seeds import digest
from heatproof.session.expected import with_expected_settled
from heatproof.session.fingerprints import bases
from heatproof.session.introduction import describe_run, introduce_run
from heatproof.session.model_set import ModelSet
from heatproof.session.request import Request, input_paths
from heatproof.session.results import AuditResults, EarlierResults
from heatproof.shapes import read_size
from heatproof.store.folder import RunFolder, default_folder
from heatproof.store.writer import write_run
from heatproof.terminal import Terminal

if TYPE_CHECKING:
    from heatproof.data.masks.sources import Masks
    from heatproof.evidence.bench import Bench
    from heatproof.evidence.opened import OpenModel


@dataclass(frozen=True)
class OpenAudit:
    request: Request
    # With what was found for each model, so that nothing is tested twice.
    model_set: ModelSet
    corpus: Corpus
    benches: list["Bench"]
    trainings: list["Bench"]
    findings: FindingLabels | None
    masks: "Masks | None"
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
    scope, whole = request.scope, model_set
    models: list[OpenModel] = []
    if model_set.models:
        from heatproof.session import with_models

        images, options, findings = with_models.open_labelled(data, model_set, request)
        request = with_expected_settled(request, images)
        whole = with_models.checked(model_set, images, findings, request, out, terminal)
        model_set = whole.for_output(findings.first) if findings else whole
        models = with_models.lent(stack, model_set, images, request)
    else:
        images, options, findings = _open_alone(data, request), request.data_options, None
        request = with_expected_settled(request, images)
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
    functions = {}
    if models:
        if not options.as_stored:
            own = index[index["id"].isin(wanted)]
            with_models.check_reading(models, images, own, selection, opening)
        functions = with_models.vouch_for_functions(
            request, models, images, index, known, reader.keys
        )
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
    benches = (
        with_models.benches(models, runners, corpus, scope, opening["notes"]) if models else []
    )
    results = AuditResults(
        writing, earlier, opening, settings, resting, corpus, findings, reader.skipped
    )
    benches, trainings = benches[: len(model_set.models)], benches[len(model_set.models) :]
    folder = writing.folder
    return OpenAudit(request, whole, corpus, benches, trainings, findings, masks, results, folder)


def _open_alone(data: Any, request: Request) -> ImageSet:
    volumes = len(read_size(request.model_options.get("size", 1))) == 3
    volumes |= isinstance(data, str | Path) and holds_volumes(Path(data).expanduser())
    return open_data(data, request.data_options, volumes=volumes)


def _check_options(
    request: Request, models: list["OpenModel"], images: ImageSet, options: DataOptions
) -> "Masks | None":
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
    from heatproof.data.masks.sources import open_masks
    from heatproof.evidence.boxes import labels_by_class

    volumes = bool(models) and models[0].details.preprocessing.volumes
    reading = {"slice_axis": options.slice_axis, "box_size": given["box_size"], "read": images.read}
    masks = open_masks(given["masks"], images.items, volumes=volumes, **reading)
    for label in labels_by_class(masks.findings, models[0])[1] if models else ():
        reason = "their label matches no class of the model, so they are not used."
        masks.skipped.append(Skipped(f"boxes labelled {label}", reason))
    return masks


def _runners(
    stack: ExitStack,
    base: Runner,
    request: Request,
    models: list["OpenModel"],
    known: KnownResponses,
) -> list[Runner]:
    """One that needs no model, then one for each model. All share the same workers."""
    pool = None
    if request.workers.wanted:
        from heatproof.runner.cluster import find_hosts
        from heatproof.runner.workers import Pool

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


def _in_use(model: "OpenModel") -> dict[str, Any]:
    """Stored results know a model by these settings, so an option that it lacks is none of them."""
    rare = ("features", "task")
    return {k: v for k, v in model.settings.items() if v is not None or k not in rare}


def _prefix(position: int) -> str:
    return f"other{position}-" if position else ""


def _origin(data: Any) -> str:
    return str(Path(data).absolute()) if isinstance(data, str | Path) else type(data).__name__


def _settings(
    request: Request, options: DataOptions, analyses: Sequence[Analysis], models: list["OpenModel"]
) -> dict[str, dict[str, Any]]:
    """Every setting that changes results, by what it bears on."""
    sections = {"data": request.data_settings(options)}
    for analysis in analyses:
        if own := request.analysis_settings(analysis):
            takes_more = {"others", "trainings"} & set(analysis.needs("run"))
            more = {"further_models": len(models[1:]) or None} if takes_more else {}
            sections[analysis.name] = own | more
    return sections | {f"{_prefix(at)}model": model.settings for at, model in enumerate(models)}
