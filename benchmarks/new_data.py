"""The test for new data, on a frozen ResNet-18's embeddings of real images, and at scale.

HEATPROOF_DATA=folder python benchmarks/new_data.py [sources halves prevalence strange scale]

The model is a logistic head fitted to the training split, and every set is drawn from the held-out
split. The test, the threshold and the strange images are heatproof's own.
"""

import argparse
import time
from functools import partial
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import timm
from measuring import measure
from real_cases import SIDES, data_folder, listed
from real_models import BACKBONE, INVERSE_PENALTY, embeddings_of, keep_features
from running import CACHE, save_array
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import heatproof as hp
from heatproof.analyses.review.calibration import calibrate
from heatproof.evidence.shift.sides import Side
from heatproof.evidence.shift.strange import strange_images
from heatproof.evidence.shift.testing import find_shift

TRIALS, BOUNDS = 100, (0.05, 0.1, 0.2)


def held_out(data, cache):
    keep_features(data, cache, "cpu")
    rows, x = listed(data), np.load(cache / f"{data}.npy")
    train = (rows["split"] == "train").to_numpy()
    head = make_pipeline(StandardScaler(), LogisticRegression(C=INVERSE_PENALTY, max_iter=1000))
    head.fit(x[train], rows["label"][train])
    rows = rows.assign(
        id=rows["image"],
        pixel_hash=rows["image"],
        unit=rows.get("patient", rows["image"]),
        predicted=head.predict(x),
        log_odds=np.abs(head.decision_function(x)),
    )
    return where(Side(rows, x), ~train)


def where(side, kept):
    return side.at(np.flatnonzero(kept))


def halved(side, random):
    unit = pd.factorize(side.rows["unit"])[0]
    first = (random.permutation(unit.max() + 1) % 2 == 0)[unit]
    return where(side, first), where(side, ~first)


def error_among_accepted(reference, new, bound):
    """What the new images would get from the reference's threshold, with no test."""
    doubts = [-side.rows["log_odds"].to_numpy() for side in (reference, new)]
    wrong = [(side.rows["label"] != side.rows["predicted"]).to_numpy() for side in (reference, new)]
    found = calibrate(doubts[0], wrong[0], bound, 0.95)
    accepted = doubts[1] <= (found.doubt if found else -np.inf)
    return wrong[1][accepted].mean() if accepted.any() else np.nan


def sources(cache):
    skin = held_out("skin", cache)
    sides = {name: where(skin, skin.rows["source"] == name) for name in set(skin.rows["source"])}
    print(f"calibration, new: errors among the accepted at bounds of {BOUNDS}; the test")
    for first, second in permutations(sorted(sides), 2):
        reference, new = sides[first], sides[second]
        errors = [f"{error_among_accepted(reference, new, bound):.2f}" for bound in BOUNDS]
        found = find_shift(reference, new)
        blind = find_shift(Side(reference.rows), Side(new.rows))
        print(
            f"{first}, {second}: {' '.join(errors)}; {found.verdict} {found.signs}, "
            f"AUROC {found.probe.mean:.2f}; without embeddings {blind.verdict}"
        )


def halves(cache):
    for data in ("skin", "chest-sources"):
        side = held_out(data, cache)
        found = [find_shift(*halved(side, np.random.default_rng(seed))) for seed in range(TRIALS)]
        signs = [one.signs for one in found if one.shifted]
        print(f"{data}: {len(signs)} of {TRIALS} random halves are called shifted {signs}")


def prevalence(cache):
    skin, trials, bound = held_out("skin", cache), TRIALS // 4, BOUNDS[0]
    for share in (0.1, 0.35, 0.45, 0.6):
        shifted = missed = 0
        for random in map(np.random.default_rng, range(trials)):
            reference, new = halved(skin, random)
            ill = (new.rows["label"] == "melanoma").to_numpy()
            chances = np.where(ill, share / ill.mean(), (1 - share) / (~ill).mean())
            new = where(new, random.random(len(ill)) < chances / chances.max())
            found = find_shift(reference, new)
            shifted += found.shifted
            missed += not found.shifted and error_among_accepted(reference, new, bound) > bound
        print(
            f"melanoma from {(skin.rows['label'] == 'melanoma').mean():.0%} to {share:.0%}: "
            f"{shifted} of {trials} shifted; {missed} are not, and have over {bound:.0%} of errors"
        )


def photos(cache):
    kept = cache / "photos.npy"
    if not kept.exists():
        module = timm.create_model(BACKBONE, pretrained=True)
        model = hp.Classifier(module, size=SIDES["chest-sources"], preprocess="resize")
        names = sorted(data_folder("imagenette").rglob("*.JPEG"))[::5]
        save_array(kept, embeddings_of(model, "imagenette", names, "cpu"))
    return np.load(kept)


def strange(cache):
    chest, others, found = held_out("chest-sources", cache), photos(cache), []
    for random in map(np.random.default_rng, range(TRIALS)):
        unit = pd.factorize(chest.rows["unit"])[0]
        order = np.argsort(random.permutation(unit.max() + 1)[unit], kind="stable")
        reference = where(chest, ~np.isin(unit, unit[order[:300]]))
        x = np.vstack([chest.embeddings[order[:300]], random.choice(others, 10, replace=False)])
        marked = strange_images(reference, unrelated(x, "new"))
        found.append([marked[300:].sum(), marked[:300].mean()])
    caught, wronged = np.transpose(found)
    print(
        f"ten photos among 300 X-rays: all are strange in {(caught == 10).sum()} of {TRIALS} "
        f"trials; of the X-rays, {wronged.mean():.1%} on average and {wronged.max():.1%} at most"
    )


def unrelated(embeddings, name):
    ids = [f"{name}-{at}" for at in range(len(embeddings))]
    rows = pd.DataFrame(dict.fromkeys(("id", "unit", "pixel_hash"), ids))
    return Side(rows.assign(predicted="one", log_odds=embeddings[:, 0]), embeddings)


def scale(_cache):
    def both(count):
        random = np.random.default_rng(0)
        sides = [unrelated(random.random((count, 512), np.float32), name) for name in "ab"]
        return find_shift(*sides).verdict, strange_images(*sides).mean()

    for count in (25_000, 50_000, 100_000):
        start = time.process_time()
        found = measure(partial(both, count))
        print(
            f"{count:,} embeddings of 512 on either side: {time.process_time() - start:.0f} CPU s, "
            f"{found.megabytes:.0f} MB with the embeddings; {found.result[0]}"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sources, halves, prevalence, strange, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--cache", type=Path, default=CACHE / "real")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    for name in options.parts:
        parts[name](options.cache)
