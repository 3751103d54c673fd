"""`train`: from labelled images to a model folder that every command takes as --model."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from hashlib import file_digest
from pathlib import Path
from typing import Any

import pandas as pd

from heatproof.data.formats.volumes import require_one_axis_order
from heatproof.data.items import Item, Skipped
from heatproof.data.labels.quantities import label_column
from heatproof.data.options import DataOptions
from heatproof.data.sampling import sample_at_random, sample_evenly
from heatproof.data.sources import ImageSet, open_data
from heatproof.errors import ImageError, UsageError, some
from heatproof.files import read_json, write_json
from heatproof.flags import read_options, recorded, refuse_unknown, require_count, with_keywords
from heatproof.models.class_names import read_class_names
from heatproof.models.input_options import choose_preprocessing
from heatproof.models.load.folder import DESCRIPTION, FORMAT, UNFINISHED, VERSION, save_model
from heatproof.models.options import FramingOptions, ModelOptions
from heatproof.models.run.hardware import choose_device
from heatproof.models.run.readout import score_count
from heatproof.seeds import digest
from heatproof.shapes import read_size
from heatproof.store.claiming import claim
from heatproof.store.differences import require_same
from heatproof.store.folder import default_folder
from heatproof.terminal import Terminal
from heatproof.training.backbone import starting_model
from heatproof.training.checkpoint import CHECKPOINT
from heatproof.training.frozen import fit_head
from heatproof.training.loop import TrainingData, fit
from heatproof.training.objectives import Targets, read_targets, untrained
from heatproof.training.reading import read_images
from heatproof.training.recipes import choose_recipe
from heatproof.training.splitting import choose_images, split_images

_PROBED_IMAGES = 8
# The fields of a recipe that a frozen backbone has no use for.
_OF_EPOCHS = ("epochs", "learning_rate", "schedule", "shift", "weight_decay", "choose_after")


@with_keywords(FramingOptions, DataOptions)
def train(
    data: Any,
    model: str | None = None,
    *,
    out: str | Path | None = None,
    frozen: bool = False,
    task: str | None = None,
    classes: Sequence[str] | str | Path | None = None,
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
    """Train a model on `data`, and return its folder. The same call resumes.

    Args:
        data: Class folders, split folders, a label file or a PyTorch Dataset.
        model: A timm name, "torchvision:NAME", "hf:ID" or "monai:NAME".
        out: The folder to write; by default one under models/.
        frozen: Leave the backbone as it is, and fit a linear head to its embeddings.
        task: "ordinal" or "ordinal-conditional" for grades, "regression" for a number, or
            "classes" for many classes that are named by numbers.
        classes: The labels in the order that the model is to have; of grades, the lowest first.
        recipe: "thesis" for Quattrocchio's set-up. Other options override it.
        validation: The share of each class to hold out, if the data has no validation split.
        random_split: Hold out single images, even where that parts copies or a group.
        pretrained: Start from the published weights rather than random ones.
        weights: A file to start from instead.
        split: The split to train on. It is never a test or hold-out split.
        limit: At most this many images, evenly over the classes.
        options: `size` and the rest of the framing, as for `Classifier`, which the folder keeps;
            and how to read the data, as for `audit`. The folder keeps `inputs` too.

    docs/training.md gives the defaults of the other options.

    Example:
        >>> quick = {"pretrained": False, "size": 32, "epochs": 1, "progress": False}
        >>> folder = hp.train("scans", "resnet10t", out="models/scans", **quick)
        >>> list(hp.load_model(folder).classes)
        ['glioma', 'healthy', 'meningioma']
    """
    if model is not None and not isinstance(model, str | Path):
        raise UsageError("train builds its model by name; give one like resnet18.a1_in1k.")
    if frozen and (epochs is not None or learning_rate is not None):
        raise UsageError(
            "--frozen fits its head in one go; leave out --epochs and --learning-rate."
        )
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
    stated = None if classes is None else read_class_names(classes).names
    images = open_data(data, reading, stated or (), volumes=len(plan.size) == 3)
    pool, own = choose_images(images.items, split)
    taught, held = ([str(item.label) for item in side] for side in (pool, own))
    targets = read_targets(task, taught, held, stated, label_column(images.sheets) or "number")
    sample = sample_at_random if targets.task == "regression" else sample_evenly
    pool, own = sample(pool, limit, seed), sample(own, limit, seed)
    file = None if weights is None else Path(weights).expanduser()
    scores, channels = score_count(targets.task, len(targets.names)), _channels(images, pool)
    start = starting_model(
        plan, scores, channels, frozen=frozen, pretrained=pretrained, weights=file, seed=seed
    )
    module, chosen = start.module, ModelOptions(**vars(framing))
    preprocessing, _ = choose_preprocessing(module, start.preprocessing, chosen)
    preprocessing = replace(preprocessing, window=reading.intensity_range)
    plan = plan.fitted_to(module)
    settings = {
        **asdict(plan),
        **dict.fromkeys(_OF_EPOCHS if frozen else ()),
        "frozen": frozen,
        "task": targets.task,
        "classes": stated,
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
    terminal.say(f"Data   {images.name}, {targets.describe()}")
    terminal.say(f"Model  {plan.model} on {hardware.type}, {preprocessing.describe()}")
    terminal.say(f"Folder {folder}")

    with claim(folder, DESCRIPTION, FORMAT):
        stored, finished = _begun_with(folder)
        require_same(folder, stored, settings)
        index, frames, unread = read_images(images.read, [*pool, *own], preprocessing, terminal)
        _require_every_class(index, pool, targets, unread)
        if not (preprocessing.orientation or reading.as_stored):
            require_one_axis_order(index)
        table, origin, notes = split_images(index, own, targets, plan, seed)
        extras = {item.id: item.extra for item in (*pool, *own) if item.extra}
        contents = digest(*table.to_numpy().ravel(), *extras.values())
        settings["data"] = f"{len(table):,} images, {contents[:12]}"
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
            truths = [
                dict(zip(s["id"], map(targets.truths.__getitem__, s["label"]), strict=True))
                for s in sides
            ]
            module, objective = untrained(module, targets, truths[0], extras)
            examples = TrainingData(
                frames,
                preprocessing.normalise,
                truths[0],
                truths[1],
                extras=extras,
                objective=objective,
            )
            if frozen:
                best = fit_head(module, examples, plan.batch_size, folder, hardware, terminal)
                kept = {"penalty": best["penalty"]}
            else:
                best = fit(
                    module, examples, plan, folder, seed=seed, device=hardware, terminal=terminal
                ).best
                kept = {"best_epoch": best["epoch"], "epochs": plan.epochs}
            training = {
                **kept,
                **{name: value for name, value in best.items() if name.startswith("validation")},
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
                task=targets.task,
                classes=targets.names,
                inputs=reading.inputs,
                preprocessing=preprocessing,
                split=table.join(index.filter(["axes"])),
                training=training,
            )
            (folder / CHECKPOINT).unlink(missing_ok=True)
    return folder


def _read(given: dict[str, Any]) -> tuple[FramingOptions, DataOptions]:
    given = {name: value for name, value in given.items() if value is not None}
    refuse_unknown("train", given, FramingOptions, DataOptions)
    return read_options(FramingOptions, given), read_options(DataOptions, given)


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
    index: pd.DataFrame, pool: Sequence[Item], targets: Targets, unread: Sequence[Skipped]
) -> None:
    read = set(index.get("id", ()))
    if read.isdisjoint(item.id for item in pool):
        raise UsageError(f"no training image could be read; {unread[0].path}: {unread[0].reason}")
    classes = () if targets.task == "regression" else targets.names
    if missing := set(classes) - {item.label for item in pool}:
        raise UsageError(f"--limit leaves no image of {some(sorted(missing))}; raise it.")
    if missing := set(classes) - {item.label for item in pool if item.id in read}:
        raise UsageError(
            f"no training image of {some(sorted(missing))} could be read; "
            f"{unread[0].path}: {unread[0].reason}"
        )


def _warn(terminal: Terminal, notes: Sequence[str], skipped: Sequence[Skipped]) -> None:
    for note in notes:
        terminal.say(f"Note   {note}", "yellow")
    if skipped:
        listed = some((entry.path for entry in skipped), 3)
        terminal.say(f"Note   Skipped, with the reasons in {DESCRIPTION}: {listed}", "yellow")
