"""Does a repair take a real shortcut out, and does it claim a cure only where there is one?

    HEATPROOF_DATA=folder python benchmarks/real_repairs.py [--data NAME] [--results FILE]
    python benchmarks/real_repairs.py --show FILE ...

A repair learns from a case's dealt training rows. The hidden truth judges it on every held-out row.
It takes the audits that real_shortcuts.py left in --runs, and makes those that are missing.
"""

import shutil
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from real_audits import SKIPPABLE, Settings, audits, watching
from real_cases import BIASES, ROLES, SIDES, Case, cases
from real_repair_scores import judged, print_repairs, yardsticks
from real_scores import names_of
from real_shortcuts import build_all
from running import CACHE, completed, keep, parser_for, pool_of, read_results, without_failed
from words_memo import words_memo

import heatproof as hp
from heatproof.errors import UsageError
from heatproof.repairing import cures

# The case's own column by name, all that the audit confirmed, and two ways with no column.
WAYS = "column", "default", "found", "words"
_WITH_COLUMNS = WAYS[:2]
CALIPERS = "measurement calipers"


def _audit(case, way, settings):
    """A sound model or a twin is given the findings of the biased model, to leave alone."""
    biased = Case(case.bias_name, "biased", case.cache)
    if way == "words":
        phrase = "burnt-in text" if case.bias_name == "breast-text" else CALIPERS
        runs = settings.runs / "words"
        settings = Settings(runs, settings.device, skip=tuple(SKIPPABLE), words=(phrase,))
    folder = settings.runs / biased.name / ("labels" if way in _WITH_COLUMNS else "no-columns")
    if not folder.exists():
        audits(biased, settings)
    return hp.open_run(folder)


def _named(case, way, findings):
    """What a user would give as --finding. None is the default: all that were confirmed."""
    if way in _WITH_COLUMNS:
        return case.bias.column if way == "column" else None
    origins = ["words"] if way == "words" else ["frame", "found"]
    own = [one["finding"] for one in findings if one.get("origin") in origins]
    return own[0] if own else None


def _labels(case, way, folder):
    rows = pd.read_csv(case.folder / "all-held-out.csv", dtype=str)
    kept = rows if way in _WITH_COLUMNS else rows.filter(["image", "label", "split", "patient"])
    kept.to_csv(folder / "labels.csv", index=False)
    return folder / "labels.csv", len(rows)


def _timed(function, seconds):
    def timed(*arguments):
        start = time.process_time()
        try:
            return function(*arguments)
        finally:
            seconds["head"] += time.process_time() - start

    return timed


def measured(case, way, settings, out, heads_only):
    audit, folder = _audit(case, way, settings), out / case.name / way
    findings = [
        one for one in audit.summary["shortcuts"] or () if one["confirmed"] or one.get("suspected")
    ]
    confirmed = any(case.bias.column in names_of(one) for one in findings if one["confirmed"])
    row = {"role": case.role, "aside": case.bias.aside, "confirmed": confirmed} | yardsticks(case)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (labels, images), model = _labels(case, way, folder), hp.load_model(case.model)
    options = {"images": case.folder, "device": settings.device, "report": False, "progress": False}
    options |= {"cues": audit, "finding": _named(case, way, findings), "out": folder / "run"}
    forwards, seconds, tuned, start = Counter(), Counter(), [], time.process_time()
    with ExitStack() as stack:
        stack.enter_context(watching(case, forwards))
        if way == "words":
            stack.enter_context(words_memo(case.cache / "words"))
        stack.enter_context(patch.object(cures, "new_head", _timed(cures.new_head, seconds)))
        if heads_only:
            without = cures.CURES[0], lambda task: tuned.extend(task.attributes)
            stack.enter_context(patch.object(cures, "CURES", without))
        try:
            repair = hp.repair(labels, model, **options).summary["repair"]
        except UsageError as refusal:
            return row | {"after": row["before"], "refused": str(refusal)}
    cost = {"forwards": forwards["all"], "images": images, "seconds": time.process_time() - start}
    cost |= {"head seconds": float(seconds["head"]), "network kept out": bool(tuned)}
    return row | cost | judged(case, way not in _WITH_COLUMNS, repair, settings.device)


def _measure(options):
    cache = options.cache.absolute()
    chosen = [
        case
        for case in cases(cache)
        if case.bias.data in options.data
        and case.bias_name in (options.only or BIASES)
        and not (options.no_aside and case.bias.aside)
    ]
    settings = Settings((options.runs or cache / "runs").absolute(), options.device)
    out = (options.out or cache / "repairs").absolute()
    tasks = [
        (
            {"case": case.name, "way": way},
            partial(measured, case, way, settings, out, options.heads_only),
        )
        for way in options.ways
        for case in chosen
        if case.role in options.roles
        and (way == "column" or case.role == "biased")
        and (way != "words" or case.bias.data == "breast-ultrasound")
    ]
    with pool_of(options.jobs) as pool:
        build_all(pool, chosen, options.device)
        return keep(completed(pool, tasks), options.results)


def main():
    parser = parser_for(__doc__, list(BIASES), list(SIDES))
    parser.add_argument("--roles", nargs="+", choices=ROLES, default=ROLES)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS, help="to the attribute")
    parser.add_argument("--no-aside", action="store_true", help="only the cases to tune on")
    parser.add_argument("--heads-only", action="store_true", help="never tune a whole network")
    parser.add_argument("--cache", type=Path, default=CACHE / "real")
    parser.add_argument("--runs", type=Path, help="the audits; by default in the cache")
    parser.add_argument("--out", type=Path, help="for the repairs; by default in the cache")
    options = parser.parse_args()
    rows = read_results(options.show, "case", "way") if options.show else _measure(options)
    print_repairs(without_failed(rows, "case"))


if __name__ == "__main__":
    main()
