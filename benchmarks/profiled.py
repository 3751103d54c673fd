"""The `heatproof` command, with an account of its time, which it leaves in a JSON file.

python benchmarks/profiled.py FILE audit ...
"""

import json
import math
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

from heatproof.cli.process import keep_freed_memory, yield_to_other_work


class Account:
    """For each part of the command: its `seconds`, its `forwards` in images of the model's own
    size, and the seconds of the `network` and of `reading`, which runs beside the rest."""

    def __init__(self):
        self.parts, self.part, self.since = defaultdict(Counter), "imports", time.perf_counter()

    def begin(self, part):
        now = time.perf_counter()
        self.parts[self.part]["seconds"] += now - self.since
        self.part, self.since = part, now

    def parts_at(self, owner, name, part_of, then):
        call = getattr(owner, name)

        def marked(*arguments, **named):
            self.begin(part_of(*arguments))
            try:
                return call(*arguments, **named)
            finally:
                self.begin(then)

        setattr(owner, name, marked)

    def timing(self, owner, name, kind, clock=time.perf_counter, forwards=lambda *_: 0):
        call, inside = getattr(owner, name), []

        def timed(*arguments, **named):
            if inside:  # LRP's rules ask for gradients within a backward
                return call(*arguments, **named)
            start = clock()
            if kind == "network":
                inside.append(name)
            try:
                return call(*arguments, **named)
            finally:
                inside.clear()
                self.parts[self.part].update({kind: clock() - start})
                self.parts[self.part].update(forwards=forwards(*arguments))

        setattr(owner, name, timed)


def images_in(engine, trace, arguments, *_):
    own = next(iter(engine.probes.traces))
    return arguments[0][:, 0].numel() / math.prod(own.size)


def main():
    account = Account()
    yield_to_other_work()
    keep_freed_memory()
    import torch

    from heatproof.api import job
    from heatproof.cli import main as cli
    from heatproof.evidence.indexing import Loader
    from heatproof.models.run.engine import Engine

    account.parts_at(job, "_run", lambda opened, analysis, *_: analysis.name, "between")
    account.parts_at(job, "finished", lambda *_: "report", "between")
    account.timing(Engine, "_scores", "network", forwards=images_in)
    account.timing(torch.autograd, "grad", "network")
    account.timing(Loader, "example", "reading", time.thread_time)
    account.begin("opening")
    status = cli.main(sys.argv[2:])
    account.begin(None)
    Path(sys.argv[1]).write_text(json.dumps(account.parts))
    return status


if __name__ == "__main__":
    sys.exit(main())
