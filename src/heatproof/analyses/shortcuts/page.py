"""What the transfer test found."""

from heatproof.analyses.shortcuts import wording
from heatproof.analyses.shortcuts.content import page as content_page
from heatproof.analyses.shortcuts.pictures_page import case_gallery, patient_galleries
from heatproof.report.blocks import (
    Block,
    Finding,
    Fold,
    Heading,
    Link,
    Section,
    Status,
    Text,
    table,
)
from heatproof.report.page import Answer, Page, unmeasured, was_asked_for, why_not
from heatproof.report.source import Source
from heatproof.report.words import (
    Entry,
    capital,
    counted,
    estimate,
    listed,
    number,
    sentences,
    whole,
)

_TOPIC = "Has the model learnt a shortcut?"
_HOW = (
    "A shortcut is something that goes with a class in this data without being the thing to find. "
    "To test one, an image is given that one property of an image of another class. As the "
    "control, it is given the same property of its own class. The effect is the difference in "
    "the model's probability, and it is confirmed if its whole interval lies above 0.1."
)
_PROCEDURE = (
    "Shortcuts were tested by giving held-out images a mark, the margin, the tone, the texture or "
    "the framing of another class's images, against the same from their own class."
)
_FEATURES = {
    "border": "the border's brightness",
    "mode": "the colour mode",
    "format": "the file format",
}


def section(source: Source) -> Section | None:
    findings = source.summary.get("shortcuts")
    if findings is None:
        return None
    blocks: list[Block] = [Text(_HOW)]
    shown = [finding for finding in findings if finding["picture"]]
    for finding in sorted(shown, key=lambda finding: not finding["confirmed"]):
        blocks += _finding(source, finding)
    if not any(finding["confirmed"] for finding in findings):
        blocks.append(Finding("info", _none_found(source.summary)))
    if findings:
        blocks.append(Fold("Every cue that was tested", [_overview(findings)]))
    if search := source.summary.get("shortcut_search"):
        blocks.append(Text(_reach(search), quiet=True))
    return Section("shortcuts", "Shortcuts", blocks)


def _finding(source: Source, finding: Entry) -> list[Block]:
    shared, feature = finding["shared_with"], finding["check_feature"]
    text = sentences(
        wording.cue_sentences(finding),
        wording.prevalence_sentence(finding),
        f"It was tested on {counted(finding['images'], 'image')}.",
        finding["origin"] == "cues" and "An earlier run found it.",
        shared and f"Also relied on by {listed(shared)}.",
        shared == [] and "No other model was found to share it.",
    )
    advice = wording.advice(finding) if finding["confirmed"] else ""
    blocks: list[Block] = [
        Heading(f"{finding['finding']}. {capital(finding['kind'])}, for {finding['target']}"),
        Finding(wording.status(finding), text, advice, wording.label(finding)),
    ]
    if feature and wording.holds(finding):
        found = f"The data check tells the class by {_FEATURES.get(feature, 'image ' + feature)}"
        blocks.append(Link(f"{found}, which may well be the cause", "data"))
    if not source.no_images:
        blocks += [*patient_galleries(source, finding), case_gallery(source, finding)]
    return blocks


def _overview(findings: list[Entry]) -> Block:
    rows = (
        [
            f"{finding['finding']}. {finding['kind']}",
            finding["target"],
            finding["source"] or "other classes",
            wording.label(finding).lower(),
            estimate(finding, "effect", style="signed"),
            whole(finding["images"]),
        ]
        for finding in findings
    )
    note = "The intervals allow for the number of tests."
    return table(["Cue", "For", "Given to", "Result", "Effect", "Images"], rows, note, words=4)


def _reach(search: Entry) -> str:
    classes, cues = search["classes_left_out"], search["left_out"]
    return sentences(
        f"The search screened {counted(search['screened'], 'cue')}",
        f"for {listed(search['classes'])}.",
        classes and f"It left out {counted(classes, 'class', 'classes')}; --target names one.",
        cues and f"It had no time for {counted(cues, 'weaker cue')}; --preset full goes further.",
        "It cannot see a cue that these images lack, or one that works only with another.",
    )


def _none_found(summary: Entry) -> str:
    search, findings = summary.get("shortcut_search"), summary["shortcuts"]
    expected = [f["kind"] for f in findings if f["expected"] and wording.holds(f)]
    given = [finding for finding in findings if finding["origin"] != "search"]
    gone = [finding for finding in given if wording.is_gone(finding)]
    return sentences(
        search
        and f"None was found among {listed(search['kinds'])}. An effect of about "
        f"{number(search['smallest_effect'], 1)} on a class's probability would have shown.",
        search
        and search["classes_left_out"]
        and f"That holds for {listed(search['classes'])} alone: no other class was searched.",
        expected and f"The model relies on {listed(dict.fromkeys(expected))}, as you expected.",
        len(given) == 1 and not expected and wording.cue_sentences(given[0]),
        len(given) > 1
        and f"Of the {len(given)} cues that you gave, {len(gone)} have no effect to speak of.",
        len(gone) < len(given)
        and not expected
        and "That neither confirms a shortcut nor rules one out.",
    )


def _answer(summary: Entry) -> Answer:
    findings = summary.get("shortcuts")
    if findings is None and summary.get("bias") is not None:
        earlier = "shortcuts" not in summary or "bias" in summary.get("outdated", ())
        reason = "this run is older than the test." if earlier else why_not(summary, "shortcuts")
        advice = "Run `heatproof bias` again." if earlier else ""
        return Answer(_TOPIC, "unmeasured", f"Not measured: {reason}", advice, "content")
    if findings is None:
        left_out = {entry["analysis"] for entry in summary.get("not_run") or ()}
        own = was_asked_for(summary, "bias") and "bias" not in left_out
        return unmeasured(summary, _TOPIC, "shortcuts" if own else "bias")
    confirmed = [finding for finding in findings if finding["confirmed"]]
    if not confirmed:
        unsettled = (summary.get("shortcut_search") or {}).get("unsettled")
        advice = sentences(
            unsettled and "See what it takes for each class: a pen mark or a device shows there.",
            "Test a suspicion of your own with --patches.",
        )
        return Answer(_TOPIC, "info", _none_found(summary), advice, "shortcuts")
    first, *more = confirmed
    text = sentences(
        "Yes." if wording.status(first) == "serious" else "Probably.",
        wording.cue_sentences(first),
        more and "Also confirmed: " + listed(f"{f['kind']} for {f['target']}" for f in more) + ".",
    )
    serious = any(wording.status(finding) == "serious" for finding in confirmed)
    advice = sentences(wording.advice(first), "`heatproof repair` can try to train it out.")
    status: Status = "serious" if serious else "warning"
    return Answer(_TOPIC, status, text, advice, "shortcuts", figure=f"{first['picture']}-case")


def _content(source: Source) -> Section | None:
    blocks: list[Block] = []
    for finding in (source.summary.get("shortcut_search") or {}).get("unsettled") or ():
        text = sentences(
            f"What the model looks at in {finding['target']} images differs between patients.",
            wording.effect_sentence(finding).replace(" it changes", " that patch changes"),
            "It is the finding itself or an artefact, such as a pen mark: judge it.",
        )
        blocks += [
            Heading(f"What makes an image {finding['target']}"),
            Finding("info", text, label="Judge it"),
        ]
        if not source.no_images:
            blocks += [*patient_galleries(source, finding), case_gallery(source, finding)]
    blocks += content_page.blocks_of(source)
    return Section("content", "What the model takes for each class", blocks) if blocks else None


_WORDS = "kind target source origin description placement picture check_feature cue"

PAGE = (
    Page(
        answers=[_answer],
        sections=[section, _content],
        procedures={"shortcut_search": _PROCEDURE},
        shareable={
            "shortcuts": _WORDS,
            "shortcut_search": "kinds classes",
            "shortcut_search.unsettled": "target source picture",
        },
        disguised={"shortcuts.shared_with": content_page.other_models},
    )
    + content_page.PAGE
)
