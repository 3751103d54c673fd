"""`explain`: each image's heatmap as a picture, and as numbers if asked."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from torch import Tensor

from heatproof.files import write_file
from heatproof.jobs.context import Analysis, Context, Findings, Plan
from heatproof.methods.protocol import Method, scale_maps, to_input_size
from heatproof.models.network import Network
from heatproof.pictures import decode, display_map, encode, overlay, shrink
from heatproof.pipeline.maps import MapStage, Question, questions
from heatproof.runs.folder import file_name, file_path
from heatproof.runs.parts import Record

_PICTURED = 12
_SIDE = 224


@dataclass(frozen=True)
class _OverlayStage(MapStage):
    keep_raw: bool

    name = "explain"

    def measure(
        self, network: Network, question: Question, loaded: tuple[Tensor, Any], raw: Tensor | None
    ) -> Record:
        assert raw is not None and self.method is not None
        image = self.loader.preprocessing.display(loaded[0])
        heatmap = scale_maps(to_input_size(raw, image.shape[:2])).numpy()
        picture = overlay(image, display_map(heatmap, max(image.shape)))
        return {
            "empty": bool(not heatmap.any()),
            "png": encode(picture, "PNG", compress_level=3),
            "map": raw.numpy() if self.keep_raw or self.method.coarse else None,
        }


def _run(context: Context) -> Findings:
    findings = Findings()
    drawn = findings.each_method(
        "explain", context.settings.methods, lambda method: _draw(context, method, findings)
    )
    findings.tables["overlays"] = pd.concat(drawn.values(), ignore_index=True)
    findings.summary["explain"] = [
        {"method": method.name, "images": len(rows), "empty": int(rows["empty"].sum())}
        for method, rows in drawn.items()
    ]
    return findings


def _draw(context: Context, method: Method, findings: Findings) -> pd.DataFrame:
    settings, folder, images = context.settings, context.runner.folder, context.predictions
    fixed = context.class_index(settings.target)
    targets = images["predicted"] if fixed is None else [fixed] * len(images)
    tasks = {task.key: task for task in questions(context, images["id"], targets, method)}
    stage = _OverlayStage(context.loader, method, settings.seed, settings.npz)
    parts = context.runner.run(stage, list(tasks.values()), f"Heatmaps, {method.name}")
    pictured = set(context.sample(images, _PICTURED)["id"])
    rows = []
    for key, record in parts.records(tasks):
        name, target = tasks[key].name, tasks[key].subject.target
        stem = f"{file_name(method.name)}/{file_path(name)}"
        write_file(folder.locate(f"overlays/{stem}.png"), record["png"].tobytes())
        if settings.npz:
            raw = to_input_size(Tensor(record["map"]), context.loader.preprocessing.size)
            folder.write_arrays(f"maps/{stem}", {"map": raw.numpy(), "target": target})
        picture = f"overlay-{len(findings.pictures)}" if name in pictured else None
        if picture:
            findings.pictures[picture] = {"overlay": shrink(decode(record["png"]), _SIDE)}
        rows.append((name, method.name, context.classes[target], record["empty"], stem, picture))
    table = pd.DataFrame(rows, columns=["id", "method", "target", "empty", "file", "picture"])
    return table.assign(file="overlays/" + table["file"] + ".png").sort_values("id")


def _plan(context: Context) -> Plan:
    methods, count = context.settings.methods, len(context.images)
    names = ", ".join(method.name for method in methods)
    return Plan(f"{names} on {count:,} images", count * sum(m.forwards + 2 for m in methods))


EXPLAIN = Analysis("explain", ("explain",), ("methods", "target", "npz"), _plan, _run)
