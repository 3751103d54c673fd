"""What a report says of the run itself: its title, its model, the methods and the settings."""

from collections.abc import Iterable
from typing import Any

from heatproof.errors import some
from heatproof.files import typed
from heatproof.flags import several
from heatproof.report import guesses
from heatproof.report.blocks import Block, Code, Fold, Heading, Section, Text, table
from heatproof.report.glossary import terms_in
from heatproof.report.overview import Overview
from heatproof.report.page import Answer, Page
from heatproof.report.privacy import nothing, public_model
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
        images = counted(data.in_split, sentences(data.split, "image"))
        return (
            f"{run.kind.title()} of {model} on {name}",
            f"{part}{images}, and a model of {answers}.",
        )
    if run.predictions:
        title = f"Performance of {clipped(run.predictions, 80)} on {name}"
        return title, f"{counted(data.images, 'image')}, no model."
    return f"Check of {name}", f"{counted(data.listed, 'image')}, no model."


def glossary(source: Source) -> list[Section]:
    words = table(["Word", "Meaning"], terms_in(), words=2)
    return [Section("words", "Words", [words])] if source.overview.model else []


def how_it_was_made(source: Source, procedures: Iterable[str], checklists: list[Block]) -> Section:
    manifest = source.manifest
    versions = manifest.get("versions") or {}
    paragraph = sentences(
        sentences("All analyses were run with heatproof", versions.get("heatproof")) + ".",
        _classifier(source),
        *procedures,
    )
    blocks: list[Block] = [Heading("Methods, for a paper"), Text(paragraph)]
    blocks += [Text(work, quiet=True) for work in references(paragraph)]
    blocks += checklists
    if notes := source.overview.notes:
        if source.no_images:
            notes = [f"The run's summary.json has {counted(len(notes), 'note')}, withheld here."]
        blocks += [Heading("Notes on the data and the model"), *map(Text, notes[:_MOST_NOTES])]
    if manifest.get("command"):
        blocks += [Heading("To reproduce it"), Code(manifest["command"])]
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
    settings += [["version", name, version] for name, version in versions.items()]
    every = table(["Part", "Setting", "Value"], settings, words=3, most=200)
    return Section("about", "How this was made", [*blocks, Fold("Settings and versions", [every])])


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
    topic, advice = "Can this model's heatmaps be read as usual?", "Settle this before using a map."
    return Answer(topic, "warning", sentences("No.", *model.warnings), advice, "about", first=True)


def _outdated_answer(summary: Entry) -> Answer | None:
    if not (names := typed(Overview, summary).outdated):
        return None
    text = f"No: those of {listed(names)} were made by another version of heatproof or a library."
    advice = "Run their commands again into this folder."
    return Answer("Are all results current?", "warning", text, advice, "about", first=True)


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
