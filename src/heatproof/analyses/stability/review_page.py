"""The cases that a person should look at, and the threshold that set them apart."""

from functools import partial

import pandas as pd

from heatproof.analyses.stability.answer_page import best_score
from heatproof.analyses.stability.page import errors
from heatproof.analyses.stability.wording import SCORES
from heatproof.report.answer import Answer
from heatproof.report.blocks import Block, Fold, Gallery, Heading, Section, Text, Tile, table
from heatproof.report.page import Page
from heatproof.report.privacy import nothing
from heatproof.report.source import Source
from heatproof.report.words import MISSING, Entry, capital, clipped, counted, number, whole

_MOST_LISTED = 500
_GALLERY = 30
_LEFT_OUT = {
    "seen": "Left out: met in training, or in choosing the epoch",
    "leaked": "Left out: a copy or a patient is in training",
    "repeats": "Left out: repeats of an image or a patient",
    "chose_score": "Left out: used to choose the score",
}


def queue(source: Source) -> Section:
    score, ranked = source.summary["review"]["score"], source.table("review")
    wanted = ranked[ranked["review"]]
    if wanted.empty:
        return Section("queue", "Cases", [Text("Every prediction passes the threshold.")])
    blocks: list[Block] = [
        Text(
            f"{counted(len(wanted), 'image')} to look at, the most doubtful first by "
            f"{SCORES[score]}. The run's tables/review.csv ranks every image."
        )
    ]
    pictured = wanted.iloc[:0] if source.no_images else wanted.dropna(subset="picture")
    for start in range(0, len(pictured), _GALLERY):
        rows = pictured.iloc[start : start + _GALLERY]
        title = f"Ranks {rows['rank'].iloc[0]} to {rows['rank'].iloc[-1]}"
        caption = f"Each image, its heatmap where one was kept, its prediction and {SCORES[score]}."
        tiles = partial(_tiles, source, rows, score)
        gallery = Gallery(f"review-{start // _GALLERY + 1}", title, caption, tiles, "wide")
        blocks.append(Fold(title, [gallery]) if start else gallery)
    listing = _listing(wanted, score, source.no_images)
    blocks.append(Fold("The same as a table", [listing]) if len(pictured) else listing)
    return Section("queue", "Cases", blocks)


def _tiles(source: Source, rows: pd.DataFrame, score: str) -> list[Tile]:
    tiles = []
    for row in rows.to_dict("records"):
        arrays = source.pictures(f"review/{row['picture']}")
        caption = f"{row['rank']}. {clipped(row['predicted'], 40)}, {number(row[score], 3)}"
        caption += f"\n{clipped(row['id'], 120)}"
        tiles.append(Tile(caption, arrays["image"], arrays.get("map"), with_bare=True))
    return tiles


def _listing(wanted: pd.DataFrame, score: str, no_images: bool) -> Block:
    rows = (
        [
            row["rank"],
            *([] if no_images else [row["id"]]),
            row["predicted"],
            row["label"] if pd.notna(row["label"]) else MISSING,
            "flips" if row["flipped"] else "holds",
            number(row[score], 3),
        ]
        for row in wanted.head(_MOST_LISTED).to_dict("records")
    )
    columns = ["Rank", *([] if no_images else ["Image"]), "Predicted", "Label", "Under dropout"]
    words, columns = len(columns), [*columns, capital(SCORES[score])]
    return table(columns, rows, words=words, total=len(wanted), most=_MOST_LISTED)


def threshold(source: Source) -> Section:
    review = source.summary["review"]
    counts = {name: review["left_out"][key] for key, name in _LEFT_OUT.items()}
    counts = {name: count for name, count in counts.items() if count} | {
        "Used to set the threshold": review["calibration_images"],
        "Needed at the least, for this promise": review["needed"],
    }
    if review["threshold"] is not None:
        counts["Accepted by the threshold"] = review["calibration_accepted"]
        counts["Accepted, and wrong"] = review["calibration_errors"]
    blocks: list[Block] = [
        Text(review["text"]),
        table(["Calibration images", "Count"], ([name, whole(n)] for name, n in counts.items())),
    ]
    if review["errors_found"]:
        blocks += [
            Heading("Which score finds the errors?"),
            *errors(source, review["errors_found"]),
        ]
    return Section("threshold", "Threshold", blocks)


def _answers(summary: Entry) -> list[Answer]:
    review = summary["review"]
    promised, count = review["threshold"] is not None, review["to_review"]
    text = f"{count:,} of the {counted(review['images'], 'image')}."
    queue = Answer(
        "Which cases should be reviewed?",
        "info" if promised else "warning",
        text if promised else f"All {count:,}, since no threshold could be set.",
        "Work down from the top of the list: the most doubtful come first." if count else "",
        "queue",
    )
    promise = Answer(
        "Which predictions can be accepted?",
        "info" if promised else "warning",
        review["text"],
        "Calibrate again when the scanner, the site or the patients change." if promised else "",
        "threshold",
    )
    topic = "Which score finds the errors?"
    if found := review["errors_found"]:
        return [queue, promise, Answer(topic, "info", best_score(found), "", "threshold")]
    text = "Not measured: the calibration needs both right and wrong predictions."
    return [queue, promise, Answer(topic, "unmeasured", text, "", "threshold")]


def _procedure(summary: Entry) -> str:
    review = summary["review"]
    return (
        f"Predictions were ranked by {SCORES[review['score']]}. A threshold was sought by "
        "exact binomial tests in a fixed sequence, on "
        f"{counted(review['calibration_images'], 'distinct labelled image')}."
    )


PAGE = Page(
    answers=[_answers],
    sections=[queue, threshold],
    procedures={"review": _procedure},
    shareable={"review": "score accepts text errors_found.score"},
    disguised={"review.run": nothing, "review.calibration": nothing},
)
