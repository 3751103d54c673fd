"""The report as one HTML file, and its first screen for a notebook."""

import base64
import hashlib
import re
from collections.abc import Callable, Collection, Mapping
from functools import cache, partial
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from heatproof.pictures import heat_colours
from heatproof.report import charts
from heatproof.report.blocks import (
    CASES_A_PAGE,
    STATUS_WORDS,
    Chart,
    Gallery,
    Section,
    walk,
)
from heatproof.report.glossary import TERMS
from heatproof.report.quantity import Quantity
from heatproof.report.screen import MAPS, Picture, Screen
from heatproof.report.source import Source
from heatproof.report.tiles import REGION_COLOURS, data_url, flatten
from heatproof.report.verdict import MOST_CARDS, Verdict
from heatproof.report.words import capital, clipped
from heatproof.store.folder import FOR_SHARING
from heatproof.terminal import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SCRIPTS = (
    "elements.js",
    "slices.js",
    "viewer.js",
    "marks.js",
    "lists.js",
    "cases.js",
    "terms.js",
    "report.js",
)
_LONGEST_TEXT = 4_000
_COMMAND = re.compile(r"`([a-z-][\w -]+)`|(?<![\w-])(--[a-z][a-z-]+)")

# With text and charts capped too, these keep the page under 10 MB.
GALLERY_BYTES = 2_000_000
CASE_BYTES = 6_500_000

# The page has the styles, and needs none of a file's preamble or its groups' repeated ids.
_FILE_ONLY = re.compile(
    r'\A.*?(?=<svg)| xmlns(?::xlink)?="[^"]*"|<style.*?</style>|(?<=<g) id="[^"]*"', re.DOTALL
)


class Embedder:
    """One for each page, since it counts the bytes of that page's pictures. Those that are asked
    for first, the verdict's, are never left out."""

    def __init__(self) -> None:
        self._left = GALLERY_BYTES
        self._briefs: dict[str, Markup] = {}
        self._tiles: dict[str, list[dict[str, Any]] | None] = {}

    def svg(self, chart: Chart, brief: bool = False) -> Markup:
        if not (brief and chart.brief):
            return _svg(chart.draw, chart.name)
        if chart.name not in self._briefs:
            self._briefs[chart.name] = _svg(chart.brief, f"{chart.name} in brief")
        return self._briefs[chart.name]

    def gallery(self, gallery: Gallery) -> list[dict[str, Any]] | None:
        """None once the page is full."""
        if gallery.name not in self._tiles and self._left > 0:
            url = partial(data_url, is_sheet=gallery.size == "pairs")
            tiles = [
                {"caption": t.caption, "url": url(flatten(t)), "heat": _is_heat(t.heatmap)}
                for t in gallery.tiles()
            ]
            self._left -= sum(len(str(tile["url"])) for tile in tiles)
            self._tiles[gallery.name] = tiles if self._left >= 0 else None
        return self._tiles.get(gallery.name)


def _svg(draw: Callable[[], "Figure"], salt: str) -> Markup:
    drawn = _FILE_ONLY.sub("", charts.svg(draw, salt))
    points = float(drawn.partition('width="')[2].partition("pt")[0])
    return Markup(drawn.replace("<svg", f'<svg style="--inches: {points / 72:.2f}"', 1))


def _is_heat(levels: np.ndarray | None) -> bool:
    """A signed map has other colours, which its caption explains."""
    return levels is not None and levels.dtype == np.uint8


def report_html(
    source: Source,
    heading: tuple[str, str],
    verdict: Verdict,
    sections: list[Section],
    lists: Collection[str],
    pages: str | None,
    related: Mapping[str, str],
) -> str:
    """`lists` names those of the case browser. `pages` is the folder, beside the report, that has
    every case's pictures, and `related` has the addresses of other reports by their names."""
    blocks = walk(block for section in sections for block in section.blocks)
    pictures = {block.name: block for block in blocks if isinstance(block, Picture)}
    model = source.overview.model
    screen = Screen(verdict, pictures, model.classes if model else ())
    # Of several outputs, each has its own.
    maps = next((block for name, block in pictures.items() if name.endswith(MAPS)), None)
    embed = Embedder()
    for block in (maps, *(pictures.get(action.picture) for action in verdict.actions)):
        if isinstance(block, Gallery):
            embed.gallery(block)
    values = {"title": heading[0], "sections": sections, "lists": lists, "embed": embed}
    draw = partial(
        _templates().get_template("verdict.html").render,
        source=source,
        subtitle=heading[1],
        maps=maps,
        related=related,
        **values,
    )
    return _page(
        "report.html",
        source,
        first_screen=screen.fitted(lambda leaner: Markup(draw(screen=leaner))),
        screen=screen,
        terms=TERMS,
        pages=pages and quote(pages),
        **values,
    )


def cases_html(source: Source, title: str, contents: dict[str, Any], report: str) -> str:
    """One page of the folder that lies beside `report`."""
    return _page(
        "cases.html", source, title=title, contents=contents, report=quote(report), pages=None
    )


def _page(template: str, source: Source, **values: Any) -> str:
    script = Markup("\n").join(map(_asset, _SCRIPTS))
    return (
        _templates()
        .get_template(template)
        .render(
            source=source,
            for_sharing=Markup(FOR_SHARING),
            a_page=CASES_A_PAGE,
            case_bytes=CASE_BYTES,
            heat=[f"#{bytes(colour).hex()}" for colour in heat_colours()[::51]],
            colours=heat_colours().tobytes().hex(),
            stylesheet=_asset("report.css") + _asset("verdict.css") + _asset("cases.css"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            **values,
        )
    )


def verdict_html(title: str, verdict: Verdict, report: Path | None) -> str:
    """The verdict alone, styled inline so that it suits any notebook and changes nothing in it."""
    return (
        _templates()
        .get_template("notebook.html")
        .render(title=title, verdict=verdict, most_cards=MOST_CARDS, report=report and str(report))
    )


def _asset(name: str) -> Markup:
    return Markup((resources.files(__package__) / "templates" / name).read_text("utf-8"))


def _readable(value: object) -> object:
    """Applied to all that a template prints, before it is escaped."""
    plain = isinstance(value, str) and not isinstance(value, Markup)
    return printable(clipped(value, _LONGEST_TEXT)) if plain else value


def _prose(text: str) -> Markup:
    """Escaped text, with heatproof's commands and flags set as code."""
    safe = str(escape(_readable(text)))
    return Markup(_COMMAND.sub(lambda match: f"<code>{match[1] or match[2]}</code>", safe))


def _around(sentence: str, quantity: Quantity | None) -> tuple[str, str, str]:
    """What comes before the sentence's figure, the figure, and what follows."""
    found = quantity and re.search(rf"(?<![\w.]){re.escape(str(quantity))}(?!\d)", sentence)
    if not found:
        return sentence, "", ""
    return sentence[: found.start()], found[0], sentence[found.end() :]


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("heatproof.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_readable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"prose": _prose, "kind": lambda block: type(block).__name__.lower()}
    environment.filters["around"] = _around
    environment.filters["in_full"] = lambda one: capital(f"{one:full}.") if one else ""
    environment.globals |= {"status_words": STATUS_WORDS, "region_colours": REGION_COLOURS}
    environment.policies["json.dumps_kwargs"] = {
        "separators": (",", ":"),
        "allow_nan": False,
        "ensure_ascii": False,
    }
    return environment
