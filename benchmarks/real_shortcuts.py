"""Does an audit find the shortcuts of real data, and keep quiet on sound models?

HEATPROOF_DATA=folder python benchmarks/real_shortcuts.py [--data NAME] [--only BIAS]
    [--jobs N] [--device cuda] [--cache FOLDER] [--build] [--results FILE]
python benchmarks/real_shortcuts.py --show FILE ...
"""

from functools import partial
from pathlib import Path

from real_cases import BIASES, SIDES, cases
from real_models import build, features
from running import CACHE, completed, parser_for, pool_of


def _features(data, cache, device):
    features(data, cache, device)


def build_all(pool, chosen, cache, device):
    """In three rounds, since probes need features, and a sound case needs its twin's model."""
    probed = dict.fromkeys(case.bias.data for case in chosen if not case.bias.epochs)
    rounds = [[({"features": data}, partial(_features, data, cache, device)) for data in probed]]
    for late in (False, True):
        now = [case for case in chosen if (case.role == "sound") == late]
        rounds.append([({"built": case.name}, partial(build, case, device)) for case in now])
    for tasks in rounds:
        list(completed(pool, tasks))


def main():
    parser = parser_for(__doc__, list(BIASES), list(SIDES))
    parser.add_argument("--cache", type=Path, default=CACHE / "real", help="of cases and runs")
    parser.add_argument("--build", action="store_true", help="only build the cases")
    options = parser.parse_args()
    cache = options.cache.absolute()
    chosen = [
        case
        for case in cases(cache)
        if case.bias.data in options.data and case.bias_name in (options.only or BIASES)
    ]
    with pool_of(options.jobs) as pool:
        build_all(pool, chosen, cache, options.device)


if __name__ == "__main__":
    main()
