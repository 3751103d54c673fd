"""The methods paragraph, the settings and the command."""

from collections.abc import Iterable
from typing import Any

from heatproof.errors import some
from heatproof.flags import several
from heatproof.report.answer import Answer
from heatproof.report.blocks import Block, Code, Fold, Heading, Section, Text, table
from heatproof.report.source import Source
from heatproof.report.words import Entry, counted, listed, sentences

_MOST_NOTES = 40
_SOURCES = (
    "Focus: A. Arias-Duart, F. Parés, D. Garcia-Gasulla and V. Giménez-Ábalos, “Focus! "
    "Rating XAI Methods and Finding Biases”, IEEE WCCI 2022. The thesis: L. Quattrocchio, "
    "“Integration of Uncertainty into Explainability Methods to Enhance AI Transparency in "
    "Brain MRI Classification”, master's thesis, 2023-24."
)


def section(source: Source, procedures: Iterable[str]) -> Section:
    manifest = source.manifest
    versions = manifest.get("versions") or {}
    paragraph = sentences(
        sentences("The analysis used heatproof", versions.get("heatproof")) + ".",
        _classifier(source.summary.get("model")),
        *procedures,
    )
    blocks: list[Block] = [Text(paragraph), Text(_SOURCES, quiet=True)]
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


def _classifier(model: Entry | None) -> str:
    if not model:
        return ""
    name = f" ({model['name']})" if model["name"] else ""
    layers = several(model["layer"])
    return sentences(
        f"The classifier{name} took images prepared as follows: {model['preprocessing']}.",
        layers
        and f"Class activation maps were taken at the layer{'s' * (len(layers) > 1)} "
        f"{listed(layers, 20)}.",
    )


def model_answer(summary: Entry) -> Answer | None:
    if not (warnings := (summary.get("model") or {}).get("warnings")):
        return None
    topic, advice = "Can this model's heatmaps be read as usual?", "Settle this before using a map."
    return Answer(topic, "warning", sentences("No.", *warnings), advice, "about", first=True)
