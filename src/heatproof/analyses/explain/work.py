"""Each image's heatmap as a picture, and as numbers if asked."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
from PIL.PngImagePlugin import PngInfo
from torch import Tensor

from heatproof.analyses.explain import ExplainOptions
from heatproof.analyses.explain.results import Drawn, Exports
from heatproof.data.masks.sources import Masks
from heatproof.evidence.analysis import Findings, Plan
from heatproof.evidence.bench import Bench
from heatproof.evidence.exports import export
from heatproof.evidence.maps import MapStage, Question, for_model, pictured, questions
from heatproof.evidence.typical_maps import explained
from heatproof.methods.protocol import Method, scale_maps, scale_signed
from heatproof.models.network import Network
from heatproof.pictures import decode, encode, outlined, overlay, shrink
from heatproof.report.references import method_name
from heatproof.runner.runner import Stored
from heatproof.spatial import resize
from heatproof.store.folder import file_name, file_path, npz
from heatproof.store.parts import Record
from heatproof.terminal import printable
from heatproof.views import captioned

_PICTURED = 12
_SIDE = 320


@dataclass(frozen=True)
class _OverlayStage(MapStage):
    keep_raw: bool
    targets: tuple[str, ...]

    name = "explain"

    def measure(
        self, network: Network, question: Question, loaded: tuple[Tensor, Any], raw: Tensor | None
    ) -> Record:
        assert raw is not None and self.method is not None
        scan, heatmap, mask = pictured(self.loader, question.image, loaded, raw, network)
        picture = overlay(scan, heatmap)
        if mask is not None:
            picture = outlined(picture, mask)
        method, target = method_name(self.method.name), self.targets[question.target]
        if self.loader.preprocessing.volumes:
            picture = captioned(picture, f"{method}\nfor {target}")
        notes = PngInfo()
        notes.add_itxt("Title", printable(f"{method} for {target}"))
        return {
            "empty": not _scaled(raw, loaded[0].shape[1:], network.has_signed_maps).any(),
            "png": encode(picture, "PNG", compress_level=3, pnginfo=notes),
            "map": raw.numpy() if self.keep_raw or self.method.coarse else None,
        }


def plan(options: ExplainOptions, bench: Bench, named: Collection[str]) -> Plan:
    options = for_model(options, bench.network, named)
    names, count = ", ".join(method.name for method in options.method), len(bench.images)
    return Plan(f"{names} on {count:,} images", count * sum(m.forwards + 2 for m in options.method))


def run(
    options: ExplainOptions, bench: Bench, masks: Masks | None, named: Collection[str]
) -> Findings:
    options, findings = for_model(options, bench.network, named), Findings()
    drawn = findings.each_method(
        "explain", options.method, lambda method: _draw(options, bench, masks, method, findings)
    )
    findings.tables["overlays"] = pd.concat([rows for rows, _ in drawn.values()], ignore_index=True)
    findings.summary["explain"] = [entry for _, entry in drawn.values()]
    return findings


def _draw(
    options: ExplainOptions, bench: Bench, masks: Masks | None, method: Method, findings: Findings
) -> tuple[pd.DataFrame, Drawn]:
    images, fixed = bench.predictions, bench.model.class_index(options.target)
    targets = images["predicted"] if fixed is None else [fixed] * len(images)
    asked = questions(bench.masked(images, masks, targets), targets)
    names, keep_raw = (*explained(bench.model.task),), options.npz or options.export
    stage = _OverlayStage(bench.loader, method, bench.scope.seed, keep_raw, names)
    records = bench.run(stage, asked, f"Heatmaps, {method.name}").or_fail("no map could be drawn")
    empty, sampled = records.table()["empty"], set(bench.sample(images, _PICTURED)["id"])
    rows, size = [], bench.loader.preprocessing.size
    for place, stored in records.stored().items():
        name, target = asked[place].name, asked[place].target
        stem = f"{file_name(method.name)}/{file_path(name)}"
        file = f"overlays/{stem}.png"
        findings.files[file] = partial(_png, stored)
        if options.npz:
            findings.files[f"maps/{stem}.npz"] = partial(_numbers, stored, size, target)
        picture = f"overlay-{len(findings.pictures)}" if name in sampled else None
        if picture:
            findings.pictures[picture] = {"overlay": shrink(decode(stored.read()["png"]), _SIDE)}
        rows.append((name, method.name, names[target], empty[place], file, picture))
    table = pd.DataFrame(rows, columns=["id", "method", "target", "empty", "file", "picture"])
    signs = {"-raises": 1, "-lowers": -1} if bench.network.has_signed_maps else {"": None}
    kinds = {
        method.name + suffix: {
            asked[place].name: partial(_heatmap, stored, size, sign)
            for place, stored in records.stored().items()
        }
        for suffix, sign in signs.items()
    }
    exports = Exports(**export(bench, kinds, findings)) if options.export else None
    return table.sort_values("id"), Drawn(method.name, len(table), table["empty"].sum(), exports)


def _scaled(raw: Tensor, size: tuple[int, ...], signed: bool) -> Tensor:
    return (scale_signed if signed else scale_maps)(resize(raw, size), len(size))


def _heatmap(stored: Stored, size: tuple[int, ...], sign: int | None) -> Tensor:
    """Of a signed map, the part with that `sign`, on the scale of both."""
    scaled = _scaled(Tensor(stored.read()["map"]), size, sign is not None)
    return scaled if sign is None else (sign * scaled).clamp_min(0)


def _png(stored: Stored) -> bytes:
    return bytes(stored.read()["png"])


def _numbers(stored: Stored, size: tuple[int, ...], target: int) -> bytes:
    return npz({"map": resize(Tensor(stored.read()["map"]), size).numpy(), "target": target})
