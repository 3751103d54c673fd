"""Do B's heatmaps find the class as well as A's, and do both look at the same places?"""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from heatproof.analyses.comparison.changes import Paired
from heatproof.analyses.comparison.results import CompareResults, FocusChange, MapLikeness
from heatproof.files import typed
from heatproof.pictures import decode
from heatproof.report import charts
from heatproof.report.blocks import Block, Chart, Fold, Gallery, Section, Tile, table
from heatproof.report.page import Action, Answer, Harm, why_not
from heatproof.report.quantity import Quantity
from heatproof.report.questions import Question
from heatproof.report.references import method_name
from heatproof.report.source import Source
from heatproof.report.words import Entry, clipped, counted, listed, sentences
from heatproof.store.albums import PAIRED_MAPS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAPS = Question("heatmaps", "Heatmaps", "Do the two models look at the same places?")


def _focus(change: Entry, class_: str | None = None) -> Paired:
    measure = sentences("Focus", class_ is not None and f"for {class_}")
    sample = f"{counted(change['mosaics'], 'mosaic')} with {method_name(change['method'])}"
    return Paired.of(change, Quantity.of(measure, {}, sample))


def _likeness(maps: Entry) -> Quantity:
    sample = counted(maps["images"], "sampled image")
    return Quantity.of("correlation of the two maps", maps, sample, key="correlation")


def map_likeness(maps: Entry) -> str:
    if not maps["images"]:
        return "On no sampled image do the models agree, so their maps cannot be compared."
    alike, agreeing = _likeness(maps), maps.get("agreeing")
    among = f"of the {agreeing:,} where" if agreeing else "where"
    return (
        f"Their {method_name(maps['method'])} maps correlate at {alike:interval}, on "
        f"{alike.sample} {among} both predict the same class."
    )


def answers(summary: Entry) -> list[Answer]:
    if not (models := typed(CompareResults, summary).models):
        return []
    if maps := models.maps:
        line = f"Their maps correlate at {_likeness(vars(maps))}" if maps.images else ""
        caveat = maps.images and "Two models can agree and both be wrong, by the same shortcut."
        text = sentences(map_likeness(vars(maps)), caveat)
        alike = Answer(MAPS, "info" if maps.images else "unmeasured", line, text)
    else:
        alike = Answer(
            MAPS, "unmeasured", "", f"Maps were not compared: {why_not(summary, 'maps')}"
        )
    if not models.focus:
        text = f"Focus was not compared: {why_not(summary, 'focus')}"
        return [alike, Answer(MAPS, "unmeasured", "", text)]
    return [alike, _focus_answer(models.focus)]


def _focus_answer(changes: list[FocusChange]) -> Answer:
    methods = {method_name(one.method): _focus(vars(one)) for one in changes}
    higher, lower = ([name for name in methods if methods[name].trend == way] for way in (1, -1))
    classes = [(one, _focus(vars(one), one.class_)) for change in changes for one in change.worse]
    worse = [f"{one.class_} with {method_name(one.method)}" for one, _ in classes]
    first = next(iter(methods.values()))
    text = sentences(
        f"On {first.a.sample}, {first}.",
        higher and f"It is clearly higher in B with {listed(higher)}.",
        lower and f"It is clearly lower in B with {listed(lower)}.",
        worse and f"By class, it is clearly lower for {listed(worse)}.",
    )
    if not lower and not worse:
        return Answer(
            MAPS, "info", "B's maps are better aimed" if higher else "No clear change", text
        )
    worst, what = (
        (methods[lower[0]], "the class") if lower else (classes[0][1], classes[0][0].class_)
    )
    action = Action(
        Harm.HEATMAPS,
        "warning",
        f"B's heatmaps point at {what} less well: they score {worst.b}, and A's {worst.a}.",
        "Search B for shortcuts.",
        worst.b,
        "focus-changes",
        detail="`heatproof bias` does that.",
    )
    return Answer(MAPS, "warning", "B's maps are less well aimed", text, [action])


def section(source: Source) -> Section | None:
    models = typed(CompareResults, source.summary).models
    if not models:
        return None
    blocks: list[Block] = []
    if models.maps and models.maps.images:
        blocks += _likeness_blocks(source, models.maps)
    if models.focus:
        blocks += _focus_blocks(source, models.focus)
    return Section(MAPS, blocks)


def _likeness_blocks(source: Source, maps: MapLikeness) -> Iterator[Block]:
    method = method_name(maps.method)
    if not source.no_images and source.has(PAIRED_MAPS):
        caption = (
            f"The images on which the {method} maps differ most, though both models give the same "
            "answer. Each run's own report says whether that method can be trusted."
        )
        tiles = partial(_tiles, source, maps)
        yield Gallery("verdict-maps", "A, then B", caption, tiles, brief=f"{method}: A, then B")
    caption = f"{method}, on {_likeness(vars(maps)).sample}. 1 means the same map."
    chart = Chart("map-likeness", "Each image's two maps", caption, partial(_histogram, source))
    yield Fold("How alike the maps are, image by image", [chart])


def _tiles(source: Source, maps: MapLikeness) -> list[Tile]:
    album, changes = source.album(PAIRED_MAPS), source.table("changes").set_index("id")
    found, tiles = album.of(album.table["id"]), []
    for name in album.table["id"]:
        explained = maps.explained or changes.loc[name, "predicted_first"]
        for model in "AB":
            caption = f"{model}, for {clipped(explained, 40)}\n{clipped(name, 120)}"
            image, heatmap = (decode(found[name][f"{kind}/{model}"]) for kind in ("image", "map"))
            tiles.append(Tile(caption, image, heatmap))
    return tiles


def _histogram(source: Source) -> "Figure":
    rows = source.table("changes")
    same = rows["map_correlation"][rows["predicted_first"] == rows["predicted_second"]]
    return charts.histogram(same.to_numpy(float), "Correlation of the two models' maps")


def _focus_blocks(source: Source, changes: list[FocusChange]) -> Iterator[Block]:
    rows, lower = {}, []
    for change in changes:
        for one in (change, *change.worse):
            name = listed(filter(None, [method_name(one.method), one.class_]), last="for")
            rows[name] = (paired := _focus(vars(one), one.class_)).b
            lower += [name] if paired.trend < 0 else []
    caption = (
        "Focus is the share of a map's heat that falls on the right class, in a mosaic of four "
        f"images. Both models saw the same {counted(changes[0].mosaics, 'mosaic')}."
    )
    draw = partial(charts.pairs, rows, ("A", "B"), "Focus", marked=lower)
    yield Chart("focus-changes", "How well the maps point at the class", caption, draw)
    by_class = source.table("focus_changes").sort_values("difference", kind="stable")
    cells = (
        [method_name(row["method"]), row["class"], row["mosaics"], one.a, one.b, one.change]
        for row in by_class.to_dict("records")
        for one in [_focus(row, row["class"])]
    )
    columns = ["Method", "Class", "Mosaics", "A", "B", "B less A"]
    figures = table(columns, cells, words=2, file="tables/focus_changes.csv")
    yield Fold("Focus by class, the greatest loss first", [figures])
