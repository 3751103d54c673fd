"""Whole commands, each in a process of its own: the rows of speed.py that have no peer."""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from measuring import in_turn, verdict
from peers import Peer

# The command, with rounds that never settle.
UNSTOPPED = (
    "import sys; from heatproof.evidence import rounds; rounds.STRICTNESS = 1e9; "
    "from heatproof.cli.main import main; sys.exit(main())"
)
CAMS = ("gradcam", "gradcam++", "layercam", "hirescam")


@dataclass(frozen=True)
class Finished:
    seconds: float
    gigabytes: float
    summary: dict


def command(bench, verb, *flags, stopping=True):
    options = bench.options
    flags += ("--weights", options.weights) if options.weights else ()
    flags += ("--limit", 60) if options.quick else ()
    with tempfile.TemporaryDirectory() as out:
        start = ["-m", "heatproof"] if stopping else ["-c", UNSTOPPED]
        words = [sys.executable, *start, verb, Path(options.data, "imagenette"), "--out", out]
        words += ["--model", options.model, "--device", bench.device, *flags]
        began = time.perf_counter()
        process = subprocess.Popen(list(map(str, words)), stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"failed: {process.args}")
        seconds, peak = time.perf_counter() - began, usage.ru_maxrss / 1e6
        summary = json.loads(Path(out, "summary.json").read_text())
    return Finished(seconds, peak / (1e3 if sys.platform == "darwin" else 1), summary)


def plain_forward(bench):
    """The seconds for one image of a batch, channels-last, at the best batch size."""
    peer, x = Peer(bench.model, bench.device), bench.images(bench.model, bench.count(50, 440))
    sizes = {rows: partial(peer.forwards, x, rows) for rows in {peer.rows(5), peer.rows(10)}}
    return min(timing.seconds for timing in in_turn(sizes, 3).values()) / len(x)


def audit(bench):
    before, run = plain_forward(bench), command(bench, "audit")
    each = (before + plain_forward(bench)) / 2
    cost = run.seconds / each
    bench.table.row(
        *("`heatproof audit`", f"{run.seconds:.0f} s", "a plain forward", f"{1000 * each:.3g} ms"),
        *(f"{cost:,.0f} forwards", verdict("8,000", cost <= 8000)),
    )
    peak = f"{run.gigabytes:.2f} GB", verdict("under 2 GB", run.gigabytes < 2)
    bench.table.row("its peak memory", "", "", "", *peak)
    parts = {
        f"its {name}": f"{time / each:,.0f} forwards"
        for name, time in run.summary["timing"].items()
    }
    parts["its mosaics"] = ", ".join(f"{e['method']} {e['mosaics']}" for e in run.summary["focus"])
    for name, text in parts.items():
        bench.table.row(name, "", "", "", text)


def stopping(bench):
    def trusted(seed, stops):
        methods = [f"--method={name}" for name in (*CAMS[:3], "lrp", "smoothgrad")]
        run = command(bench, "focus", "--preset", "quick", "--seed", seed, *methods, stopping=stops)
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


ROWS = {row.__name__: row for row in (audit, stopping, cams, busy, workers, compiled)}
