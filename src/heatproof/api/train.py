"""`train`: from labelled images to a model folder that every command takes as --model."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from hashlib import file_digest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from heatproof.data.copies.related import conflicts, leaks, relate
from heatproof.data.formats.volumes import require_one_axis_order
from heatproof.data.items import Item, Skipped
from heatproof.data.options import DataOptions
from heatproof.data.sources import ImageSet, open_data
from heatproof.errors import ImageError, UsageError, some
from heatproof.files import read_json, write_json
from heatproof.flags import read_options, recorded, refuse_unknown, require_count, with_keywords
from heatproof.models.input_options import choose_preprocessing, read_size
from heatproof.models.load.folder import DESCRIPTION, FORMAT, UNFINISHED, VERSION, save_model
from heatproof.models.options import FramingOptions, ModelOptions
from heatproof.models.run.hardware import choose_device
from heatproof.seeds import digest
from heatproof.store.claiming import claim
from heatproof.store.differences import require_same
from heatproof.store.folder import default_folder
from heatproof.terminal import Terminal
from heatproof.training.backbone import starting_model
from heatproof.training.checkpoint import CHECKPOINT
from heatproof.training.loop import TrainingData, fit
from heatproof.training.reading import read_images
from heatproof.training.recipes import Recipe, choose_recipe
from heatproof.training.splitting import choose_images, hold_out

_PROBED_IMAGES = 8


@with_keywords(FramingOptions, DataOptions)
def train(
    data: Any,
    model: str | None = None,
    *,
    out: str | Path | None = None,
    recipe: str | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    validation: float = 0.15,
    random_split: bool = False,
    pretrained: bool = True,
    weights: str | Path | None = None,
    split: str | None = None,
    limit: int | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: bool = True,
    **options: Any,
) -> Path:
    """Fine-tune a classifier on `data`, and return its folder. The same call resumes.

    Args:
        data: Class folders, split folders, a label file or a PyTorch Dataset.
        model: A timm name, "torchvision:NAME" or "monai:NAME".
        out: The folder to write; by default one under models/.
        recipe: "thesis" for Quattrocchio's set-up. Other options override it.
        validation: The share of each class to hold out, if the data has no validation split.
        random_split: Hold out single images, even where that parts copies or a group.
        pretrained: Start from the published weights rather than random ones.
        weights: A file to start from instead.
        split: The split to train on. It is never a test or hold-out split.
        limit: At most this many images, evenly over the classes.
        options: `size` and the rest of the framing, as for `Classifier`, which the folder keeps;
            and how to read the data, as for `audit`.

    docs/training.md gives the defaults of the other options.

    Example:
        >>> quick = {"pretrained": False, "size": 32, "epochs": 1, "progress": False}
        >>> folder = hp.train("scans", "resnet10t", out="models/scans", **quick)
        >>> list(hp.load_model(folder).classes)
        ['glioma', 'healthy', 'meningioma']
    """
    if model is not None and not isinstance(model, str | Path):
        raise UsageError("train builds its model by name; give timm's, torchvision's or MONAI's.")
    framing, reading = _read(options)
    plan = choose_recipe(
        recipe,
        model=None if model is None else str(model),
        size=None if framing.size is None else read_size(framing.size),
        preprocess=framing.preprocess,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        validation=validation,
        random_split=random_split or None,
    )
    require_count("limit", limit)
    terminal, hardware = Terminal(progress), choose_device(device)
    images = open_data(data, reading, volumes=len(plan.size) == 3)
    classes, pool, own = choose_images(images.items, split, limit, seed)
    file = None if weights is None else Path(weights).expanduser()
    start = starting_model(
        plan, len(classes), _channels(images, pool), pretrained=pretrained, weights=file, seed=seed
    )
    module, chosen = start.module, ModelOptions(**vars(framing))
    preprocessing, _ = choose_preprocessing(module, start.preprocessing, chosen)
    preprocessing = replace(preprocessing, window=reading.intensity_range)
    plan = plan.fitted_to(module)
    settings = {
        **asdict(plan),
        "preprocess": preprocessing.mode,
        "pretrained": start.pretrained,
        "weights": file and _contents(file),
        "split": split,
        "limit": limit,
        "seed": seed,
        **recorded(reading),
        **{name: getattr(preprocessing, name) for name in recorded(framing)},
    }
    folder = _default_folder(data, images.name, settings) if out is None else Path(out)
    terminal.say(f"Data   {images.name}, {len(classes):,} classes: {some(classes, 12)}")
    terminal.say(f"Model  {plan.model} on {hardware.type}, {preprocessing.describe()}")
    terminal.say(f"Folder {folder}")

    with claim(folder, DESCRIPTION, FORMAT):
        stored, finished = _begun_with(folder)
        require_same(folder, stored, settings)
        index, frames, unread = read_images(images.read, [*pool, *own], preprocessing, terminal)
        _require_every_class(index, pool, classes, unread)
        if not (preprocessing.orientation or reading.as_stored):
            require_one_axis_order(index)
        table, origin, notes = _split(index, own, plan, seed)
        settings["data"] = f"{len(table):,} images, {digest(*table.to_numpy().ravel())[:12]}"
        require_same(folder, stored, settings)
        skipped, notes = [*images.skipped, *unread], [*images.notes, *notes]
        sides = [table[table["split"] == side] for side in ("train", "val")]
        terminal.say(
            f"Split  {len(sides[0]):,} to train on, {len(sides[1]):,} to validate: {origin}"
        )
        _warn(terminal, notes, skipped)
        if finished:
            terminal.say("This model is already trained.")
        else:
            begun = {"format": FORMAT, "version": VERSION, UNFINISHED: True}
            write_json(folder / DESCRIPTION, {**begun, "training": {"settings": settings}})
            number = {name: place for place, name in enumerate(classes)}
            truths = [
                dict(zip(s["id"], map(number.__getitem__, s["label"]), strict=True)) for s in sides
            ]
            examples = TrainingData(frames, preprocessing.normalise, truths[0], truths[1])
            best = fit(
                module, examples, plan, folder, seed=seed, device=hardware, terminal=terminal
            ).best
            training = {
                "best_epoch": best["epoch"],
                "epochs": plan.epochs,
                "validation_accuracy": best["validation_accuracy"],
                "validation_loss": best["validation_loss"],
                "train_images": len(sides[0]),
                "validation_images": len(sides[1]),
                "validation_split": origin,
                "notes": notes,
                "skipped": [asdict(entry) for entry in skipped],
                "settings": settings,
            }
            save_model(
                folder,
                module,
                architecture=plan.model,
                arguments=start.arguments,
                classes=classes,
                preprocessing=preprocessing,
                split=table.join(index.filter(["axes"])),
                training=training,
            )
            (folder / CHECKPOINT).unlink(missing_ok=True)
    return folder


def _read(given: dict[str, Any]) -> tuple[FramingOptions, DataOptions]:
    given = {name: value for name, value in given.items() if value is not None}
    refuse_unknown("train", given, FramingOptions, DataOptions)
    options = read_options(DataOptions, given)
    if options.inputs:
        raise UsageError(
            "the networks that train builds take the image alone; leave out --inputs. "
            "`audit` and `repair` take it, for a model of your own."
        )
    return read_options(FramingOptions, given), options


def _channels(images: ImageSet, items: Sequence[Item]) -> int:
    """The most that one of the first few has, since grey files may stand among coloured ones."""
    counts = [1]
    for item in items[:_PROBED_IMAGES]:
        with suppress(ImageError):  # It is listed once all are read.
            counts.append(len(images.read(item).pixels))
    return max(counts)


def _contents(file: Path) -> str:
    with file.open("rb") as stream:
        return f"sha256 {file_digest(stream, 'sha256').hexdigest()[:16]}"


def _default_folder(data: Any, name: str, settings: dict[str, Any]) -> Path:
    place = Path(data).absolute() if isinstance(data, str | Path) else name
    return Path("models", default_folder([name, settings["model"]], [place, settings]).name)


def _begun_with(folder: Path) -> tuple[dict[str, Any], bool]:
    """The settings that bind `folder`, and whether its training has finished."""
    if not (folder / DESCRIPTION).exists():
        return {}, False
    description = read_json(folder / DESCRIPTION)
    finished = not description.get(UNFINISHED)
    # Until there is work to lose, a command that failed can be corrected.
    if not finished and not (folder / CHECKPOINT).exists():
        return {}, False
    training = description.get("training")
    settings = training.get("settings") if isinstance(training, dict) else None
    if description.get("version") not in range(1, VERSION + 1) or not isinstance(settings, dict):
        raise UsageError(
            f"{folder} holds a model that this heatproof did not train, and is left as it is. "
            "Give --out another folder."
        )
    return settings, finished


def _require_every_class(
    index: pd.DataFrame, pool: Sequence[Item], classes: Sequence[str], unread: Sequence[Skipped]
) -> None:
    if missing := set(classes) - {item.label for item in pool}:
        raise UsageError(f"--limit leaves no image of {some(sorted(missing))}; raise it.")
    read = set(index.get("id", ()))
    if missing := set(classes) - {item.label for item in pool if item.id in read}:
        raise UsageError(
            f"no training image of {some(sorted(missing))} could be read; "
            f"{unread[0].path}: {unread[0].reason}"
        )


def _split(
    index: pd.DataFrame, own: Sequence[Item], recipe: Recipe, seed: int
) -> tuple[pd.DataFrame, str, list[str]]:
    """The table that the folder keeps, how it came about, and warnings."""
    index = relate(index)
    if own:
        held, origin = index["id"].isin([item.id for item in own]).to_numpy(), "the data's own"
    else:
        apart = range(len(index)) if recipe.random_split else list(index["unit"])
        held = hold_out(list(index["id"]), list(index["label"]), apart, recipe.validation, seed)
        origin = (
            "held out at random" if recipe.random_split else "held out, copies and groups whole"
        )
    if not held.any():
        raise UsageError(
            "no image of the validation split could be read; mend or remove that split."
            if own
            else "no image can be held out for validation: each class has one image, or one "
            "set of images that copies and groups join. Give more data, or "
            "--random-split to part copies and groups."
        )
    notes = []
    if leaked := int(leaks(index, ~held).notna().sum()):
        notes.append(
            f"{leaked:,} of {held.sum():,} validation images have a copy or their group among "
            "the training images, which flatters the validation accuracy."
        )
    if disputed := int(conflicts(index).sum()):
        notes.append(
            f"{disputed:,} of {len(index):,} images have a copy with another label. "
            "`heatproof check` lists them."
        )
    if unjudged := set(index["label"]) - set(index["label"][held]):
        notes.append(f"The validation split has no image of {some(sorted(unjudged))}.")
    table = index[["id", "pixel_hash", "label"]].assign(split=np.where(held, "val", "train"))
    return table, origin, notes


def _warn(terminal: Terminal, notes: Sequence[str], skipped: Sequence[Skipped]) -> None:
    for note in notes:
        terminal.say(f"Note   {note}", "yellow")
    if skipped:
        listed = some((entry.path for entry in skipped), 3)
        terminal.say(f"Note   Skipped, with the reasons in {DESCRIPTION}: {listed}", "yellow")
