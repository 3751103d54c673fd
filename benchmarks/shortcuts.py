"""Does `heatproof bias` name the cue that was planted, and keep quiet on sound models?

    HEATPROOF_DATA=folder python benchmarks/shortcuts.py [--only GROUP] [--results FILE]
    python benchmarks/shortcuts.py --show FILE ...

Images, models and runs are kept under ~/.cache and used again.
"""

from functools import partial

from planted import CUES
from planted_models import GROUPS, trained, true_effect
from planted_resnets import RESNETS
from running import (
    QUIET,
    completed,
    keep,
    parser_for,
    pool_of,
    print_table,
    read_results,
    without_failed,
)

import heatproof as hp

LEARNT = 0.25


def searched(setup, model, name="run", **options):
    out = setup.folder / name
    return hp.audit(setup.folder / "images", model, only="bias", out=out, **QUIET, **options)


def judged(cues, run):
    """`cues` holds the kind and the true effect of each planted cue.

    An attribute is never a hit, but a confirmed one is an alarm, and a finding too many.
    """
    confirmed = [finding for finding in run.summary["shortcuts"] if finding["confirmed"]]
    suspected = [finding for finding in run.summary["shortcuts"] if finding.get("suspected")]
    found = [finding for finding in confirmed if finding["kind"] != "attribute"]
    learnt = [(kind, effect) for kind, effect in cues if effect >= LEARNT]
    strongest = found[: len(learnt)]
    return {
        "true": ", ".join(f"{kind} {effect:.2f}" for kind, effect in cues),
        "found": ", ".join(f"{f['kind']} {f['effect']:.2f} for {f['target']}" for f in found),
        "attributes": ", ".join(
            f"{f['attribute']} {'confirmed' if f['confirmed'] else 'suspected'}"
            for f in (*confirmed, *suspected)
            if f["kind"] == "attribute"
        ),
        "learnt": bool(learnt),
        "hit": bool(learnt)
        and all(
            any(f["kind"] == kind and f["effect"] >= effect / 2 for f in strongest)
            for kind, effect in learnt
        ),
        "counted": len(confirmed) == len(learnt),
        "alarm": bool(confirmed),
        "suspicion": bool(suspected),
        "mark": any(finding["kind"] == "mark" for finding in found),
        "shown": bool(run.summary["shortcut_search"]["unsettled"]),
        "forwards": run.summary["shortcut_search"]["forwards"],
    }


def small(setup, device, masks=False):
    model = trained(setup, device)
    cues = [(CUES[cue][0], true_effect(setup, model, cue)) for cue in setup.cues]
    options = {"name": "run-with-masks", "masks": setup.folder / "masks"} if masks else {}
    return judged(cues, searched(setup, model, device=device, **options))


def resnet(setup, device):
    model = setup.trained(device)
    cues = [("mark", setup.true_effect(model))] if setup.mark else []
    return judged(cues, searched(setup, model, device=device))


WORK = {
    **{name: (small, setups) for name, setups in GROUPS.items()},
    "pen-with-masks": (partial(small, masks=True), GROUPS["pen"]),
    "sound-with-masks": (partial(small, masks=True), GROUPS["sound"][:9]),
    "resnet": (resnet, RESNETS),
}


def _measure(options):
    with pool_of(options.jobs) as pool:
        # A setup's files are written once, so the groups that use them again wait.
        for late in (False, True):
            tasks = [
                ({"group": group, "name": setup.name}, partial(work, setup, options.device))
                for group, (work, setups) in WORK.items()
                if group in (options.only or WORK) and ("masks" in group) == late
                for setup in [one for one in setups if one.data in options.data][: options.first]
            ]
            yield from completed(pool, tasks)


def _line(row):
    wrong = not row["hit"] if row["learnt"] else row["alarm"]
    outcome = "WRONG" if wrong else "" if row["counted"] else "one too many"
    return [*(row[key] for key in ("name", "true", "found", "attributes", "forwards")), outcome]


def _print_group(group, rows):
    print(group, end="\n\n")
    header = ["model", "true effect", "cues confirmed", "attributes", "forwards", ""]
    print_table(header, map(_line, sorted(rows, key=lambda row: row["name"])))
    keys = "learnt", "hit", "counted", "alarm", "mark", "shown", "suspicion"
    counts = {key: sum(row[key] for row in rows) for key in keys}
    print(
        f"Of {len(rows)} models, {counts['learnt']} learnt a cue, and {counts['hit']} are hits. "
        f"{counts['counted']} have as many findings as cues. {counts['alarm']} have one "
        f"confirmed, {counts['mark']} a mark, {counts['shown']} a patch to judge, and "
        f"{counts['suspicion']} a suspected attribute.\n"
    )


def main():
    data_sets = sorted({setup.data for _, setups in WORK.values() for setup in setups})
    parser = parser_for(__doc__, list(WORK), data_sets)
    parser.add_argument("--first", type=int, help="only so many models of each group")
    options = parser.parse_args()
    if options.show:
        rows = read_results(options.show, "group", "name")
    else:
        rows = keep(_measure(options), options.results)
    rows = without_failed(rows, "name")
    for group in WORK:
        if own := [row for row in rows if row["group"] == group]:
            _print_group(group, own)


if __name__ == "__main__":
    main()
