"""Whole commands, each in a process of its own: the rows of speed.py that have no peer."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from measuring import in_turn, verdict
from peers import Peer
from scipy.special import expit

# The command, with rounds that never settle.
UNSTOPPED = (
    "import sys; from heatproof.evidence import rounds; rounds.STRICTNESS = 1e9; "
    "from heatproof.cli.main import main; sys.exit(main())"
)
# What a user would write to predict the same images.
LOOP = """
import sys, time, timm, torch, torchvision
name, device, data = sys.argv[1:]
model = timm.create_model(name, pretrained=True).eval().to(device)
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
start = time.perf_counter()
images = torchvision.datasets.ImageFolder(f"{data}/imagenette", transform)
with torch.no_grad():
    for x, _ in torch.utils.data.DataLoader(images, batch_size=32):
        model(x.to(device)).softmax(1).cpu()
print(time.perf_counter() - start)
"""
CAMS = ("gradcam", "gradcam++", "layercam", "hirescam")


@dataclass(frozen=True)
class Finished:
    seconds: float
    gigabytes: float
    summary: dict
    # By question: when its answer was first printed.
    answers: dict


def command(bench, verb, *flags, start=("-m", "heatproof")):
    options = bench.options
    flags += ("--weights", options.weights) if options.weights else ()
    flags += ("--limit", 60) if options.quick else ()
    with tempfile.TemporaryDirectory() as out:
        words = [sys.executable, *start, verb, Path(options.data, "imagenette"), "--out", out]
        words += ["--model", options.model, "--device", bench.device, *flags]
        began = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, words)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
        answers, line = {}, ""
        for line in process.stderr:
            if answer := re.match(r"So far +(\S+)", line):
                answers.setdefault(answer[1], time.perf_counter() - began)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"failed: {process.args}\n{line}")
        seconds, peak = time.perf_counter() - began, usage.ru_maxrss / 1e6
        summary = json.loads(Path(out, "summary.json").read_text())
    return Finished(seconds, peak / (1e3 if sys.platform == "darwin" else 1), summary, answers)


def plain_loop(bench):
    """Its seconds in a process of its own, without the imports and the loading of the model."""
    words = [sys.executable, "-c", LOOP, bench.options.model, bench.device, bench.options.data]
    return float(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)


def audit(bench):
    before = plain_loop(bench)
    with tempfile.NamedTemporaryFile("r") as account:
        run = command(bench, "audit", start=[Path(__file__).with_name("profiled.py"), account.name])
        parts = json.load(account)
    loop = (before + plain_loop(bench)) / 2
    waits = {"`heatproof audit`": (run.seconds, 8)} | {
        f"its answer on {question}": (seconds, None if place else 2)
        for place, (question, seconds) in enumerate(run.answers.items())
    }
    for work, (seconds, most) in waits.items():
        bench.table.row(
            *(work, f"{seconds:.1f} s", "a plain loop", f"{loop:.1f} s"),
            f"{seconds / loop:.2f}x its time",
            verdict(f"at most {most}x", seconds <= most * loop) if most else "",
        )
    peak = f"{run.gigabytes:.2f} GB", verdict("under 2 GB", run.gigabytes < 2)
    bench.table.row("its peak memory", "", "", "", *peak)
    parts["all"] = sum(map(Counter, parts.values()), Counter())
    for name, part in parts.items():
        bench.table.row(
            *(f"its part: {name}", f"{part['seconds']:.1f} s", "", ""),
            f"{part.get('forwards', 0):,.0f} forwards; {part.get('network', 0):.1f} s in the "
            f"network, {part.get('reading', 0):.1f} s of reading",
        )


def predictions(bench):
    """`evaluate` on a file of 1,000 predictions, beside the mere import of torch."""
    random = np.random.default_rng(0)
    ill = random.random(1000) < 0.3
    rows = {
        "image": [f"{number}.png" for number in range(1000)],
        "label": np.where(ill, "ill", "healthy"),
        "patient": random.integers(700, size=1000),
        "sex": random.choice(["F", "M"], 1000),
        "ill": expit(random.normal(np.where(ill, 1.5, -1.5))),
    }
    with tempfile.TemporaryDirectory() as folder:
        file, table = Path(folder, "predictions.csv"), pd.DataFrame(rows)
        table.assign(healthy=1 - table["ill"]).to_csv(file, index=False)

        def evaluate(source=None):
            words = [sys.executable, "-m", "heatproof", "evaluate", file, "--predictions", file]
            words += ["--out", tempfile.mkdtemp(dir=folder)]
            settings = os.environ | ({"PYTHONPATH": source} if source else {})
            subprocess.run(words, capture_output=True, check=True, env=settings)

        works = {
            "ours": evaluate,
            "`import torch`": partial(subprocess.run, [sys.executable, "-c", "import torch"]),
        }
        if bench.options.against:
            works["the source of --against"] = partial(evaluate, bench.options.against)
        times = in_turn(works, 5)
    ours = times.pop("ours")
    for name, theirs in times.items():
        bench.table.race("`evaluate --predictions`, 1,000 rows", ours, name, theirs)


def stopping(bench):
    def trusted(seed, stops):
        methods = [f"--method={name}" for name in (*CAMS[:3], "lrp", "smoothgrad")]
        start = ("-m", "heatproof") if stops else ("-c", UNSTOPPED)
        run = command(bench, "focus", "--preset", "quick", "--seed", seed, *methods, start=start)
        return ", ".join(sorted(run.summary["verdict"]["trusted"]))

    with ThreadPoolExecutor(1 if bench.device == "cpu" else 6) as pool:
        pairs = [
            [pool.submit(trusted, seed, stops) for stops in (True, False)] for seed in range(3)
        ]
        for seed, (ours, whole) in enumerate([one.result() for one in pair] for pair in pairs):
            same = verdict("the same", ours == whole)
            bench.table.row(f"trusted, seed {seed}", ours, "no stopping", whole, "", same)


def cams(bench):
    flags = "--mosaics-per-class", 12, "--preset", "quick"
    one, four = (
        command(bench, "focus", *flags, *(f"--method={name}" for name in names)).summary["timing"][
            "focus"
        ]
        for names in (CAMS[:1], CAMS)
    )
    bench.table.row(
        *("rating four CAMs, 120 mosaics", f"{four:.3g} s", "rating one", f"{one:.3g} s"),
        *(f"{four / one:.2f}x its time", verdict("at most 1.3x", four <= 1.3 * one)),
    )


def busy(bench):
    def run(_=None):
        return command(bench, "uncertainty", "--limit", 30).seconds

    with ThreadPoolExecutor(2) as pool:
        alone, both = run(), max(pool.map(run, range(2)))
    bench.table.row(
        *("two `uncertainty` at once", f"{both:.3g} s", "one alone", f"{alone:.3g} s"),
        *(f"{both / alone:.2f}x its time", verdict("about 2x", both < 2.5 * alone)),
    )


def workers(bench):
    os.environ["OMP_NUM_THREADS"] = "1"
    one, two = (
        command(bench, "uncertainty", "--limit", 200, "--workers", n).seconds for n in (1, 2)
    )
    os.environ["OMP_NUM_THREADS"] = str(torch.get_num_threads())
    bench.table.row(
        *("`uncertainty`, two workers", f"{two:.3g} s", "one, of one thread", f"{one:.3g} s"),
        *(f"{one / two:.2f}x", verdict("1.7x", one >= 1.7 * two)),
    )


def compiled(bench):
    """What the network alone could gain, before any heatmap."""
    from torch.fx.experimental.optimization import fuse

    module = Peer(bench.model, bench.device).model
    x = bench.images(bench.model, bench.count(10, 110)).to(
        bench.device, memory_format=torch.channels_last
    )
    others = {"batch norm folded": fuse(module), "torch.compile": torch.compile(module)}
    with torch.no_grad():
        works = {name: partial(one, x) for name, one in {"plain": module, **others}.items()}
        first, times = in_turn(works, 1), in_turn(works, 9)
    for name in others:
        work = f"a forward, {name} (first call {first[name].seconds:.2g} s)"
        bench.table.race(work, times[name], "plain", times["plain"])


ROWS = {row.__name__: row for row in (audit, predictions, stopping, cams, busy, workers, compiled)}
