"""A table for a paper, as CSV, Markdown and LaTeX."""

import re
from functools import partial

import pandas as pd

from heatproof.report.markdown import escaped
from heatproof.store.folder import spreadsheet
from heatproof.store.writer import Files

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\N{EN DASH}": "--"}
_LATEX |= {"\N{SUPERSCRIPT TWO}": "$^2$", "[": "{[}", "]": "{]}", "*": "{*}"}
_LATEX |= {"\N{DAGGER}": r"\dag{}"}


def table_files(stem: str, cells: pd.DataFrame, note: str, words: int = 3) -> Files:
    """Every cell is text. The first `words` columns hold words, and the others numbers."""
    return {
        f"{stem}.csv": partial(spreadsheet, cells),
        f"{stem}.md": partial(_markdown, cells, note),
        f"{stem}.tex": partial(_latex, cells, note, words),
    }


def _markdown(cells: pd.DataFrame, note: str) -> bytes:
    header, *rows = (" | ".join(map(escaped, row)) for row in (cells.columns, *cells.to_numpy()))
    lines = [f"| {header} |", "|---" * cells.shape[1] + "|", *(f"| {row} |" for row in rows)]
    return "\n".join([*lines, "", escaped(note), ""]).encode("utf-8", "replace")


def _latex(cells: pd.DataFrame, note: str, words: int) -> bytes:
    def safe(text: str) -> str:
        flat = " ".join(text.split())
        return re.sub(
            r"[][\\~^<>|&%$#_{}*\N{EN DASH}\N{SUPERSCRIPT TWO}\N{DAGGER}]",
            lambda m: _LATEX.get(m[0], "\\" + m[0]),
            flat,
        )

    header, *rows = (
        " & ".join(map(safe, row)) + r" \\" for row in (cells.columns, *cells.to_numpy())
    )
    sides = ("l" * words).ljust(cells.shape[1], "r")
    lines = [rf"\begin{{tabular}}{{{sides}}}", r"\hline", header, r"\hline"]
    lines += [*rows, r"\hline", r"\end{tabular}", "", safe(note), ""]
    return "\n".join(lines).encode("utf-8", "replace")
