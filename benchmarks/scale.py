"""How time and memory grow with the data, what workers gain, and what kills cost.

python benchmarks/scale.py [growth] [large] [rows] [workers] [kills] [--images N]

Everything runs on generated images and a small network, in a temporary folder.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from measuring import verdict
from PIL import Image
from torch import nn

SIDE = 32
BLOBS = np.array([(255, 40, 40), (40, 255, 40), (40, 40, 255), (255, 255, 40)])


def small_network(classes=10):
    return nn.Sequential(
        *(nn.Conv2d(3, 16, 3, 2, 1), nn.ReLU(), nn.Conv2d(16, 32, 3, 2, 1), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, classes)),
    )


def blob_network():
    return small_network(len(BLOBS))


def wide_network():
    return small_network(1000)


def resnet():
    import timm

    return timm.create_model("resnet18", num_classes=10)


def picture(generator, label):
    """Blotches, and among them a blob whose colour tells the label most of the time."""
    coarse, (top, left) = (
        generator.integers(0, 200, (8, 8, 3), np.uint8),
        generator.integers(6, size=2),
    )
    coarse[top : top + 3, left : left + 3] = BLOBS[
        (label + (generator.random() < 0.1)) % len(BLOBS)
    ]
    return Image.fromarray(coarse).resize((SIDE, SIDE), Image.Resampling.BILINEAR)


def write_images(folder, count, classes, seed=0):
    generator = np.random.default_rng(seed)
    for label in range(classes):
        (folder / str(label)).mkdir(parents=True)
    for number in range(count):
        label = number % classes
        picture(generator, label).save(folder / str(label) / f"{number}.png", compress_level=1)
    return folder


def train_on_blobs(file):
    """An audit has little to do for a model that has learnt nothing."""
    torch.manual_seed(0)
    network, generator = blob_network(), np.random.default_rng(2)
    optimiser, labels = torch.optim.Adam(network.parameters(), 0.01), torch.arange(32) % len(BLOBS)
    for _ in range(200):
        x = torch.from_numpy(np.stack([picture(generator, label) for label in labels.tolist()]))
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(x.movedim(3, 1) / 127.5 - 1), labels).backward()
        optimiser.step()
    torch.save(network.state_dict(), file)
    return [*model_flags(blob_network), "--weights", file, "--mean", 0.5, "--std", 0.5]


def model_flags(factory, size=SIDE):
    return ["--model", f"{Path(__file__).resolve()}:{factory.__name__}", "--size", size]


def start(*words, threads=None):
    environment = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    command = [sys.executable, "-m", "heatproof", *map(str, words)]
    quiet = subprocess.DEVNULL
    return subprocess.Popen(command, stdout=quiet, stderr=quiet, env=environment)


def measure(*words, threads=None):
    """A whole command's seconds, and its peak memory in GB."""
    began, process = time.perf_counter(), start(*words, threads=threads)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {process.args}")
    return time.perf_counter() - began, usage.ru_maxrss / 1e6


def analysis_seconds(out):
    return sum(json.loads((out / "summary.json").read_text())["timing"].values())


def growth(root, fewer):
    """Whole audits under `full`, of `fewer` images and of ten times as many. A fifth are for
    training, so that the searches for leaks have their work too."""
    flags, found = [*train_on_blobs(root / "blobs.pt"), "--preset", "full"], []
    for count in (fewer, 10 * fewer):
        data, out = root / f"{count}", root / f"run-{count}"
        write_images(data / "train", count // 5, len(BLOBS), seed=1)
        write_images(data / "test", count - count // 5, len(BLOBS))
        seconds, peak = measure("audit", data, *flags, "--out", out)
        summary = json.loads((out / "summary.json").read_text())
        for entry in summary["not_run"]:
            print(f"Not run on {count:,} images: {entry['analysis']}: {entry['reason']}")
        found.append({"seconds": seconds, "peak memory, GB": peak} | summary["timing"])
    print(f"| | {fewer:,} images | {10 * fewer:,} images | ratio | target |\n|---|---|---|---|---|")
    for name, few in found[0].items():
        many, most = found[1][name], {"seconds": 11, "peak memory, GB": 1.5}.get(name)
        target = verdict(f"at most {most}x", many <= most * few) if most else ""
        name = name if most else f"seconds of {name}"
        print(f"| {name} | {few:.3g} | {many:.3g} | {many / max(few, 1e-3):.2f}x | {target} |")


def large(root):
    data, out = write_images(root / "large", 100_000, 1000), root / "run-large"
    commands = {
        "check": ["check", data, "--out", out],
        "uncertainty, 2 passes, 2 rules": [
            *("uncertainty", data, *model_flags(wide_network), "--out", out),
            *("--passes", 2, "--rule", "rep", "--rule", "otp"),
        ],
        "report": ["report", out],
        "compare": ["compare", out, "--out", root / "compared"],
        "review": ["review", out, "--out", root / "reviewed"],
    }
    print("| 100,000 images, 1,000 classes | time | peak memory |\n|---|---|---|")
    for name, words in commands.items():
        print("| {} | {:.0f} s | {:.2f} GB |".format(name, *measure(*words)))
    print(f"report.html: {(out / 'report.html').stat().st_size / 1e6:.1f} MB")


def rows(root):
    import pandas as pd

    print("| `evaluate`, 4 findings, 1 column | time | peak memory |\n|---|---|---|")
    for count in (100_000, 1_000_000):
        generator, names = np.random.default_rng(0), ["a", "b", "c", "d"]
        shares = generator.beta(0.5, 4, (count, len(names)))
        table = pd.DataFrame({"image": [f"{number}.png" for number in range(count)]})
        table.join(pd.DataFrame(shares.round(5), columns=names)).to_csv(root / "p.csv", index=False)
        table[names] = (generator.random(shares.shape) < shares).astype(int)
        table = table.assign(patient=table.index // 4, site=generator.choice(["x", "y"], count))
        table.to_csv(root / "labels.csv", index=False)
        words = [
            "evaluate",
            root / "labels.csv",
            "--predictions",
            root / "p.csv",
            "--output",
            "all",
        ]
        seconds, peak = measure(*words, "--columns", "site", "--out", root / f"run-{count}")
        print(f"| {count:,} rows | {seconds:.0f} s | {peak:.2f} GB |")


def same_tables(first, second, tolerance):
    import pandas as pd

    import heatproof as hp

    runs = hp.open_run(first), hp.open_run(second)
    assert runs[0].tables == runs[1].tables
    for name in runs[0].tables:
        tables = (run.table(name) for run in runs)
        pd.testing.assert_frame_equal(*tables, obj=name, rtol=0, atol=tolerance)
    return len(runs[0].tables)


def workers(root):
    data, times = write_images(root / "workers", 1000, 10), []
    print("| one thread each | whole command | analysis |\n|---|---|---|")
    for count in (1, 2):
        out = root / f"run-workers-{count}"
        flags = [*model_flags(resnet, 112), "--workers", count, "--out", out]
        seconds, _ = measure("uncertainty", data, *flags, threads=1)
        times.append((seconds, analysis_seconds(out)))
        print(f"| {count} | {seconds:.0f} s | {times[-1][1]:.0f} s |")
    print("| speed-up | {:.2f}x | {:.2f}x |".format(*np.divide(*times)))
    print(f"{same_tables(root / 'run-workers-1', out, 1e-5)} tables are the same.")


def kills(root):
    data, chance = write_images(root / "kills", 600, 10), random.Random(0)
    words = ["audit", data, *model_flags(small_network), "--preset", "full", "--method", "gradcam"]
    measure(*words, "--out", root / "unbroken", threads=1)
    working = analysis_seconds(root / "unbroken")
    out, killed = root / "broken", 0
    while killed < 20:
        manifest = out / "manifest.json"
        before = manifest.stat().st_mtime_ns if manifest.exists() else None
        process = start(*words, "--out", out, threads=1)
        # The clock starts once the folder is taken: a kill during the imports tests nothing.
        while process.poll() is None and (
            not manifest.exists() or manifest.stat().st_mtime_ns == before
        ):
            time.sleep(0.01)
        time.sleep(chance.uniform(0, working * (killed + 4) / 60))
        killed += process.poll() is None
        process.kill()
        process.wait()
    measure(*words, "--out", out, threads=1)
    print(f"After {killed} kills, {same_tables(root / 'unbroken', out, 0)} tables are identical.")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (growth, large, rows, workers, kills)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}; all by default")
    parser.add_argument("--images", type=int, default=1_000, help="the fewer of `growth`")
    options = parser.parse_args()
    parts["growth"] = partial(growth, fewer=options.images)
    sys.stdout.reconfigure(line_buffering=True)
    for name in options.parts or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
        print()
