"""What a run says of its data and its model, in the summary and on the terminal."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from heatproof.data.sources import ImageSet
from heatproof.errors import some
from heatproof.evidence.corpus import Selection
from heatproof.files import plain
from heatproof.flags import several
from heatproof.report import guesses
from heatproof.seeds import digest
from heatproof.task import Kind
from heatproof.terminal import Terminal

if TYPE_CHECKING:
    from heatproof.evidence.opened import OpenModel


def describe_run(
    images: ImageSet, selection: Selection, model: "OpenModel | None"
) -> dict[str, Any]:
    """What the summary says of the data and the model."""
    opening: dict[str, Any] = {
        "listing": digest(*(digest(i.id, i.label, i.split, i.group) for i in images.items)),
        "data": {
            "name": images.name,
            "listed": len(images.items),
            "split": selection.split,
            "in_split": len(selection.in_split),
            "images": len(selection.chosen),
        },
        "model": None,
        "notes": list(images.notes),
    }
    if model is not None:
        opening["model"] = {
            "name": model.details.name,
            "classes": model.classes,
            "layer": model.network.layer_name,
            "head": model.network.head,
            "preprocessing": model.details.preprocessing.describe(),
            "guesses": plain(model.details.guesses or None),
            "device": model.network.device.type,
            "warnings": model.warnings,
        }
        opening["notes"] += [*model.details.notes, *model.network.notes]
        trained = sum(selection.items[name].split == "train" for name in selection.chosen)
        if trained and selection.split != "train":
            note = f"The figures include {trained:,} training images, which flatters the model."
            opening["notes"].append(note)
        known = model.details
        told = "classes" in known.stated or (known.named and known.published is not None)
        unconfirmed = not told and not known.guesses.fits and model.task.has_classes
        if unconfirmed and (known.named or model.truths):
            opening["notes"].append("No label confirms these classes and their order (--classes).")
    return opening


def introduce_run(terminal: Terminal, opening: dict[str, Any], path: Path, kind: Kind) -> None:
    data, model = opening["data"], opening["model"]
    split = f"split {data['split']}" if data["split"] else "all splits"
    terminal.say(
        f"Data   {data['name']}, {split}: {data['images']:,} of {data['in_split']:,} images"
    )
    if model:
        names = model["classes"]
        listed = ", ".join(names) if len(names) <= 12 else f"{', '.join(names[:3])}, ..."
        layer = some(several(model["layer"]), 8) or "none"
        terminal.say(f"Model  {model['name']} on {model['device']}, layer {layer}")
        answers = "a number" if kind == "number" else f"{len(names):,} {kind}"
        terminal.say(f"       {answers}: {listed}")
        terminal.say(f"       {model['preprocessing']}")
    terminal.say(f"Folder {path}")
    for answer in guesses.answers(opening):
        terminal.say(f"Note   {answer.line}. {answer.text}", "yellow")
    for note in opening["notes"]:
        terminal.say(f"Note   {note}", "yellow")
    for warning in model["warnings"] if model else ():
        terminal.say(f"Note   {warning}", "bold yellow")
