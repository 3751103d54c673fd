"""Heatmaps of a run's typical scans, for the verdict and for setting methods side by side."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import pandas as pd

from heatproof.pictures import decode, enlarged, from_levels, outline
from heatproof.report.blocks import Block, Fold, Gallery, Tile
from heatproof.report.references import method_name
from heatproof.report.screen import MAPS
from heatproof.report.source import Source
from heatproof.report.tiles import PLANES, SIGNS
from heatproof.report.words import clipped, sentences
from heatproof.store.albums import SCAN_MAPS
from heatproof.task import Task

# Places in a class's ranking. The first class gets them all, and each further one the median.
_QUANTILES = (0.5, 0.25, 0.75)
_CLASSES = 3
_MOST_READ = 1_000


@dataclass(frozen=True)
class Mapped:
    """A scan, and by method a tile of its heatmap for `target`."""

    id: str
    target: str
    tiles: dict[str, Tile]

    @property
    def masked(self) -> bool:
        return any(tile.frames is not None for tile in self.tiles.values())


def typical(rows: pd.DataFrame, task: Task, first: str | None = None) -> pd.DataFrame:
    """A few of `rows`, from the middle of each `target` by `rank`. After the `first` class come
    those that are a finding, the commonest first: a stray prediction is not typical."""
    absent = {name for index, name in enumerate(task.classes) if task.seems_absent(index)}
    groups = sorted(
        rows.sort_values("rank", kind="stable").groupby("target"),
        key=lambda one: (
            one[0] != first,
            one[0] != task.positive_name,
            one[0] in absent,
            -len(one[1]),
        ),
    )
    picks = [
        own.iloc[
            list(dict.fromkeys(int(at * len(own)) for at in _QUANTILES[: 1 if place else None]))
        ]
        for place, (_, own) in enumerate(groups[:_CLASSES])
    ]
    return pd.concat(picks or [rows], ignore_index=True)


def explained(task: Task) -> list[str]:
    """What a map explains, for each index of a class."""
    return ["expected grade" if task.kind == "grades" else name for name in task.classes]


def typical_maps(
    source: Source, method: str | None = None, first: str | None = None
) -> list[Mapped]:
    """With a map by `method`, or else by as many methods as any scan has."""
    if source.no_images:
        return []
    for scans in (
        _examples(source),
        _cases(source, method, first),
        _overlays(source),
        _passes(source, first),
    ):
        if found := [scan for scan in scans if not method or method in scan.tiles]:
            return found
    return []


def legend(source: Source, masked: bool) -> str:
    """How to read a heatmap's picture."""
    planes = PLANES.replace("its map's peak", "its mask's centre") if masked else PLANES
    colours = "Yellow is what counts most, and dark what counts least."
    return sentences(
        colours if Task.of_summary(source.summary).has_classes else SIGNS,
        masked and "The green line is the finding, as its mask has it.",
        source.of_volumes and planes,
    )


def verdict_maps(
    source: Source,
    method: str | None = None,
    first: str | None = None,
    distrusted: Collection[str] = (),
) -> list[Block]:
    """Maps of one class, `first` if possible; by `method` if possible, else by the default."""
    method = method or "gradcam"
    if not (scans := typical_maps(source, method, first) or typical_maps(source, None, first)):
        return []
    target = scans[0].target
    method = method if method in scans[0].tiles else next(iter(scans[0].tiles))
    name = method_name(method)
    brief = f"{name}{',' if ' ' in name else ' for'} {clipped(target, 40)}"
    brief += ", not trusted" if method in distrusted else ""
    tiles = [
        replace(scan.tiles[method], caption=f"{brief}\n{clipped(scan.id, 120)}")
        for scan in scans
        if scan.target == target and method in scan.tiles
    ]
    gallery = Gallery(MAPS, brief, legend(source, scans[0].masked), lambda: tiles, brief=brief)
    return [Fold("The heatmaps of the first screen", [gallery])]


def _examples(source: Source) -> Iterator[Mapped]:
    """Those that the rating of methods drew."""
    for row in source.table("examples").itertuples() if source.has("examples") else ():
        arrays, tiles = source.pictures(f"focus/{row.picture}"), {}
        for method in (key[4:] for key in arrays if key.startswith("map/")):
            scan = enlarged(decode(arrays[f"image/{method}"]))
            mask = arrays.get(f"mask/{method}")
            lines = None if mask is None else outline(mask, scan.shape)
            tiles[method] = Tile("", scan, arrays[f"map/{method}"], frames=lines)
        yield Mapped(row.id, row.target, tiles)


def _cases(source: Source, method: str | None, first: str | None) -> Iterator[Mapped]:
    """Those of the case browser."""
    album = source.album(SCAN_MAPS)
    entries = album.of(album.table["id"].head(_MOST_READ))
    drawn = {
        name: {key.partition("/")[2]: key for key in entry if key.startswith(("map/", "signed/"))}
        for name, entry in entries.items()
        if name in source.scans.ids
    }
    most = max(map(len, drawn.values()), default=0)
    ids = [name for name, own in drawn.items() if (method in own if method else len(own) == most)]
    for row in _typical_of(source, ids, first).itertuples() if ids else ():
        entry, [scan], tiles = entries[row.id], source.scans.of([row.id]).values(), {}
        for own, key in drawn[row.id].items():
            heatmap = from_levels(decode(entry[key]), signed=key.startswith("signed/"))
            tiles[own] = Tile("", decode(entry.get(f"image/{own}", scan)), heatmap)
        yield Mapped(row.id, row.target, tiles)


def _overlays(source: Source) -> Iterator[Mapped]:
    """Those that `explain` drew."""
    if not source.has("overlays"):
        return
    rows = source.table("overlays").dropna(subset="picture")
    scans = rows.drop_duplicates("id").assign(rank=0)
    for scan in typical(scans, Task.of_summary(source.summary)).itertuples():
        tiles = {
            row.method: Tile("", source.pictures(f"explain/{row.picture}")["overlay"])
            for row in rows[(rows["id"] == scan.id) & (rows["target"] == scan.target)].itertuples()
        }
        yield Mapped(scan.id, scan.target, tiles)


def _passes(source: Source, first: str | None) -> Iterator[Mapped]:
    """A run of format 1 or 2 has no maps but those of the cases that keep their passes."""
    if source.has(SCAN_MAPS) or not (source.has("cases") and source.summary.get("uncertainty")):
        return
    pictures, entries = (
        source.table("cases").set_index("id")["picture"],
        source.summary["uncertainty"],
    )
    method = next((one for one in entries if one.get("shown")), entries[0])["method"]
    for row in _typical_of(source, pictures.index.tolist(), first).itertuples():
        arrays = source.pictures(f"uncertainty/{pictures[row.id]}")
        yield Mapped(row.id, row.target, {method: Tile("", arrays["image"], arrays["samples"][0])})


def _typical_of(source: Source, ids: list[str], first: str | None) -> pd.DataFrame:
    """By confidence or predicted number, of scans whose maps explain `--target` or the answer."""
    task, rows = (
        Task.of_summary(source.summary),
        source.predictions(["id", "predicted", "confidence"]),
    )
    rows = rows[rows["id"].isin(ids)]
    target = source.manifest["settings"].get("uncertainty", {}).get("target")
    if task.quantity:
        target = explained(task)[0]
    elif str(target).isdecimal() and str(target) not in task.classes:
        target = task.classes[int(target)]
    targets = rows["predicted"] if target is None else str(target)
    rank = rows["confidence" if task.has_classes else "predicted"]
    return typical(rows.assign(target=targets, rank=rank), task, first)
