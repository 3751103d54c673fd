"""What a report says of the run itself: its title, its model, the methods and the settings."""

from collections.abc import Iterable
from typing import Any

from heatproof.errors import some
from heatproof.files import typed
from heatproof.flags import several
from heatproof.report import guesses
from heatproof.report.blocks import Block, Code, Fold, Text, table
from heatproof.report.overview import Overview
from heatproof.report.page import Action, Answer, Harm, Page
from heatproof.report.privacy import nothing, public_model
from heatproof.report.questions import SET_UP
from heatproof.report.references import references
from heatproof.report.source import Source
from heatproof.report.words import Entry, clipped, counted, listed, sentences
from heatproof.task import Task

_MOST_NOTES = 40
_FRAMINGS = {
    "resize": "resized",
    "crop": "fitted and cropped about the centre",
    "pad": "fitted and padded",
}


def heading(summary: Entry) -> tuple[str, str]:
    run = typed(Overview, summary)
    assert run.data, "a kind of run with no data has a heading of its own"
    data, name = run.data, clipped(run.data.name or "the data", 80)
    if run.model:
        model = clipped(run.model.name or "a model", 80)
        task = Task.of_summary(summary)
        kinds = "findings" if run.outputs is not None else "grades" if task.quantity else "classes"
        answers = f"{len(run.model.classes):,} {kinds}" if task.has_classes else "a number"
        part = f"{data.images:,} of the " if data.images < data.in_split else ""
        split = "validation" if data.split == "val" else data.split
        images = counted(data.in_split, sentences(split, "image"))
        return (
            f"{run.kind.title()} of {model} on {name}",
            f"{part}{images}, and a model of {answers}.",
        )
    if run.predictions:
        title = f"Performance of {clipped(run.predictions, 80)} on {name}"
        return title, f"{counted(data.images, 'image')}, no model."
    return f"Check of {name}", f"{counted(data.listed, 'image')}, no model."


def methods(source: Source, procedures: Iterable[str]) -> list[Block]:
    """What opens the closing section."""
    version = (source.manifest.get("versions") or {}).get("heatproof")
    paragraph = sentences(
        sentences("All analyses were run with heatproof", version) + ".",
        _classifier(source),
        *procedures,
    )
    works = [Text(work, quiet=True) for work in references(paragraph)]
    folded = Fold("A paragraph for your methods, with its references", [Text(paragraph), *works])
    if not source.anonymiser:
        return [folded]
    text = sentences(
        "This copy holds no pictures, file names or patient ids.",
        source.anonymiser.hides_classes
        and "Classes have numbers in place of their names, which --keep-class-names would show.",
    )
    return [Text(text), folded]


def how_it_was_made(source: Source) -> list[Block]:
    manifest = source.manifest
    folds: list[Block] = []
    blocks: list[Block] = []
    if notes := source.overview.notes:
        if source.no_images:
            notes = [f"The run's summary.json has {counted(len(notes), 'note')}, withheld here."]
        folds.append(Fold("Notes on the data and the model", [*map(Text, notes[:_MOST_NOTES])]))
    if manifest.get("command"):
        blocks.append(Code(manifest["command"]))
        if source.no_images:
            blocks.append(Text("Words in capitals stand for names that were withheld.", quiet=True))
    settings = [
        [part, name.replace("_", " "), _spelt(value)]
        for part, values in manifest["settings"].items()
        for name, value in values.items()
        if value is not None and value != []
    ]
    if manifest.get("data_fingerprint"):
        settings.append(["data", "fingerprint", manifest["data_fingerprint"]])
    versions = manifest.get("versions") or {}
    settings += [["version", name, version] for name, version in versions.items()]
    every = table(["Part", "Setting", "Value"], settings, words=3, most=200)
    return [*folds, Fold("The command, settings and versions", [*blocks, every])]


def _spelt(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return some(value, 20) if isinstance(value, list) else str(value)


def _classifier(source: Source) -> str:
    if not (model := source.overview.model):
        return ""
    noun = "classifier" if Task.of_summary(source.summary).has_classes else "model"
    return sentences(
        _preparation(source.manifest["settings"].get("model", {})),
        f"and given to the {noun}" + (f" ({model.name})." if model.name else "."),
        guesses.caveat(source.summary),
    )


def layers_read(source: Source) -> str:
    """For the methods paragraph of a run that drew maps."""
    if not (layers := several(source.overview.model and source.overview.model.layer)):
        return ""
    noun = "layers" if len(layers) > 1 else "layer"
    return f"Class activation maps were taken at the {noun} named {listed(layers, 20)}."


def _preparation(settings: Entry) -> str:
    sides = settings.get("size")
    if not isinstance(sides, list):
        return "Images were prepared"
    things, cells = ("Volumes", "voxels") if len(sides) == 3 else ("Images", "pixels")
    size = " \N{MULTIPLICATION SIGN} ".join(map(str, sides)) + f" {cells}"
    if settings.get("transform"):
        return f"{things} were brought to {size} by the authors' own transform,"
    scaled = (
        "standardised one by one to mean 0 and standard deviation 1"
        if settings.get("z_score")
        else f"normalised (mean {_figures(settings.get('mean'))}; "
        f"standard deviation {_figures(settings.get('std'))})"
    )
    spacing = settings.get("spacing") and f"resampled to {_figures(settings['spacing'])} mm, "
    colours = "put in BGR order, " if settings.get("blue_first") else ""
    framing = _FRAMINGS.get(settings.get("mode", ""), "brought by the model's own processor")
    return f"{things} were {spacing or ''}{framing} to {size}, {colours}{scaled},"


def _figures(values: Any) -> str:
    return ", ".join(
        f"{one:.4g}" if isinstance(one, float) else str(one) for one in several(values)
    )


def _model_answer(summary: Entry) -> Answer | None:
    if not (model := typed(Overview, summary).model) or not model.warnings:
        return None
    sentence = "This model's heatmaps cannot be read in the usual way."
    action = Action(Harm.HEATMAPS, "warning", sentence, "Read why, before you use one.")
    return Answer(SET_UP, "warning", "Its heatmaps need care", sentences(*model.warnings), [action])


def _outdated_answer(summary: Entry) -> Answer | None:
    if not (names := typed(Overview, summary).outdated):
        return None
    text = f"Another version of heatproof or of a library made the results of {listed(names)}."
    sentence, todo = "Some results are out of date.", "Run their commands again into this folder."
    action = Action(Harm.OTHER, "warning", sentence, todo)
    return Answer(SET_UP, "warning", "Some results are out of date", text, [action])


PAGE = Page(
    answers=[guesses.answers, _model_answer, _outdated_answer],
    shareable={
        "": "kind outdated",
        "data": "split",
        "not_run": "analysis reason",
        "model": "classes layer",
        "model.guesses": "guessed flags labels tied published better.flags options.classes",
    },
    disguised={
        "data.name": nothing,
        "predictions": lambda _: "predictions",
        "model.name": public_model,
        # They name any of the model's layers.
        "model.warnings": lambda texts: texts and ["The run's summary.json says why."],
    },
)
