"""What the search for biases found."""

from functools import partial

from heatproof.report.answer import Answer, unmeasured
from heatproof.report.blocks import (
    Block,
    Finding,
    Fold,
    Gallery,
    Heading,
    Section,
    Text,
    Tile,
    table,
)
from heatproof.report.page import Page
from heatproof.report.privacy import without_paths
from heatproof.report.source import Source
from heatproof.report.words import (
    Entry,
    clipped,
    counted,
    estimate,
    known,
    listed,
    number,
    p_value,
    sentences,
    whole,
)

_MOST_PICTURED = 8
_MOST_PATCHES = 24


def section(source: Source) -> Section | None:
    findings, search = source.summary.get("bias"), source.summary.get("bias_search") or {}
    if findings is None:
        return None
    blocks: list[Block] = [
        Text(
            "The search cuts out the patches that draw the model towards a wrong class, groups "
            "those that look alike to it, and pastes each group into other images, against random "
            "patches of the same size. A confirmed patch is something the model relies on. Whether "
            "that is a true sign of the class or a shortcut is for you to judge. What a group "
            "has in common need not be the cause: crop it tightly and test it with --patches."
        )
    ]
    if search.get("warning"):
        blocks.append(Finding("warning", search["warning"]))
    numbered = list(enumerate(findings, start=1))
    confirmed = [(place, finding) for place, finding in numbered if finding["confirmed"]]
    others = [(place, finding) for place, finding in numbered if not finding["confirmed"]]
    for place, finding in confirmed[:_MOST_PICTURED]:
        blocks += _finding(source, place, finding)
    if not confirmed:
        blocks.append(Finding("info", "No patch was confirmed. That does not rule a shortcut out."))
    if findings:
        blocks += [Heading("Every candidate"), _overview(numbered)]
    if others:
        shown = [block for entry in others[:3] for block in _finding(source, *entry)]
        blocks.append(Fold("The strongest candidates that were not confirmed", shown))
    return Section("shortcuts", "Shortcuts", [*blocks, Text(_reach(search), quiet=True)])


def _reach(search: Entry) -> str:
    limits = (
        "It cannot see a cue that is not a patch, such as a tint or the image's size, and can miss "
        "one that never occurs outside its own class."
    )
    if not search:
        return limits
    pairs = [f"{pair['source'] or 'others'} taken for {pair['target']}" for pair in search["pairs"]]
    return sentences(
        f"The search used {counted(search['search_images'], 'image')} and tested "
        f"{counted(search['candidates'], 'candidate')} on {search['test_images']:,} others.",
        pairs and f"It looked at {listed(pairs)}.",
        limits,
    )


def _overview(numbered: list[tuple[int, Entry]]) -> Block:
    rows = (
        [
            f"{place}. {finding['target']}",
            finding["source"] or "other classes",
            "confirmed" if finding["confirmed"] else "not confirmed",
            estimate(finding, "effect", style="signed"),
            p_value(finding["p"]),
            whole(finding["images"]),
        ]
        for place, finding in numbered
    )
    note = "The effect is on the class's probability; the test allows for the number of candidates."
    return table(["Cue for", "Pasted into", "Result", "Effect", "p", "Images"], rows, note, words=3)


def _finding(source: Source, place: int, finding: Entry) -> list[Block]:
    shared = finding.get("shared_with")
    text = sentences(
        shortcut_sentence(finding),
        f"It was tested on {counted(finding['images'], 'image')}.",
        known(finding["alone"]) and f"Alone, it gets a probability of {number(finding['alone'])}.",
        finding["own"] and "These are the patches that you supplied.",
        shared and f"Also relied on by {listed(shared)}.",
        shared == [] and finding["confirmed"] and "No other model was found to share it.",
    )
    blocks: list[Block] = [
        Heading(f"{place}. A cue for {finding['target']}"),
        Finding("warning", text, label="Confirmed")
        if finding["confirmed"]
        else Finding("info", text, label="Not confirmed"),
    ]
    if source.no_images or not finding["picture"]:
        return blocks
    patches = partial(_patches, source, finding)
    return [
        *blocks,
        Gallery(
            f"shortcut-{place}-patches", "Its patches", "What do they share?", patches, "small"
        ),
        Gallery(
            f"shortcut-{place}-test",
            "What it does to the model",
            f"Each number is the probability of {finding['target']}.",
            partial(_test, source, finding),
        ),
    ]


def _patches(source: Source, finding: Entry) -> list[Tile]:
    patches = source.pictures(f"bias/{finding['picture']}")["patches"]
    return [Tile("", patch) for patch in patches[:_MOST_PATCHES]]


def _test(source: Source, finding: Entry) -> list[Tile]:
    arrays, tiles = source.pictures(f"bias/{finding['picture']}"), []
    if "mosaic" in arrays:
        tiles.append(Tile("A mosaic", arrays["mosaic"]))
        where = f"Where it sees {clipped(finding['target'], 40)}"
        tiles.append(Tile(where, arrays["mosaic"], arrays["mosaic_map"]))
    steps = {"alone": "The patch alone", "before": "Before pasting", "after": "After pasting"}
    for (key, caption), probability in zip(steps.items(), arrays["probabilities"], strict=True):
        tiles.append(Tile(f"{caption}: {number(probability)}", arrays[key]))
    return tiles


def shortcut_sentence(finding: Entry) -> str:
    into = f"{finding['source']} images" if finding.get("source") else "images of other classes"
    return (
        f"Pasted into {into}, it changes the probability of {finding['target']} by "
        f"{estimate(finding, 'effect', style='signed')} beyond what a random patch does."
    )


def _answer(summary: Entry) -> Answer:
    topic, findings = "Has the model learnt a shortcut?", summary.get("bias")
    if findings is None:
        return unmeasured(summary, topic, "bias")
    warning = (summary.get("bias_search") or {}).get("warning")
    confirmed = [finding for finding in findings if finding["confirmed"]]
    if confirmed:
        text = sentences(
            f"It relies on {counted(len(confirmed), 'kind')} of patch.",
            len(confirmed) > 1 and f"The strongest is a cue for {confirmed[0]['target']}.",
            shortcut_sentence(confirmed[0]),
            warning,
        )
        advice = "Look at the patches: only you can tell a shortcut from a true sign of the class."
        return Answer(topic, "warning", text, advice, "shortcuts")
    text = "The search found no candidate."
    if findings:
        text = f"The search tested {counted(len(findings), 'candidate')} and confirmed none."
    advice = (
        "That does not rule one out: the search misses cues that are not patches, or that never "
        "occur outside their class. Test a suspicion of your own with --patches."
    )
    return Answer(topic, "info", sentences(text, warning), advice, "shortcuts")


PAGE = Page(
    answers=[_answer],
    sections=[section],
    procedures={
        "bias_search": "Candidate shortcuts were tested by pasting their patches into images that "
        "took no part in the search, against random patches."
    },
    shareable={"bias": "target source picture", "bias_search": "method pairs.target pairs.source"},
    disguised={
        "bias.shared_with": lambda names: names and [counted(len(names), "other model")],
        "bias_search.warning": without_paths,
    },
)
