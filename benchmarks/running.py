"""Runs a benchmark's cases in a pool of processes, and keeps a line of JSON for each."""

import argparse
import json
import os
import sys
import traceback
from concurrent.futures import as_completed
from pathlib import Path

import numpy as np
import torch
from loky import ProcessPoolExecutor

CACHE = Path.home() / ".cache/heatproof-benchmarks"
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
QUIET = {"preset": "quick", "report": False, "progress": False}


def parser_for(description, names, data_sets=None):
    """With `data_sets`, it also has the options of a benchmark that keeps its results."""
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("--only", nargs="+", action="extend", choices=names, metavar="NAME")
    parser.add_argument("--jobs", type=int, default=1, help="processes, of one thread each")
    if data_sets:
        parser.add_argument("--data", nargs="+", choices=data_sets, default=data_sets)
        parser.add_argument("--device", default=DEVICE)
        parser.add_argument("--results", type=Path, help="a file to add a line to for each case")
        parser.add_argument("--show", nargs="+", type=Path, help="only print these files' table")
    return parser


def pool_of(jobs):
    threads = 1 if jobs > 1 else torch.get_num_threads()
    # loky can send a cue that is a closure.
    return ProcessPoolExecutor(jobs, initializer=torch.set_num_threads, initargs=(threads,))


def completed(pool, tasks, done="measured"):
    """`tasks` holds pairs: the start of a row, and a call that returns the rest of it.

    Rows come as they are ready. One whose call failed says why, under `failed`.
    """
    futures = {pool.submit(call): row for row, call in tasks}
    for future in as_completed(futures):
        row = futures[future]
        if error := future.exception():
            traceback.print_exception(error)
            row = row | {"failed": repr(error)[:200]}
        else:
            row = row | (future.result() or {})
        print("failed" if error else done, *futures[future].values(), file=sys.stderr)
        yield row


def save_array(file, values):
    """Whole or not at all, since other processes read it, and may be writing it too."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(f".{os.getpid()}.npy")
    np.save(draft, values)
    draft.replace(file)


def keep(rows, file):
    """Each is written at once, so that a run which is cut off leaves what it measured."""
    kept = []
    for row in rows:
        kept.append(row)
        if file:
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("a") as stream:
                print(json.dumps(row), file=stream)
    return kept


def read_results(files, *key):
    """Of rows that agree in `key`, the last one."""
    rows = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    return list({tuple(row[name] for name in key): row for row in rows}.values())


def without_failed(rows, name):
    """Those that failed are named, since no count includes them."""
    for row in rows:
        if "failed" in row:
            print(f"FAILED, and not counted: {row[name]}: {row['failed']}\n")
    return [row for row in rows if "failed" not in row]


def print_table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells), "|")
    print()
