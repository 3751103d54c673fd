"""Everything before the first analysis: the data, the models, the folder and the index."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from heatproof.data.labels.classes import match_classes
from heatproof.data.masks import open_masks
from heatproof.data.sources import DataOptions, ImageSet, open_data
from heatproof.errors import HeatproofError, UsageError
from heatproof.jobs.context import Analysis, Context, OpenModel
from heatproof.jobs.executing import place
from heatproof.jobs.requests import Request
from heatproof.jobs.selecting import Selection, select
from heatproof.models.classifier import Classifier, details, fingerprint
from heatproof.models.network import open_network
from heatproof.pipeline.indexing import index_images, stamp
from heatproof.pipeline.predicting import check_predictions
from heatproof.pipeline.runner import Runner, in_process
from heatproof.runs.folder import RunFolder, default_folder
from heatproof.seeds import digest
from heatproof.terminal import Voice


@dataclass(frozen=True)
class Opening:
    """What the summary says of the data and the model. `listing` changes when the files do."""

    data: dict[str, Any]
    model: dict[str, Any] | None
    notes: list[str]
    listing: str


def open_audit(
    stack: ExitStack,
    data: Any,
    model: Any,
    request: Request,
    analyses: Sequence[Analysis],
    out: str | Path | None,
    voice: Voice,
) -> tuple[Context, Opening]:
    """The folder is locked, and the models are lent, for as long as `stack` is open."""
    settings, classifiers = request.settings, request.classifiers(model)
    options = request.data_options_for(classifiers)
    images = open_data(data, options)
    models = [_open_model(stack, classifier, images, request) for classifier in classifiers]
    checking = any(analysis.name == "check" for analysis in analyses)
    selection = select(images, models[0].details if models else None, settings, checking)
    masks = None
    if settings.masks is not None:
        masks = open_masks(settings.masks, images.items, slice_axis=options.slice_axis)

    sections = _sections(request, options, analyses, models)
    title = [images.name, models[0].details.name if models else "check"]
    path = default_folder(title, [_origin(data), sections]) if out is None else Path(out)
    folder = stack.enter_context(RunFolder.write(path, "audit", sections))
    opening = _opening(images, selection, models[0] if models else None)
    _introduce(voice, opening, path)

    local = Runner(folder, in_process(None), voice)
    unread = [*images.skipped, *(masks.skipped if masks else [])]
    local.skipped.update({entry.path: entry.reason for entry in unread})
    each: Sequence[OpenModel | None] = models or [None]
    runners = [
        place(stack, replace(local, prefix=_prefix(at)), one, request.hardware, request.workers)
        for at, one in enumerate(each)
    ]
    reading = runners[0] if request.workers.wanted else local
    index = index_images(reading, images.read, selection.to_index, with_facts=checking)
    _refuse_other_data(folder, index)
    if not index["id"].isin(selection.chosen).any():
        raise UsageError(f"no image of the split {selection.split} could be read; choose another.")
    first, *others = (
        Context(settings, images.read, selection.items, index, selection.chosen, runner, one, masks)
        for runner, one in zip(runners, each, strict=True)
    )
    first.others = others
    if settings.predictions is not None and models:
        opening.notes.append(check_predictions(first, str(settings.predictions)))
        voice.say(opening.notes[-1])
    return first, opening


def _open_model(
    stack: ExitStack, classifier: Classifier, images: ImageSet, request: Request
) -> OpenModel:
    known, classes = details(classifier), classifier.classes
    network = stack.enter_context(open_network(classifier, request.hardware))
    labels = (item.label for item in images.items if item.label is not None)
    truths = match_classes(labels, classes, known.aliases, named=known.named)
    if not known.named and len(truths) == len(classes) == len(set(truths.values())):
        classes = sorted(truths, key=truths.__getitem__)
    model = OpenModel(classifier, known, classes, truths, network)
    # A class that does not exist is refused before any work is done.
    for name in (request.settings.target, *request.settings.negative_class):
        model.class_index(name)
    return model


def _prefix(position: int) -> str:
    return f"other{position}-" if position else ""


def _origin(data: Any) -> str:
    return str(Path(data).absolute()) if isinstance(data, str | Path) else type(data).__name__


def _sections(
    request: Request, options: DataOptions, analyses: Sequence[Analysis], models: list[OpenModel]
) -> dict[str, dict[str, Any]]:
    """Every setting that changes results, by what it bears on."""
    settings = request.settings
    reading = {name: value for name, value in asdict(options).items() if name != "images"}
    sections = {"data": settings.record(("seed", "limit", "split")) | reading}
    for analysis in analyses:
        if analysis.settings:
            sections[analysis.name] = settings.record(("preset", *analysis.settings))
    for position, model in enumerate(models):
        sections[f"{_prefix(position)}model"] = {
            "model_weights": fingerprint(model.classifier),
            "classes": model.classes,
            "layer": model.network.layer_name,
            **model.details.preprocessing.to_dict(),
            "output": model.details.output,
            "threshold": model.details.threshold,
            "precision": request.hardware.precision,
        }
    return sections


def _opening(images: ImageSet, selection: Selection, model: OpenModel | None) -> Opening:
    data = {
        "name": images.name,
        "listed": len(images.items),
        "split": selection.split,
        "in_split": selection.in_split,
        "images": len(selection.chosen),
    }
    listing = digest(*(digest(i.id, i.label, i.split, i.group, stamp(i)) for i in images.items))
    if model is None:
        return Opening(data, None, list(images.notes), listing)
    described = {
        "name": model.details.name,
        "classes": model.classes,
        "layer": model.network.layer_name,
        "preprocessing": model.details.preprocessing.describe(),
        "device": model.network.device.type,
    }
    notes = [*images.notes, *model.details.notes]
    if not model.details.named and model.truths:
        notes.append("The model names no classes, so the order above is assumed (--classes).")
    return Opening(data, described, notes, listing)


def _introduce(voice: Voice, opening: Opening, path: Path) -> None:
    data, model = opening.data, opening.model
    split = f"split {data['split']}" if data["split"] else "all splits"
    voice.say(f"Data   {data['name']}, {split}: {data['images']:,} of {data['in_split']:,} images")
    if model:
        names = model["classes"]
        listed = ", ".join(names) if len(names) <= 12 else f"{', '.join(names[:3])}, ..."
        voice.say(f"Model  {model['name']} on {model['device']}, layer {model['layer']}")
        voice.say(f"       {len(names):,} classes: {listed}")
        voice.say(f"       {model['preprocessing']}")
    voice.say(f"Folder {path}")
    for note in opening.notes:
        voice.say(f"Note   {note}", "yellow")


def _refuse_other_data(folder: RunFolder, index: pd.DataFrame) -> None:
    """Images may be added, changed or moved, but other data would replace finished results."""
    if "index" in folder.table_names() and folder.holds_results():
        try:
            before = folder.table("index", ["pixel_hash"])["pixel_hash"]
        except HeatproofError:
            return  # A damaged table is about to be written anew.
        if not index["pixel_hash"].isin(before).any():
            raise UsageError(
                f"{folder.path} was made from other data: no image is the same. "
                "Give --out another folder."
            )
