"""Whether the model does as well for everyone."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from heatproof.analyses.performance.answer_page import line_with
from heatproof.analyses.performance.results import (
    ColumnRemarks,
    EvaluateResults,
    Evaluation,
    Gap,
    own_columns,
)
from heatproof.analyses.performance.subgroups import (
    ERRORS,
    FEWEST,
    GAP_METRICS,
    MOST_VALUES,
    gaps_to_act_on,
)
from heatproof.evidence.figures import BY_NAME, figure_of, quantity, sample_of, split_word, title
from heatproof.files import typed
from heatproof.report import charts
from heatproof.report.blocks import Block, Cases, Chart, Fold, Text, table
from heatproof.report.cases import CaseSet
from heatproof.report.page import Action, Answer, Harm
from heatproof.report.privacy import WITHHELD
from heatproof.report.quantity import Quantity
from heatproof.report.questions import PERFORMANCE
from heatproof.report.source import Source
from heatproof.report.words import Entry, capital, counted, known, listed, sentences

_MOST_OVERVIEWS = 20
# Each takes a while to draw, and the tables have their figures.
_OVERVIEWS_ON_PAGE = 3
_REST = "the rest"
_TOO_FEW = f"under {FEWEST} unrelated images or patients have the class, or lack it"

# By a column's value.
Groups = dict[str, Quantity]


def _measured(part: Entry, class_: str | None, metric: str, sample: str = "") -> Quantity:
    figure = figure_of(part, metric) if class_ is None else part.get(class_, {}).get(metric, {})
    return quantity(figure, metric, class_, sample)


def _sizes(about: Evaluation, split: str, column: str) -> list[int]:
    """Empty in an older run."""
    return next((e.images for e in about.group_sizes if (e.split, e.column) == (split, column)), [])


def _groups(
    results: EvaluateResults, split: str, column: str, class_: str | None, metric: str
) -> Groups:
    """Those that are large enough to tell, or that have a gap."""
    about, where = results.evaluate, (split, column)
    few = {e.number for e in about.too_few if (e.split, e.column, e.class_) == (*where, class_)}
    for gap in about.gaps:
        if (gap.split, gap.column, gap.class_, gap.metric) == (*where, class_, metric):
            few -= {gap.number, 2} if gap.other else {gap.number}
    sizes = _sizes(about, split, column)
    parts = own_columns(results.performance[split])[column]
    found = {
        value: _measured(part, class_, metric, counted(sizes[at], "image") if sizes else "")
        for at, (value, part) in enumerate(parts.items())
        if at + 1 not in few
    }
    return {value: one for value, one in found.items() if known(one.estimate.mean)}


def _sides(results: EvaluateResults, gap: Gap) -> list[tuple[str, Quantity]]:
    """The side that does worse, and the other, each with what its column is."""
    groups = _groups(results, gap.split, gap.column, gap.class_, gap.metric)
    sizes = _sizes(results.evaluate, gap.split, gap.column)
    figure = {"estimate": gap.rest, "low": gap.rest_low, "high": gap.rest_high}
    sample = counted(sum(sizes) - sizes[gap.number - 1], "image") if sizes else ""
    # Of very many classes, the groups have no figures by class.
    rest = groups.get(gap.other or "") or quantity(figure, gap.metric, gap.class_, sample)
    own = groups.get(gap.value) or quantity({"estimate": gap.estimate}, gap.metric, gap.class_)
    sides = [(gap.value, own), (gap.other or _REST, rest)]
    return sides if gap.is_worse else sides[::-1]


def _where(gap: Gap, side: str) -> str:
    if side in (gap.value, gap.other):
        return f"where {gap.column} is “{side}”"
    if gap.value.casefold() == "none":
        return f"on images with any {gap.column}"
    return f"where {gap.column} is not “{gap.value}”"


def _action(results: EvaluateResults, gap: Gap, number: int) -> Action:
    (value, worse), (other, better) = _sides(results, gap)
    about, where = results.evaluate, _where(gap, value)
    sentence = {
        "auroc": f"The model recognises {gap.class_} less well {where} (AUROC {worse}).",
        "sensitivity": f"The model finds only {worse} of {gap.class_} cases {where}.",
        "specificity": f"The model too often answers {gap.class_} {where} (specificity {worse}).",
    }.get(gap.metric, f"The model errs more {where}: by {worse} on average.")
    sample = sentences(
        worse.sample.partition(" ")[0], split_word(gap.split), "images of that group"
    )
    baseline = replace(better, measure=_where(gap, other))
    cause = "the size of each group's labels" if about.kind == "number" else "how ill each group is"
    return Action(
        Harm.MISSED,
        "warning",
        sentence,
        "Report this group separately; review its errors.",
        replace(worse, sample=sample, baseline=baseline),
        picture=f"subgroup-{number}",
        cases=f"subgroup-{number}",
        detail=f"A gap may also come from {cause}.",
        # Under that of any missed disease.
        size=abs(gap.gap) / max(gap.estimate, gap.rest) / 2,
    )


def _remarks(columns: ColumnRemarks) -> str:
    def odd(entry: Entry) -> str:
        cells = [f"“{cell}”" for cell in entry["cells"] if cell != WITHHELD]
        which = listed(cells, 4) or counted(len(entry["cells"]), "value")
        return f"In {entry['column']}, a group of its own for what fits no range: {which}."

    varied = [entry["column"] for entry in columns.too_varied]
    blank = [f"{counted(e['images'], 'image')} with no {e['column']}" for e in columns.blank]
    return sentences(
        varied and f"Not compared: {listed(varied)}, with over {MOST_VALUES} values.",
        *map(odd, columns.odd),
        blank and f"In no group: {listed(blank)}.",
    )


def answer(summary: Entry) -> Answer | None:
    if not summary.get("evaluate"):
        return None
    results = typed(EvaluateResults, summary)
    about, remarks = results.evaluate, _remarks(results.evaluate.columns)
    columns = listed({name: 1 for own in results.performance.values() for name in own_columns(own)})
    tests = counted(about.gap_tests, "comparison")
    if about.gaps:
        gaps = enumerate(gaps_to_act_on(about.gaps), start=1)
        shows = "shows" if len(about.gaps) == 1 else "show"
        text = f"Of {tests} between groups by {columns}, {len(about.gaps):,} {shows} a gap."
        actions = [_action(results, gap, number) for number, gap in gaps]
        line = line_with(summary, "but groups differ")
        return Answer(PERFORMANCE, "warning", line, sentences(text, remarks), actions)
    if about.gap_tests:
        text = f"No gap by {columns} is clear, in {tests}. A small group can hide a real one."
        return Answer(PERFORMANCE, "info", "", sentences(text, remarks))
    text = sentences(columns and f"The groups by {columns} are too small to compare.", remarks)
    return Answer(PERFORMANCE, "unmeasured", "", text) if text else None


def _forest(
    results: EvaluateResults,
    name: str,
    panels: Mapping[str, Groups],
    split: str,
    class_: str | None,
    metric: str,
) -> Chart:
    about = results.evaluate
    whole = _measured(results.performance[split], class_, metric)
    marked = [
        (gap.column, _sides(results, gap)[0][0])
        for gap in about.gaps
        if (gap.split, gap.class_, gap.metric) == (split, class_, metric)
    ]
    own = next(one for one in about.splits if one.split == split)
    sample = sentences(sample_of(own.images, split), own.leaked and "with the leaked ones")
    measure = sentences(capital(whole.measure), about.kind == "number" and f"of {about.classes[0]}")
    draw = partial(
        charts.forests, panels, f"{measure}, on {sample}", marked, replace(whole, measure="all")
    )
    caption = sentences(
        "Each line is a 95% interval.",
        marked and "Orange is clearly worse than the rest.",
        about.too_few and "Groups that are too small to tell are left out.",
    )
    return Chart(name, f"{measure}, by {listed(panels, 4)}", caption, draw)


def _gap_chart(results: EvaluateResults, gap: Gap, number: int) -> Chart:
    sides = dict(_sides(results, gap))
    groups = _groups(results, gap.split, gap.column, gap.class_, gap.metric) | sides
    chart = _forest(
        results, f"subgroup-{number}", {gap.column: groups}, gap.split, gap.class_, gap.metric
    )
    bars = {_bar_name(gap, side): figure for side, figure in sides.items()}
    return replace(chart, brief=partial(charts.forest, bars, marked=list(bars)[:1], brief=True))


def _bar_name(gap: Gap, side: str) -> str:
    """It has to be understood without the chart's heading."""
    if gap.value.casefold() == "none" and not gap.other:
        return f"{'no' if side == gap.value else 'any'} {gap.column}"
    return side if side in (gap.value, gap.other) else f"not {gap.value}"


def _classes(about: Evaluation) -> list[str]:
    return [about.positive_class] if about.positive_class else about.classes


def _overviews(results: EvaluateResults) -> list[Chart]:
    """For each class, a forest of all the columns of the leading split."""
    about, found = results.evaluate, []
    split = about.splits[0].split
    measures: list[tuple[str | None, str]] = [(name, "auroc") for name in _classes(about)]
    if about.kind in ERRORS:
        measures = [(None, ERRORS[about.kind])]
    for at, (class_, metric) in enumerate(measures[:_MOST_OVERVIEWS], start=1):
        columns = own_columns(results.performance[split])
        each = {column: _groups(results, split, column, class_, metric) for column in columns}
        if panels := {column: groups for column, groups in each.items() if len(groups) > 1}:
            name = "subgroups" if len(measures) == 1 else f"subgroups-{at}"
            found.append(_forest(results, name, panels, split, class_, metric))
    return found


def paper_charts(results: EvaluateResults) -> list[Chart]:
    """A paper shows every group, however wide its interval."""
    every = replace(results, evaluate=replace(results.evaluate, too_few=[]))
    gaps = enumerate(gaps_to_act_on(results.evaluate.gaps), start=1)
    return [*_overviews(every), *(_gap_chart(results, gap, number) for number, gap in gaps)]


def gap_blocks(source: Source, results: EvaluateResults) -> Iterator[Block]:
    lists = {one.name: one.ids for one in error_lists(source)}
    for number, gap in enumerate(gaps_to_act_on(results.evaluate.gaps), start=1):
        yield (chart := _gap_chart(results, gap, number))
        if ids := lists.get(chart.name):
            yield Cases(chart.name, f"See that group's {counted(len(ids), 'error')}")


def error_lists(source: Source) -> list[CaseSet]:
    if not source.has("subgroup_errors"):
        return []
    results, errors = typed(EvaluateResults, source.summary), source.table("subgroup_errors")
    return [
        CaseSet(
            f"subgroup-{number}",
            f"Errors {_where(gap, _sides(results, gap)[0][0])}",
            list(errors["id"][errors["gap"] == number]),
            text=f"The errors behind the gap in {_sides(results, gap)[0][1].measure}, worst first.",
        )
        for number, gap in enumerate(gaps_to_act_on(results.evaluate.gaps), start=1)
    ]


def fold(results: EvaluateResults) -> list[Block]:
    about = results.evaluate
    if not any(map(own_columns, results.performance.values())):
        return []
    compared = "AUROC, sensitivity and specificity; the other figures move with prevalence"
    if about.kind in ERRORS:
        compared = f"the {title(ERRORS[about.kind])}"
    if about.kind == "grades":
        compared += ", which must also differ within grades, and each grade's sensitivity"
    text = (
        f"Each group is set against the rest of its split, in {compared}. A gap is named only if "
        f"it stands after correcting for all {counted(about.gap_tests, 'comparison')}."
    )
    blocks: list[Block] = [Text(text), *_overviews(results)[:_OVERVIEWS_ON_PAGE]]
    if len(about.gaps) > len(gaps_to_act_on(about.gaps)):
        rows = (_gap_row(results, gap) for gap in about.gaps)
        columns = ["Measure", "Split", "Worse", "There", "Elsewhere"]
        blocks.append(table(columns, rows, words=3, title="Every gap", file="summary.json"))
    for split, own in results.performance.items():
        blocks += (_column(results, split, column) for column in own_columns(own))
    return [Fold("Every subgroup", blocks)]


def _gap_row(results: EvaluateResults, gap: Gap) -> list[object]:
    (value, worse), (_, better) = _sides(results, gap)
    return [capital(worse.measure), gap.split, _where(gap, value), worse, better]


def _column(results: EvaluateResults, split: str, column: str) -> Block:
    """A row for each group and class that is large enough. The others are counted."""
    about, parts = results.evaluate, own_columns(results.performance[split])[column]
    classes: list[str | None] = [None] if about.kind in ERRORS else [*_classes(about)]
    metrics = {"number": ("mae", "bias"), "grades": ("grade_error", "kappa")}.get(
        str(about.kind), GAP_METRICS
    )
    rows = [
        [value, *filter(None, [class_]), *(_measured(parts[value], class_, m) for m in metrics)]
        for class_ in classes
        for value in _groups(results, split, column, class_, metrics[0])
    ]
    heading = f"By {column}" + ("" if split == "all" else f", in the {split_word(split)} images")
    why = _TOO_FEW if classes[0] else f"each has under {FEWEST} unrelated images or patients"
    if not rows:
        return Text(f"{heading}: the groups are too small to tell, since {why}.")
    lacking = len(parts) * len(classes) - len(rows)
    note = f"Left out as too small to tell: {counted(lacking, 'row')}, where {why}."
    words = [column, *(["Class"] if classes[0] else [])]
    return table(
        [*words, *(BY_NAME[metric].title for metric in metrics)],
        rows,
        note if lacking else "",
        words=len(words),
        title=heading,
        file="tables/performance.csv",
    )
