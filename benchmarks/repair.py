"""Does `heatproof repair` remove a planted cue, and is its verdict true?

    HEATPROOF_DATA=folder python benchmarks/repair.py [--only GROUP] [--seeds N N] [--results FILE]
    python benchmarks/repair.py --show FILE ...

The true effect and the accuracy are measured with the function that planted the cue, which repair
never sees. A seed is that of the repair: the model and its audit stay the same.
"""

import tempfile
import time
from functools import partial

import pandas as pd
from planted import CUES
from planted_models import GROUPS, Setup, accuracy, classifier, trained, true_effect
from planted_resnets import RESNETS
from running import completed, keep, parser_for, pool_of, print_table, read_results, without_failed
from safetensors.torch import load_file
from shortcuts import searched

import heatproof as hp

GONE, STAYS, NEAR, LEAST_ACCURACY = 0.1, 0.2, 0.05, 0.6
WORDS = {True: "repaired", False: "not repaired", None: "unverified"}


def repaired(setup, model, seed, device):
    """The new weights, or the old ones if it refuses; and what it says of them."""
    audit, start = searched(setup, model, device=device), time.process_time()
    options = {"seed": seed, "device": device, "report": False, "progress": False}
    with tempfile.TemporaryDirectory() as out:
        try:
            run = hp.repair(setup.folder / "images", model, cues=audit, out=out, **options)
        except hp.UsageError as error:
            refusal = {"verdict": "refused", "why": str(error)[-40:], "seconds": 0}
            return model.module.state_dict(), refusal
        repair, weights = run.summary["repair"], load_file(run.path / "weights.safetensors")
    why = [failure for cue in repair["cues"] for failure in cue["failed"]]
    why += [f"new {cue['kind']}" for cue in repair["fresh"] or ()]
    seconds = round(time.process_time() - start)
    return weights, {"verdict": WORDS[repair["repaired"]], "why": " ".join(why), "seconds": seconds}


def small(setup, seed, device):
    model, twin = trained(setup, device), Setup(setup.background, style=setup.style)
    weights, verdict = repaired(setup, model, seed, device)
    mended = classifier(weights)
    return {
        "kind": "+".join(CUES[cue][0] for cue in setup.cues),
        "before": max(true_effect(setup, model, cue) for cue in setup.cues),
        "after": max((true_effect(setup, mended, cue) for cue in setup.cues), key=abs),
        "accuracy": accuracy(setup, mended, setup.cues),
        "sound": accuracy(twin, trained(twin, device)),
        **verdict,
    }


def resnet(setup, seed, device):
    model, mended = setup.trained(device), setup.trained(device)
    weights, verdict = repaired(setup, model, seed, device)
    mended.module.load_state_dict(weights)
    right = setup.chances(mended, 0, True) < 0.5, setup.chances(mended, 1, False) >= 0.5
    return {
        "kind": "mark, ResNet-18",
        "before": setup.true_effect(model),
        "after": setup.true_effect(mended),
        "accuracy": float(right[0].mean() + right[1].mean()) / 2,
        "sound": float("nan"),
        **verdict,
    }


WORK = {name: (small, GROUPS[name]) for name in ("tuned", "untuned", "two")}
# Single images do not show so mild a tone, which makes real evidence easy to misread.
WORK["mild"] = (small, [Setup(name, ("mild gamma",)) for name in ("chest", "brain", "photo")])
WORK["resnet"] = (resnet, RESNETS[:1])


def _measure(options):
    cases = [
        (group, work, setup)
        for group, (work, setups) in WORK.items()
        if group in (options.only or WORK)
        for setup in setups
        if setup.data in options.data and (not options.kinds or _kinds(setup) <= set(options.kinds))
    ]
    # A setup's files are written once: the twins come first, and each seed waits for the last.
    for background, style in {(one.background, one.style) for _, w, one in cases if w is small}:
        trained(Setup(background, style=style), options.device)
    with pool_of(options.jobs) as pool:
        for seed in options.seeds:
            tasks = [
                (
                    {"group": group, "name": setup.name, "seed": seed},
                    partial(work, setup, seed, options.device),
                )
                for group, work, setup in cases
            ]
            yield from completed(pool, tasks)


def _kinds(setup):
    return {CUES[cue][0] for cue in setup.cues} if isinstance(setup, Setup) else {"mark"}


def _print_group(group, table):
    print(group, end="\n\n")
    shown = ["name", "seed", "before", "after", "accuracy", "sound", "verdict", "why", "seconds"]
    print_table(shown, table.sort_values(["name", "seed"])[shown].itertuples(index=False))
    gone, called = table["after"].abs() <= GONE, table["verdict"] == WORDS[True]
    counts = {
        "repairs": True,
        "gone": gone,
        "and as accurate as a sound model": gone & (table["accuracy"] >= table["sound"] - NEAR),
        "gone and called repaired": gone & called,
        "gone and unverified": gone & (table["verdict"] == WORDS[None]),
        "false cures by effect": called & (table["after"].abs() > STAYS),
        "false cures by accuracy": called & (table["accuracy"] < LEAST_ACCURACY),
    }
    print_table(["kind", *counts], pd.DataFrame(counts).groupby(table["kind"]).sum().itertuples())


def main():
    data_sets = sorted({setup.data for _, setups in WORK.values() for setup in setups})
    parser = parser_for(__doc__, list(WORK), data_sets)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--kinds", nargs="+", choices=sorted({kind for kind, _ in CUES.values()}))
    options = parser.parse_args()
    if options.show:
        rows = read_results(options.show, "group", "name", "seed")
    else:
        rows = keep(_measure(options), options.results)
    rows = without_failed(rows, "name")
    for group in WORK:
        if own := [row for row in rows if row["group"] == group]:
            _print_group(group, pd.DataFrame(own))


if __name__ == "__main__":
    main()
