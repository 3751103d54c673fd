"""The report as one HTML file, and its first screen for a notebook."""

import base64
import hashlib
import io
import re
import warnings
from functools import cache, partial
from importlib import resources
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from heatproof.pictures import heat_colours
from heatproof.report.blocks import CASES_A_PAGE, STATUS_WORDS, Chart, Gallery, Section
from heatproof.report.glossary import terms_in
from heatproof.report.page import Answer
from heatproof.report.source import Source
from heatproof.report.tiles import REGION_COLOURS, data_url, flatten
from heatproof.report.words import clipped
from heatproof.store.folder import FOR_SHARING
from heatproof.terminal import printable

_SCRIPTS = ("elements.js", "slices.js", "viewer.js", "marks.js", "cases.js", "report.js")
_MOST_PICTURED = 2
_LONGEST_TEXT = 4_000
_COMMAND = re.compile(r"`([a-z][a-z -]+)`|(?<![\w-])(--[a-z][a-z-]+)")

# With text and charts capped too, these keep the page under 15 MB.
GALLERY_BYTES = 3_000_000
CASE_BYTES = 10_000_000

# The page has the styles, and needs none of a file's preamble or its groups' repeated ids.
_FILE_ONLY = re.compile(
    r'\A.*?(?=<svg)| xmlns(?::xlink)?="[^"]*"|<style.*?</style>|(?<=<g) id="[^"]*"', re.DOTALL
)


class Embedder:
    """One for each page, since it counts the bytes of that page's pictures."""

    def __init__(self) -> None:
        self._left = GALLERY_BYTES

    def svg(self, chart: Chart, again: bool = False) -> Markup:
        """Text stays text, which Matplotlib escapes and the browser draws in any script."""
        from matplotlib import rc_context, rcParamsDefault

        text = io.StringIO()
        # The page must not depend on the user's own style, or on having LaTeX.
        style: Any = {k: rcParamsDefault[k] for k in rcParamsDefault if k != "backend"}
        style |= {"svg.fonttype": "none", "svg.hashsalt": f"{chart.name}{again}"}
        with rc_context(style), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            chart.draw().savefig(text, format="svg", metadata=metadata)
        return Markup(_FILE_ONLY.sub("", text.getvalue()))

    def gallery(self, gallery: Gallery, most: int | None = None) -> list[dict[str, Any]] | None:
        """None once the page is full."""
        if self._left <= 0:
            return None
        url = partial(data_url, is_sheet=gallery.size == "pairs")
        tiles = [
            {"caption": t.caption, "url": url(flatten(t)), "heat": t.heatmap is not None}
            for t in gallery.tiles()[:most]
        ]
        self._left -= sum(len(str(tile["url"])) for tile in tiles)
        return tiles if self._left >= 0 else None


def report_html(
    source: Source,
    heading: tuple[str, str],
    answers: list[Answer],
    sections: list[Section],
    pages: str | None,
) -> str:
    """`pages` is the folder, beside the report, that has every case's pictures."""
    return _page(
        "report.html",
        source,
        title=heading[0],
        subtitle=heading[1],
        answers=answers,
        terms=terms_in(" ".join(a.text for a in answers)),
        sections=sections,
        pages=pages and quote(pages),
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
            embed=Embedder(),
            case_bytes=CASE_BYTES,
            heat=[f"#{bytes(colour).hex()}" for colour in heat_colours()[::51]],
            colours=heat_colours().tobytes().hex(),
            stylesheet=_asset("report.css") + _asset("cases.css"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            **values,
        )
    )


def answers_html(heading: str, answers: list[Answer], report: Path | None) -> str:
    """The answers alone, styled inline so that they suit any notebook and change nothing in it."""
    template = _templates().get_template("notebook.html")
    return template.render(title=heading, answers=answers, report=report and str(report))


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
    environment.globals |= {"status_words": STATUS_WORDS, "region_colours": REGION_COLOURS}
    environment.policies["json.dumps_kwargs"] = {
        "separators": (",", ":"),
        "allow_nan": False,
        "ensure_ascii": False,
    }
    return environment
