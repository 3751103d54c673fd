"""The thesis's study: which rule, which rate, which method."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from heatproof.analyses.stability.results import REGION_NAMES, Study
from heatproof.files import typed
from heatproof.report.blocks import Block, Fold, Heading, Section, Text, table
from heatproof.report.page import Answer, Page
from heatproof.report.questions import STABILITY, Question
from heatproof.report.source import Source
from heatproof.report.words import MISSING, Entry, capital, known, p_value, sentences, whole

STUDY = Question("study", "Settings", "Which rule and rate should be used?")
_MOST_TABLES = 24
_MEASURES = {"rule_errors": "Fewer rule errors", "margin": "Better margin"} | {
    key: f"Smaller region: {name.lower()}" for key, name in REGION_NAMES.items()
}


def blocks(source: Source) -> list[Block]:
    if not source.summary.get("study"):
        return []
    study = typed(Study, source.summary["study"])
    choices = ([capital(choice.question), choice.text] for choice in study.choices)
    shown: list[Block] = [
        Text(
            "A configuration is a method, a dropout rate and a consensus rule. They meet in pairs, "
            "ranked by rule errors, then margins, then the sizes of their regions. These tables "
            "use the label-informed consensus, so none of their figures is an accuracy.",
            quiet=True,
        ),
        table(["Choice", "Result"], choices, words=2),
        Heading("Each configuration"),
        Text(
            "Flag 1 means that some pass differs from the baseline in whether it is right. An "
            "image conforms when the consensus puts the label first, or second where the image is "
            "misclassified with flag 0; otherwise it is a rule error, and left out of the means."
        ),
    ]
    configurations = list(source.table("study").groupby("configuration", sort=False))
    for name, rows in configurations[:_MOST_TABLES]:
        columns = ["Row", *map(capital, rows["column"])]
        cells = rows.to_dict("records")
        extremes = [] if source.no_images else [_extremes(cells)]
        shown.append(Fold(str(name), [table(columns, _lines(cells)), *extremes]))
    pairs = list(source.table("study_pairs").groupby(["first", "second"], sort=False))
    shown += [*_cut(len(configurations), "study"), Heading("Each pair")]
    for (first, second), rows in pairs[:_MOST_TABLES]:
        shown.append(Fold(f"A: {first}, against B: {second}", [_paired(rows)]))
    return [*shown, *_cut(len(pairs), "study_pairs")]


def _section(source: Source) -> Section | None:
    return Section(STUDY, blocks(source)) if source.summary.get("study") else None


def _cut(count: int, name: str) -> list[Block]:
    text = f"The first {_MOST_TABLES} of {count:,}; tables/{name}.csv in the run's folder has all."
    return [Text(text, quiet=True)] if count > _MOST_TABLES else []


def _change(value: float | None) -> str:
    return f"{value:+z,.2f}%" if known(value) else MISSING


def _lines(cells: list[Entry]) -> Iterator[list[str]]:
    def line(title: str, key: str) -> list[str]:
        return [title, *(whole(cell[key]) for cell in cells)]

    yield line("Conforming images", "conforming")
    yield line("Rule errors", "rule_errors")
    yield line("Margin moved as it should", "margin_moved")
    for key, name in REGION_NAMES.items():
        yield line(f"{name}, mean pixels", key)
    for move in ("grew", "shrank"):
        yield line(f"Margin {move}", move)
        for end in ("mean", "least", "most"):
            yield [f"Margin {move}: {end}", *(_change(c[f"{move}_{end}_change"]) for c in cells)]


def _extremes(cells: list[Entry]) -> Block:
    rows = (
        [capital(cell["column"]), move, cell[f"{move}_least_id"], cell[f"{move}_most_id"]]
        for cell in cells
        for move in ("grew", "shrank")
        if pd.notna(cell[f"{move}_least_id"])
    )
    return table(["Images", "Margin", "Least in", "Most in"], rows, words=4)


def _paired(rows: pd.DataFrame) -> Block:
    lines = (
        [
            capital(row["column"]),
            _MEASURES[row["measure"]],
            *(whole(row[key]) for key in ("images", "first_better", "second_better")),
            {"first": "A", "second": "B"}.get(row["winner"], MISSING),
            p_value(row["p_holm"]),
        ]
        for row in rows.to_dict("records")
    )
    note = "p is from a sign test, Holm-corrected over the rows. Above 0.05, a win may be luck."
    return table(["Images", "Measure", "Shared", "A", "B", "Won by", "p"], lines, note, words=2)


def _answer(summary: Entry) -> Answer | None:
    if not summary.get("study"):
        return None
    study = typed(Study, summary["study"])
    advice = study.chosen and "Check a choice on images that took no part in it."
    line = f"Use {study.chosen}" if study.chosen else "No difference: keep the defaults"
    return Answer(STUDY, "info", line, sentences(study.text, advice))


def remark(summary: Entry) -> Answer | None:
    """In an audit, the study is a part of stability."""
    answer = _answer(summary)
    return answer and replace(answer, question=STABILITY, line="")


# Of a comparison of settings.
PAGE = Page(
    answers=[_answer],
    sections=[_section],
    procedures={
        "study": "Configurations were compared image by image with Holm-corrected sign tests."
    },
    shareable={"study": "chosen text", "study.choices": "question first second chosen text"},
)
