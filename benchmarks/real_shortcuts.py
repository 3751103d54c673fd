"""Does an audit find the shortcuts of real data, and keep quiet on sound models?

    HEATPROOF_DATA=folder python benchmarks/real_shortcuts.py [--data NAME] [--results FILE]
    python benchmarks/real_shortcuts.py --show FILE ...

Cases are built once, under --cache, and used again. Audits start afresh.
"""

from functools import partial
from pathlib import Path

import real_chexnet
from real_audits import SKIPPABLE, Settings, audits
from real_cases import BIASES, ROLES, SIDES, cases
from real_models import build, is_built, keep_features
from real_scores import print_cases, scored
from running import CACHE, completed, keep, parser_for, pool_of, read_results, without_failed

CHEXNET = "chexnet"


def measured(case, settings):
    runs, cost = audits(case, settings)
    return scored(case, runs) | cost


def build_all(pool, chosen, device):
    """In three rounds, since probes need features, and a sound case needs its twin's model."""
    missing = [case for case in chosen if not is_built(case)]
    models = [case for case in {case.trained_as for case in missing} if not is_built(case)]
    probed = {(case.bias.data, case.cache) for case in models if not case.bias.epochs}
    rounds = [[({"data": one[0]}, partial(keep_features, *one, device)) for one in probed]]
    for now in (models, [case for case in missing if case not in models]):
        rounds.append([({"case": case.name}, partial(build, case, device)) for case in now])
    for tasks in rounds:
        list(completed(pool, tasks, "built"))


def _tasks(chosen, options):
    runs = (options.runs or options.cache / "runs").absolute()
    settings = Settings(
        runs, options.device, options.masks, tuple(options.skip), tuple(options.words)
    )
    words = ["with masks"] * options.masks + [f"no search for {part}" for part in options.skip]
    words += [f"--words {phrase}" for phrase in options.words]
    for case in chosen:
        row = {"case": case.name, "settings": ", ".join(words)}
        yield row, partial(measured, case, settings)
    if real_chexnet.DATA in options.data and CHEXNET in (options.only or [CHEXNET]):
        yield {"case": CHEXNET, "settings": ""}, partial(real_chexnet.chexnet, runs)


def _measure(options):
    chosen = [
        case
        for case in cases(options.cache.absolute())
        if case.bias.data in options.data
        and case.bias_name in (options.only or BIASES)
        and case.role in options.roles
        and not (options.no_aside and case.bias.aside)
    ]
    with pool_of(options.jobs) as pool:
        build_all(pool, chosen, options.device)
        tasks = [] if options.build else _tasks(chosen, options)
        return keep(completed(pool, tasks), options.results)


def main():
    parser = parser_for(__doc__, [*BIASES, CHEXNET], [*SIDES, real_chexnet.DATA])
    parser.add_argument("--roles", nargs="+", choices=ROLES, default=ROLES)
    parser.add_argument("--no-aside", action="store_true", help="only the cases to tune on")
    parser.add_argument("--masks", action="store_true", help="give the masks, where there are any")
    parser.add_argument("--skip", nargs="+", choices=SKIPPABLE, default=[], help="slow searches")
    parser.add_argument("--words", nargs="+", default=[], help="phrases for the audits, or auto")
    parser.add_argument("--build", action="store_true", help="only build the cases")
    parser.add_argument("--cache", type=Path, default=CACHE / "real")
    parser.add_argument("--runs", type=Path, help="for the run folders; by default in the cache")
    options = parser.parse_args()
    rows = read_results(options.show, "case", "settings") if options.show else _measure(options)
    by_settings = {}
    for row in without_failed(rows, "case"):
        if row["case"] == CHEXNET:
            real_chexnet.print_chexnet(row)
        else:
            by_settings.setdefault(row["settings"], []).append(row)
    for settings, part in by_settings.items():
        print(f"Quick audits{settings and ', '}{settings}\n")
        print_cases(part)


if __name__ == "__main__":
    main()
