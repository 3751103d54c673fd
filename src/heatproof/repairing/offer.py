"""The commands that would repair what an audit found."""

import shlex

from heatproof.data.options import DataOptions
from heatproof.evidence.attributes.results import attribute_rows
from heatproof.evidence.attributes.wording import by_harm, named, standing
from heatproof.flags import dashed, flags_of
from heatproof.models.options import ModelOptions, WeightOptions
from heatproof.report.blocks import Block, Code, Section, Text
from heatproof.report.page import Page
from heatproof.report.questions import SHORTCUTS
from heatproof.report.source import Source
from heatproof.report.words import sentences
from heatproof.task import Task

_FLAGS = {dashed(f.name) for f in flags_of(WeightOptions, ModelOptions, DataOptions)}
_FLAGS |= {"--masks", "--box-size"}
_MOST_OFFERED = 4


def _command(source: Source, target: str, *more: str) -> str:
    """With the audit's own data and model. Of several outputs, it takes that of `target`."""
    has_outputs = "outputs" in source.summary
    flags = _FLAGS - {"--output"} if has_outputs else _FLAGS
    kept = source.command_with(flags)
    kept += ["--output", target] if has_outputs else []
    run = "RUN" if source.no_images else str(source.folder.path)
    return shlex.join(["heatproof", "repair", *kept, "--cues", run, *more])


def for_confirmed(source: Source) -> list[str]:
    """One command; or one for each output that has a confirmed shortcut."""
    rows = [row for row in source.summary.get("shortcuts") or () if row["confirmed"]]
    if not rows or Task.of_summary(source.summary).quantity:
        return []
    return list(dict.fromkeys(_command(source, row["target"]) for row in rows))[:_MOST_OFFERED]


def _section(source: Source) -> Section | None:
    blocks: list[Block] = []
    if commands := for_confirmed(source):
        text = sentences(
            "To repair it: this tries to train what was confirmed out of a copy of the model, and "
            "tests whether it is gone. It needs a training split.",
            source.overview.predictions and "MODEL is the one that made these predictions.",
        )
        blocks += [Text(text), *map(Code, commands)]
    rows = [row for row in by_harm(attribute_rows(source.summary)) if standing(row) == "suspected"]
    for row in [row for row in rows if not row.scale][:_MOST_OFFERED]:
        blocks += [
            Text(f"If you judge that {named(row)} is a shortcut, this repairs it:"),
            Code(_command(source, row.target, "--finding", str(row.finding))),
        ]
    return Section(SHORTCUTS, blocks, first=True) if blocks else None


PAGE = Page(sections=[_section])
