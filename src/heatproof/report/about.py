"""The methods paragraph, the settings and the command."""

from collections.abc import Iterable
from typing import Any

from heatproof.errors import some
from heatproof.flags import several
from heatproof.report import guesses
from heatproof.report.blocks import Block, Code, Fold, Heading, Section, Text, table
from heatproof.report.checklists import checklists
from heatproof.report.glossary import terms_in
from heatproof.report.page import Answer
from heatproof.report.references import references
from heatproof.report.source import Source
from heatproof.report.words import Entry, counted, listed, sentences

_MOST_NOTES = 40
_FRAMINGS = {
    "resize": "resized",
    "crop": "fitted and cropped about the centre",
    "pad": "fitted and padded",
}


def sections(source: Source, procedures: Iterable[str]) -> list[Section]:
    words = Section("words", "Words", [table(["Word", "Meaning"], terms_in(), words=2)])
    return [*([words] if source.summary.get("model") else []), _made(source, procedures)]


def _made(source: Source, procedures: Iterable[str]) -> Section:
    manifest = source.manifest
    versions = manifest.get("versions") or {}
    paragraph = sentences(
        sentences("All analyses were run with heatproof", versions.get("heatproof")) + ".",
        _classifier(source),
        *procedures,
    )
    blocks: list[Block] = [Heading("Methods, for a paper"), Text(paragraph)]
    blocks += [Text(work, quiet=True) for work in references(paragraph)]
    if source.summary["kind"] == "audit":
        blocks += [Heading("Reporting checklists"), checklists(source.summary)]
    if notes := source.summary.get("notes"):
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
    if not (model := source.summary.get("model")):
        return ""
    settings, layers = source.manifest["settings"].get("model", {}), several(model["layer"])
    mapped = any(source.summary.get(key) for key in ("focus", "uncertainty", "explain"))
    return sentences(
        _preparation(settings),
        "and given to the classifier" + (f" ({model['name']})." if model["name"] else "."),
        guesses.caveat(source.summary),
        mapped
        and layers
        and f"Class activation maps were taken at the layer{'s' * (len(layers) > 1)} named "
        f"{listed(layers, 20)}.",
    )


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


def model_answer(summary: Entry) -> list[Answer]:
    answers = guesses.answers(summary)
    if not (warnings := (summary.get("model") or {}).get("warnings")):
        return answers
    topic, advice = "Can this model's heatmaps be read as usual?", "Settle this before using a map."
    text = sentences("No.", *warnings)
    return [*answers, Answer(topic, "warning", text, advice, "about", first=True)]
