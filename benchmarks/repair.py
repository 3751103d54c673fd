"""Does `heatproof repair` remove a planted cue, and is its verdict true?

    HEATPROOF_DATA=folder python benchmarks/repair.py [--only GROUP] [--jobs N]

The true effect is measured with the function that planted the cue, which repair never sees.
"""

import time
from itertools import chain

import pandas as pd
from planted import CUES
from planted_models import GROUPS, Setup, accuracy, classifier, trained, true_effect
from planted_resnets import RESNETS
from running import parser_for, pool_of
from safetensors.torch import load_file
from shortcuts import searched

import heatproof as hp

GONE, STAYS, NEAR = 0.1, 0.2, 0.05
WORDS = {True: "repaired", False: "not repaired", None: "unverified"}


def repaired(setup, model):
    """The run, or why there is none."""
    options = {"out": setup.folder / "repair", "report": False, "progress": False}
    try:
        return hp.repair(setup.folder / "images", model, cues=searched(setup, model), **options)
    except hp.HeatproofError as error:
        return str(error)


def verdict(run):
    repair = run.summary["repair"]
    failed = [failure for cue in repair["cues"] for failure in cue["failed"]]
    failed += [f"new {cue['kind']}" for cue in repair["fresh"] or ()]
    return {"verdict": WORDS[repair["repaired"]], "failed": " ".join(failed)}


def small(setup):
    model = trained(setup)
    run = repaired(setup, model)
    row = {"name": setup.name, "kind": "+".join(CUES[cue][0] for cue in setup.cues)}
    row["before"] = max(true_effect(setup, model, cue) for cue in setup.cues)
    if isinstance(run, str):
        return row | {"after": row["before"], "verdict": "no run", "failed": run[-40:]}
    mended = classifier(load_file(run.path / "weights.safetensors"))
    twin = Setup(setup.background, style=setup.style)
    return row | {
        "after": max((true_effect(setup, mended, cue) for cue in setup.cues), key=abs),
        "accuracy": accuracy(setup, mended, setup.cues),
        "sound": accuracy(twin, trained(twin)),
        **verdict(run),
    }


def resnet(setup):
    model = setup.trained()
    searched(setup, model)
    start = time.perf_counter()
    run = repaired(setup, model)
    minutes = (time.perf_counter() - start) / 60
    mended = hp.load_model(setup.folder / "model", weights=run.path / "weights.safetensors")
    right = (setup.chances(mended, 0, True) < 0.5).mean() + (
        setup.chances(mended, 1, False) >= 0.5
    ).mean()
    row = {"name": f"ResNet-18, {setup.name}, {minutes:.1f} minutes", "kind": "mark"}
    effects = {"before": setup.true_effect(model), "after": setup.true_effect(mended)}
    return row | effects | {"accuracy": right / 2, "sound": float("nan"), **verdict(run)}


WORK = {name: (small, GROUPS[name]) for name in ("tuned", "untuned", "two")}
WORK["resnet"] = (resnet, RESNETS[:1])


def main():
    options = parser_for(__doc__, list(WORK)).parse_args()
    for setup in GROUPS["sound"][:9]:
        trained(setup)
    rows = []
    with pool_of(options.jobs) as pool:
        for row in chain(*[pool.map(*WORK[name]) for name in options.only or WORK]):
            rows.append(row)
            cells = (f"{cell:.2f}" if isinstance(cell, float) else cell for cell in row.values())
            print(" | ".join(cells), flush=True)
    table = pd.DataFrame(rows)
    gone, called = table["after"].abs() <= GONE, table["verdict"] == WORDS[True]
    counts = {
        "models": True,
        "gone": gone,
        "and as accurate as a sound model": gone & (table["accuracy"] >= table["sound"] - NEAR),
        "gone and called repaired": gone & called,
        "gone and unverified": gone & (table["verdict"] == WORDS[None]),
        "false cures": (table["after"].abs() > STAYS) & called,
    }
    print(pd.DataFrame(counts).groupby(table["kind"]).sum().to_string())


if __name__ == "__main__":
    main()
