"""heatproof beside grad-cam, torchcam and Captum, on the same model, images and threads.

    HEATPROOF_DATA=folder python benchmarks/speed.py [--only ROW] [--device cuda]

The folder holds imagenette/ as class folders. The first run computes exact Score-CAM maps, which
takes long; later runs read them from a cache. The status is 1 if any answers disagree.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import scorecam_references as references
import timm
import torch
import whole
from measuring import Table, correlations, in_turn, measure, verdict
from peers import PASSES, Peer, available, plain_consensus

import heatproof as hp
from heatproof.analyses.stability import RULES
from heatproof.analyses.stability.rules import SampleSet
from heatproof.methods.protocol import scale_maps
from heatproof.stats import correlation
from heatproof.store.folder import RunFolder
from heatproof.store.parts import Parts

TRANSFORMER = "deit_tiny_patch16_224"
FROZEN = ", weights below the layer frozen by hand"
IS_TARGET = [True, False, False, True]


class Bench:
    def __init__(self, options):
        self.options, self.device = options, options.device
        self.model = hp.load_model(options.model, weights=options.weights)
        self.table = Table()

    def count(self, on_cpu, on_gpu=None):
        if self.options.quick:
            return max(1, on_cpu // 25)
        return on_cpu if self.device == "cpu" else on_gpu or on_cpu

    def images(self, model, count):
        paths = references.imagenette_paths(self.options.data, count)
        return model.prepare([hp.read_image(path) for path in paths])

    def gradcam(self, model=None, prefix=""):
        model, cnn = model or self.model, model is None
        x = self.images(model, self.count(4, 110))
        work = f"{prefix}Grad-CAM, baseline and {PASSES} passes, {len(x)} images"
        plain, frozen = Peer(model, self.device), Peer(model, self.device, frozen=True)
        peers = {}
        for name, draw in ("grad-cam", Peer.gradcam), ("torchcam", Peer.torchcam):
            peers[name] = partial(plain.sampled, partial(draw, plain), x)
            peers[name + FROZEN] = partial(frozen.sampled, partial(draw, frozen), x)
        if cnn:
            peers["Captum" + FROZEN] = partial(frozen.sampled, frozen.captum, x)
        for name in list(peers):
            if not available(name.removesuffix(FROZEN)):
                self.table.skipped(work, name)
                del peers[name]
        own = {
            "heatproof": lambda: hp.sample(model, x, device=self.device).heatmaps[:, 0],
            "forwards": partial(plain.forwards, x.repeat(1 + PASSES, 1, 1, 1), plain.rows(11)),
        }
        in_turn(own | peers, 1)  # first calls import, probe and plan
        times = in_turn(own | peers, 1 if self.options.quick else 3)
        ours = times["heatproof"]
        for name in peers:
            target = (
                {"grad-cam": 4, "torchcam": 1.5, "grad-cam" + FROZEN: 1.7}.get(name)
                if cnn
                else None
            )
            agreement = self.table.agreement(work, ours.result, times[name].result)
            self.table.race(work, ours, name, times[name], target, agreement)
        ours, floor = in_turn(own, 1 if self.options.quick else 5).values()
        cost = ours.seconds / floor.seconds
        times = f"{ours.seconds:.3g} s", "11 plain forwards", f"{floor.seconds:.3g} s"
        target = verdict("at most 1.15x", cost <= 1.15) if cnn else ""
        self.table.row(work, *times, f"{cost:.2f}x its time", target)

    def focus(self, model=None, prefix=""):
        model, cnn = model or self.model, model is None
        count = self.count(100) if cnn else self.count(12, 100)
        work = f"{prefix}Grad-CAM Focus, {count} mosaics"
        if not available("grad-cam"):
            return self.table.skipped(work, "grad-cam")
        tiles = self.images(model, 20)
        # Images i and i + 10 are of one class.
        picks = [
            [i % 10, (i + 1 + i // 10 % 9) % 10, 10 + (i + 1) % 10, 10 + i % 10]
            for i in range(count)
        ]
        mosaics = torch.stack([_mosaic(tiles[pick]) for pick in picks])
        targets = model.predict(tiles).argmax(1)[[pick[0] for pick in picks]].tolist()

        def rated(draw):
            maps = draw()
            return maps, [hp.focus_score(heatmap, IS_TARGET) for heatmap in maps]

        hp.explain(model, mosaics[:1], device=self.device)
        draws = {
            "heatproof": partial(hp.explain, model, mosaics, target=targets, device=self.device)
        }
        for name in ("grad-cam", "grad-cam" + FROZEN):
            peer = Peer(model, self.device, frozen=name != "grad-cam")
            draws[name] = partial(peer.gradcam, mosaics, peer.rows(2), targets)
        if available("torchcam"):
            draws["torchcam" + FROZEN] = partial(peer.torchcam, mosaics, peer.rows(2), targets)
        rounds = 1 if self.options.quick else 3
        times = in_turn({name: partial(rated, draw) for name, draw in draws.items()}, rounds)
        ours = times.pop("heatproof")
        for name, theirs in times.items():
            agreement = self.table.agreement(work, ours.result[0], theirs.result[0])
            target = (2.5 if name == "grad-cam" else 1.3) if cnn else None
            self.table.race(work, ours, name, theirs, target, agreement)

    def bfloat16(self):
        from heatproof.models.run.hardware import has_bfloat16

        work = f"`uncertainty`, {self.count(40, 500)} images, in bfloat16"
        if not has_bfloat16(torch.device(self.device)):
            return self.table.row(work, "", "float32", "", "skipped: the device lacks it")
        settings = {"only": "uncertainty", "limit": self.count(40, 500), "device": self.device}

        def sample(precision):
            with tempfile.TemporaryDirectory() as out:
                data, quiet = (
                    Path(self.options.data, "imagenette"),
                    {"report": False, "progress": False},
                )
                run = hp.audit(
                    data, self.model, out=out, precision=precision, target=0, **settings, **quiet
                )
                parts = Parts(RunFolder(out), "sample")
                return [parts.record(key)["maps"][0] for key in run.table("uncertainty")["record"]]

        times = in_turn({name: partial(sample, name) for name in ("bfloat16", "float32")}, 2)
        pairs = zip(times["bfloat16"].result, times["float32"].result, strict=True)
        alike = np.median([correlation(ours, theirs) for ours, theirs in pairs if theirs.any()])
        self.table.race(
            work, times["bfloat16"], "float32", times["float32"], 3, f"median r {alike:.4f}"
        )

    def transformer(self):
        torch.manual_seed(0)
        model = hp.Classifier(timm.create_model(TRANSFORMER, dynamic_img_size=True).eval())
        for row in (self.gradcam, self.focus):
            row(model, f"{TRANSFORMER}, random weights: ")

    def scorecam(self):
        images = self.images(self.model, self.count(references.MAP_IMAGES)).split(1)
        sampled = images[: self.count(references.SAMPLED_IMAGES)]
        exact_maps = [references.exact_map(self.model, x, self.device)[0] for x in images]
        exact_samples = [references.exact_samples(self.model, x, self.device) for x in sampled]
        explain = partial(hp.explain, self.model, device=self.device)
        sample = partial(hp.sample, self.model, method="scorecam-fast", device=self.device)
        explain(images[0], "scorecam-fast")

        peer, contenders = Peer(self.model, self.device), {}

        def one_pass():
            with peer.dropout(shared=True):
                return peer.scorecam(images[0])

        contenders["exact"] = lambda: explain(images[0], "scorecam")
        if available("grad-cam"):
            contenders |= {"peer": lambda: peer.scorecam(images[0]), "pass": one_pass}
        times = in_turn(contenders, 1 if self.options.quick else 2)
        fast = measure(lambda: [explain(x, "scorecam-fast")[0] for x in images])
        passes = measure(lambda: [sample(x).heatmaps for x in sampled])

        found = correlations(torch.stack(fast.result), torch.stack(exact_maps))
        spreads = [
            _spread(ours) / _spread(exact)
            for ours, exact in zip(passes.result, exact_samples, strict=True)
        ]
        rows = {
            "exact Score-CAM, 1 image": times["exact"],
            f"scorecam-fast, mean of {len(images)} maps (grad-cam: 1)": _each(fast),
            f"scorecam-fast, baseline and {PASSES} passes, mean of {len(sampled)} images "
            f"(grad-cam: 1 baseline + {PASSES} x 1 pass)": _each(passes),
        }
        if "peer" in times:
            theirs = times["peer"]
            eleven = replace(theirs, seconds=theirs.seconds + PASSES * times["pass"].seconds)
            # grad-cam upsamples its masks with align_corners=True, so its map is a little other.
            agreement = self.table.agreement("Score-CAM", times["exact"].result, theirs.result, 0.9)
            against = (theirs, 1.3, agreement), (theirs, 8), (eleven, 15)
            for (work, ours), rest in zip(rows.items(), against, strict=True):
                self.table.race(work, ours, "grad-cam", *rest)
        else:
            for work, ours in rows.items():
                self.table.row(
                    work, f"{ours.seconds:.3g} s", "grad-cam", "", "skipped: no grad-cam"
                )
        median, least = np.median(found), found.min()
        self.table.row(
            f"scorecam-fast, correlation on {len(images)} images it was not tuned on",
            *("", "exact Score-CAM", "", f"median {median:.4f}, least {least:.4f}"),
            verdict("0.99, 0.95", median >= 0.99 and least >= 0.95),
        )
        self.table.row(
            f"scorecam-fast, spread under dropout on {len(sampled)} images",
            *("", "exact Score-CAM", "", ", ".join(f"{ratio:.2f}x" for ratio in spreads)),
            verdict("within 25%", all(abs(ratio - 1) <= 0.25 for ratio in spreads)),
        )

    def consensus(self):
        generator = torch.Generator().manual_seed(0)
        grids = torch.rand(1, 1, 16, 16, generator=generator)
        grids = grids + 0.3 * torch.rand(1, 11, 16, 16, generator=generator)
        heatmaps = scale_maps(torch.nn.functional.interpolate(grids, 512, mode="bilinear"))[0]
        probabilities = torch.tensor([[0.7, 0.3]] * 8 + [[0.4, 0.6]] * 3)
        arrays = heatmaps.numpy(), probabilities.numpy()

        def shared():
            samples = SampleSet(heatmaps, probabilities)
            return [samples.consensus(0, rule) for rule in RULES]

        loops = {"ours": shared, "loop": lambda: [plain_consensus(*arrays, 0, r) for r in RULES]}
        ours, loop = in_turn(loops, 7).values()
        work = "four rules and their regions, 11 maps of 512 x 512"
        same = min(
            (mine.regions[name].numpy() == region).mean() * np.allclose(mine.heatmap, heatmap)
            for mine, (heatmap, regions) in zip(ours.result, loop.result, strict=True)
            for name, region in regions.items()
        )
        agreement = self.table.checked(work, "same pixels", same, 0.9999)
        self.table.race(work, ours, "a plain NumPy loop", loop, 5, agreement)

    def pipeline(self):
        from heatproof.analyses.stability import stages as stability

        draw, inside, count = stability.draw_samples, [], self.count(500)

        def timed(*args, **kwargs):
            start = time.perf_counter()
            samples = draw(*args, **kwargs)
            inside.append(time.perf_counter() - start)
            return samples

        data = Path(self.options.data) / "imagenette"
        settings = {"preset": "full", "limit": count, "report": False, "device": self.device}
        with tempfile.TemporaryDirectory() as out, patch.object(stability, "draw_samples", timed):
            timing = measure(
                partial(hp.audit, data, self.model, out=out, only=["uncertainty"], **settings)
            )
            images = timing.result.summary["uncertainty"][0]["images"]
        share = sum(inside) / timing.seconds
        self.table.row(
            f"`uncertainty` on {images} images, files to tables",
            *(f"{timing.seconds:.3g} s", "its own sampling", f"{sum(inside):.3g} s"),
            *(f"{share:.0%} in the model", verdict("80%", share >= 0.8), ""),
            f"{timing.megabytes:.0f}",
        )

    def memory(self):
        def peak(library):
            command = [sys.executable, Path(__file__).with_name("scorecam_memory.py"), library]
            return float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

        ours = peak("heatproof")
        theirs = f"{peak('grad-cam'):.2f} GB" if available("grad-cam") else "skipped"
        self.table.row(
            "exact Score-CAM, ResNet-50 on a 448 mosaic: peak of the process, CPU, first batches",
            *("", "grad-cam", "", f"{ours:.2f} GB against {theirs}"),
            verdict("under 2 GB", ours < 2),
        )


ROWS = (
    "gradcam",
    "focus",
    "scorecam",
    "consensus",
    "pipeline",
    "memory",
    "bfloat16",
    "transformer",
)


def _mosaic(tiles):
    return torch.cat([torch.cat(list(tiles[:2]), 2), torch.cat(list(tiles[2:]), 2)], 1)


def _each(timing):
    return replace(timing, seconds=timing.seconds / len(timing.result))


def _spread(heatmaps):
    return float(heatmaps[0].var(0, correction=0).mean().sqrt())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--only", action="append", choices=[*ROWS, *whole.ROWS], help="may be repeated"
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--model", default="resnet18.a1_in1k")
    parser.add_argument("--weights")
    parser.add_argument("--against", help="the src/ of another version, for the row predictions")
    parser.add_argument("--quick", action="store_true", help="few items, to see that it runs")
    options = parser.parse_args()
    options.data = os.environ.get("HEATPROOF_DATA")
    if not options.data or not (Path(options.data) / "imagenette").is_dir():
        parser.error("set HEATPROOF_DATA to a folder that holds imagenette/ as class folders")
    # heatproof computes in full float32 unless told otherwise, so the peers must too.
    torch.backends.cudnn.allow_tf32 = False
    threads = f"{torch.get_num_threads()} threads"
    print(f"{options.model} on {options.device}, {threads}, torch {torch.__version__}\n")
    bench = Bench(options)
    for row in options.only or [*ROWS, *whole.ROWS]:
        whole.ROWS.get(row, getattr(Bench, row, None))(bench)
    return int(bool(bench.table.disagreements))


if __name__ == "__main__":
    sys.exit(main())
