"""A run at the scale of an archive, made by stretching a small one."""

import re

import numpy as np
import pandas as pd

from heatproof.store.folder import npz


def grow(folder, images=100_000, classes=1_000, methods=20):
    """The audit at the scale of an archive, with long names and pictures of noise."""
    rng, summary = np.random.default_rng(0), folder.summary()
    names = [f"class {number} " + "類" * 60 for number in range(classes)]
    rated = [f"method-{number}" for number in range(methods)]
    ids = [f"{'資' * 80}/{number}.png" for number in range(images)]
    label, predicted = (
        pd.Categorical.from_codes(c, names) for c in rng.integers(0, classes, (2, images))
    )

    def resize(name, count, **columns):
        table = folder.table(name).sample(count, replace=True, random_state=0, ignore_index=True)
        table = table.assign(**columns)
        table = table.astype(dict.fromkeys(table.select_dtypes("category"), "str"))
        table.to_parquet(folder.path / f"tables/{name}.parquet")

    configuration = summary["uncertainty"][0]["configuration"]
    resize(
        "uncertainty", images, id=ids, label=label, predicted=predicted, configuration=configuration
    )
    resize("predictions", images, id=ids, label=label, predicted=predicted)
    resize("cases", 200, id=ids[:200], picture="case-0")
    for name in ("confusion", "consensus_confusion"):
        resize(name, images, label=label, predicted=predicted)
    resize("classes", classes, **{"class": names})
    resize("consensus_classes", 3 * classes, **{"class": names * 3})
    every = {"class": names * methods, "method": np.repeat(rated, classes)}
    resize("focus_classes", classes * methods, **every)
    mosaics = images // methods
    resize("focus", images, method=np.repeat(rated, mosaics), number=list(range(mosaics)) * methods)
    resize("copies", images, first=ids, second=ids)
    resize("study", 2_000, configuration=np.repeat(np.arange(500), 4).astype(str))

    def noise(*shape):
        return rng.integers(0, 256, shape, np.uint8)

    case = folder.arrays("pictures/uncertainty/case-0")
    maps = {k: noise(112, 112) for k in case if re.match("consensus/|(un)?weighted/", k)}
    large = {"image": noise(224, 224, 3), "samples": noise(11, 112, 112)}
    (folder.path / "pictures/uncertainty/case-0.npz").write_bytes(npz(case | maps | large))
    mosaic = {"image": noise(320, 320, 3)} | {f"map/{name}": noise(160, 160) for name in rated}
    (folder.path / "pictures/focus/noise.npz").write_bytes(npz(mosaic))
    verdict = summary["verdict"]
    verdict["shown"] = [shown | {"picture": "noise"} for shown in verdict["shown"]]
    verdict["methods"] = [verdict["methods"][0] | {"method": name} for name in rated]
    pairs = [(a, b) for a in rated for b in rated if a < b]
    verdict["differences"] = [
        verdict["differences"][0] | {"first": a, "second": b} for a, b in pairs
    ]
    verdict["leaders"], verdict["advised"] = rated, rated[0]
    for key in ("focus", "faithfulness", "localisation"):
        controls = [entry for entry in summary[key] if entry.get("control")]
        summary[key] = controls + [summary[key][-1] | {"method": name} for name in rated]
    summary["model"]["classes"] = names
    summary["check"]["classes"] = dict.fromkeys(names, 100)
    summary["skipped"] = [{"path": name, "reason": "damaged."} for name in ids[:5_000]]
    summary["bias"] = summary["bias"][:1] * 200
    folder.write_summary(summary)
