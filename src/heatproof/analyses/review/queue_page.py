"""The cases that a person should look at."""

from functools import partial

import pandas as pd

from heatproof.analyses.review.results import Review
from heatproof.evidence.case_maps import CaseMaps
from heatproof.evidence.doubt import SCORES
from heatproof.files import typed
from heatproof.pictures import decode
from heatproof.report.blocks import Block, Cases, Gallery, Section, Tile
from heatproof.report.cases import CaseSet
from heatproof.report.page import Action, Answer, Harm
from heatproof.report.quantity import Quantity
from heatproof.report.questions import CASES
from heatproof.report.references import method_name
from heatproof.report.source import Source
from heatproof.report.words import Entry, clipped, counted, sentences
from heatproof.store.albums import SCAN_MAPS

_PICTURED = 6


def answer(summary: Entry) -> Answer:
    review = typed(Review, summary["review"])
    unread = review.not_predicted
    waiting = Quantity.count(review.to_review + unread, review.images + unread)
    text = sentences(
        f"{waiting} images need a look.",
        review.skipped and f"That includes {review.skipped:,} that the run skipped.",
        review.strange and f"That includes {review.strange:,} unlike every calibration image.",
        review.unscored and f"It includes {review.unscored:,} with no {SCORES[review.score]}.",
        review.unlisted
        and f"Not reviewed: {counted(review.unlisted, 'file')} with no row in the label file.",
    )
    line = f"{waiting} need a look"
    if not unread:
        return Answer(CASES, "info", line, text)
    never = Quantity.count(unread, review.images + unread, "never predicted")
    action = Action(
        Harm.OTHER,
        "warning",
        f"{never} images were never predicted, so they need a look too.",
        "Audit again with `--preset full`.",
        never,
        cases="queue",
        detail="--limit or the quick preset left them out. Audit to a new folder, with no --limit.",
    )
    return Answer(CASES, "warning", line, text, [action])


def lists(source: Source) -> list[CaseSet]:
    rows, score = source.table("review"), SCORES[source.summary["review"]["score"]]
    accepted = rows[~rows["review"]].dropna(subset="label")
    wrong = accepted["id"][accepted["label"] != accepted["predicted"]]
    order = f"The most doubtful come first, by {score}. Tick each one off as you look at it."
    return [
        CaseSet("queue", "To review", list(rows["id"][rows["review"]]), text=order),
        CaseSet("accepted-wrong", "Accepted, and wrong", list(wrong)),
    ]


def section(source: Source) -> Section | None:
    rows = source.table("review")
    if (waiting := rows[rows["review"]]).empty:
        return None
    link = Cases("queue", f"Review {counted(len(waiting), 'image')}")
    return Section(CASES, [*([] if source.no_images else _gallery(source, waiting)), link])


def _gallery(source: Source, waiting: pd.DataFrame) -> list[Block]:
    """The head of the queue under one method's maps: a trusted method's, if there is one."""
    album, told = source.album(SCAN_MAPS), CaseMaps(source)
    rows = waiting[waiting["id"].isin(album.table["id"])].head(_PICTURED)
    keys = (key.partition("/") for entry in album.of(rows["id"]).values() for key in entry)
    methods = [method for kind, _, method in keys if kind == "map"]
    if not methods:
        return []
    method = max(methods, key=lambda one: told.badge(one)[0] == "good")
    standing = told.badge(method)[1].lower()
    caption = f"Yellow is what counts most. {method_name(method)}: {standing}."
    brief = f"{told.caption(method, 'the prediction')}, {standing}"
    tiles = partial(_tiles, source, rows, method)
    return [Gallery("verdict-maps", "First in the queue", caption, tiles, brief=brief)]


def _tiles(source: Source, rows: pd.DataFrame, method: str) -> list[Tile]:
    scans, maps = source.scans.of(list(rows["id"])), source.album(SCAN_MAPS).of(rows["id"])
    return [
        Tile(
            f"{rank}. {CaseMaps(source).caption(method, predicted)}\n{clipped(name, 120)}",
            # A volume's map lies on its own three planes.
            decode(maps[name].get(f"image/{method}", scans[name])),
            decode(maps[name][f"map/{method}"]),
        )
        for rank, name, predicted in rows[["rank", "id", "predicted"]].itertuples(index=False)
        if name in scans and f"map/{method}" in maps[name]
    ]
