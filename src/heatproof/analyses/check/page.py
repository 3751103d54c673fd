"""The evidence on the data, the gravest first; and its cases and their flow, for a paper."""

from functools import partial

from heatproof.analyses.check import actions_page, doubted_page, twins_page
from heatproof.analyses.check.actions_page import CONFLICTS, COPIES, LEAKS, METADATA
from heatproof.analyses.check.answer_page import answer
from heatproof.analyses.check.cohort import CASES_NOTE, COHORT, WORDS
from heatproof.analyses.check.flow import NOTE, Flow, flow_diagram
from heatproof.analyses.check.problems import feature_name
from heatproof.analyses.check.results import Check, CheckResults, Labels
from heatproof.files import typed
from heatproof.report import charts
from heatproof.report.blocks import Block, Chart, Fold, Section, Text, table
from heatproof.report.page import Page
from heatproof.report.quantity import Quantity
from heatproof.report.questions import DATA, PAPER
from heatproof.report.source import Source
from heatproof.report.words import Entry, capital, counted, percent, whole

_SHOWN_FEATURES = 15
_TITLES = {
    LEAKS: "Leaks",
    CONFLICTS: "Copies with different labels",
    COPIES: "Copies",
    doubted_page.FIGURE: "Doubted labels",
    METADATA: "Does anything but the content give the class away?",
}


def _section(source: Source) -> Section | None:
    results = typed(CheckResults, source.summary)
    if not (check := results.check):
        return None
    labels, leaked = results.labels, actions_page.leaked(check, source.summary)
    evidence = {
        LEAKS: _leaks(source) if leaked and leaked.estimate.mean else [],
        CONFLICTS: twins_page.blocks(source, CONFLICTS) if check.conflicts else [],
        COPIES: twins_page.blocks(source, COPIES) if check.exact_copies + check.near_copies else [],
        doubted_page.FIGURE: doubted_page.blocks(source, labels) if labels else [],
        METADATA: _metadata(check),
    }
    asked = [fault.action.picture for fault in actions_page.faults(source.summary)]
    order = [name for name in dict.fromkeys([*asked, *evidence]) if evidence.get(name)]
    blocks = evidence[order.pop(0)] if order and order[0] in asked else []
    blocks.append(_counts(check, labels, leaked))
    blocks += [Text(f"{one.text} {one.advice}", True) for one in actions_page.remarks(check)]
    blocks += [Fold(_TITLES[name], evidence[name]) for name in order]
    return Section(DATA, [*blocks, *_classes(check), *_spreads(source, check)], first=True)


def _leaks(source: Source) -> list[Block]:
    blocks = twins_page.blocks(source, LEAKS)
    if (figure := actions_page.without_leaks(source.summary)) and (before := figure.baseline):
        other = "Leaks alone" if before.measure == actions_page.ALONE else "With leaks"
        rows = {"Without leaks": figure, other: before}
        caption = f"{capital(figure.measure)} on {figure.sample}, and on {before.sample}."
        draw, brief = (partial(charts.forest, rows, brief=is_brief) for is_brief in (False, True))
        # Where no pair can be shown, this is the picture of the leak.
        name = "without-leaks" if len(blocks) > 1 else LEAKS
        blocks.append(Chart(name, "What the leaks do to the result", caption, draw, brief))
    return blocks


def _counts(check: Check, labels: Labels | None, leaked: Quantity | None) -> Block:
    tie = "A copy" if check.leaked.group is None else "A copy or the patient"
    counts = {
        f"{tie} in training": leaked,
        "A copy with a different label": check.has_labels and actions_page.conflicting(check),
        "A doubted label": labels and labels.can_tell and doubted_page.doubted(labels),
        "A copy of another image": actions_page.repeated(check),
        "Blank": Quantity.count(check.blank, check.images),
    }
    rows = ([name, count or "not checked"] for name, count in counts.items())
    return table(["What was looked for", "Images"], rows)


def _metadata(check: Check) -> list[Block]:
    if not (features := check.metadata[:_SHOWN_FEATURES]):
        return []
    rows = {feature_name(one.feature): actions_page.telling(one) for one in features}
    marked = [feature_name(one.feature) for one in features if one.level]
    first = min(features, key=lambda one: (one.level != "serious", not one.level))
    name = feature_name(first.feature)
    chance = rows[name].baseline
    draw = partial(
        charts.forest, rows, "Balanced accuracy", marked=marked, reference=chance, limits=(0.4, 1)
    )
    few = {name.split()[-1]: rows[name]} | ({"chance": chance} if chance else {})
    brief = partial(charts.forest, few, marked=[*few][:1], brief=True)
    caption = (
        f"How well each property alone tells a class from the rest, among {check.images:,} images. "
        "The class is the one that it tells best: "
        + "; ".join(f"{feature_name(one.feature)}, {one.class_}" for one in features)
        + ". Orange is strong, and beyond what luck gives the best of several classes."
    )
    return [Chart(METADATA, _TITLES[METADATA], caption, draw, brief)]


def _classes(check: Check) -> list[Block]:
    if not check.classes:
        return []
    total = sum(check.classes.values())
    ranked = sorted(check.classes.items(), key=lambda entry: entry[1])
    rows = ([name, whole(count), percent(count / total, 1)] for name, count in ranked)
    return [Fold("Images per class, smallest first", [table(["Class", "Images", "Share"], rows)])]


def _spreads(source: Source, check: Check) -> list[Block]:
    """A page for sharing has none, since the greatest age may be one patient's."""
    if source.no_images or not check.spreads:
        return []
    rows = (
        [
            one.split or "none",
            whole(one.images),
            *(f"{n:g}" for n in (one.least, one.median, one.most)),
        ]
        for one in check.spreads
    )
    columns = ["Split", "Images", "Least", "Median", "Greatest"]
    return [table(columns, rows, title="The labels, read as a number")]


def _for_the_paper(source: Source) -> Section | None:
    if not (stored := source.summary.get("flow")):
        return None
    caption = f"{NOTE} The run's paper folder has this as a table and as a drawing."
    draw = partial(flow_diagram, typed(Flow, stored))
    chart = Chart("flow", "From listed to analysed", caption, draw)
    blocks: list[Block] = [Fold("Flow of images", [chart])]
    # A rare value of a column may be one patient's.
    if not source.no_images:
        cells = source.table(COHORT)
        cases = table([*cells], cells.to_numpy(), CASES_NOTE, words=WORDS, file="paper/cases.csv")
        blocks.append(Fold("Table of the cases", [cases]))
    return Section(PAPER, blocks)


def _procedure(summary: Entry) -> str:
    check = typed(Check, summary["check"])
    return (
        f"The data ({counted(check.images, 'image')}) was checked for exact and near copies"
        + (", for leaks between splits" if check.leaked.exact is not None else "")
        + (", for metadata that predicts the class" if check.metadata else "")
        + " and for blank images."
    )


PAGE = Page(
    answers=[answer],
    sections=[_section, _for_the_paper],
    lists=[twins_page.lists],
    procedures={"check": _procedure},
    shareable={
        "check": "classes_not_in_training classes_lost_to_copies chains.split",
        "check.findings": "kind level text advice",
        "check.metadata": "feature class level",
    },
)
