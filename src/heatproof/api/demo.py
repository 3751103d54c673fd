"""`demo`: draw scans with a planted shortcut, train a small network, audit and repair it."""

from pathlib import Path
from typing import Any

from heatproof.api.audit import audit
from heatproof.api.demo_folder import AUDIT, DESCRIPTION, REPAIR
from heatproof.api.repair import repair
from heatproof.api.results import Run
from heatproof.api.train import train
from heatproof.data.phantoms import MARKED_SHARE, write_phantoms
from heatproof.files import read_json, write_json
from heatproof.models.run.hardware import choose_device
from heatproof.store.claiming import claim
from heatproof.store.differences import require_same
from heatproof.terminal import Terminal

MARKED_CLASS = "mass"
FOLDER = "heatproof-demo"
SIZE = 64

_FORMAT = "heatproof-demo"
_PER_CLASS = {"train": 120, "val": 60}
# The smallest kind of CNN in timm. Its last grid is 2 x 2 here, so maps come from the one before.
_NETWORK, _LAYER = "test_byobnet", "stages.2"


def demo(
    out: str | Path | None = None, *, seed: int = 0, device: str = "auto", progress: bool = True
) -> Run:
    """Write phantoms, a model, its audit and its repair under `out`. Returns the audit."""
    folder, terminal = Path(FOLDER if out is None else out), Terminal(progress)
    data, masks = folder / "phantoms", folder / "masks"
    choose_device(device)
    with claim(folder, DESCRIPTION, _FORMAT):
        if (folder / DESCRIPTION).exists():
            require_same(folder, read_json(folder / DESCRIPTION), {"seed": seed})
        write_json(folder / DESCRIPTION, {"format": _FORMAT, "seed": seed})
        terminal.say(
            f'1. Drawing brain scans. A letter L goes on {MARKED_SHARE:.0%} of "{MARKED_CLASS}" '
            f"and {1 - MARKED_SHARE:.0%} of the other classes.",
            "bold",
        )
        write_phantoms(
            data, _PER_CLASS, size=SIZE, marked_class=MARKED_CLASS, masks=masks, seed=seed
        )
        terminal.say("2. Training a small network on them.", "bold")
        model = train(
            data,
            _NETWORK,
            out=folder / "model",
            size=SIZE,
            preprocess="resize",
            epochs=7,
            batch_size=16,
            learning_rate=4e-3,
            pretrained=False,
            seed=seed,
            device=device,
            progress=progress,
        )
        terminal.say("3. Auditing it. The audit is not told of the letter.", "bold")
        run = audit(
            data,
            model,
            out=folder / AUDIT,
            layer=_LAYER,
            masks=masks,
            method=["gradcam", "hirescam"],
            # So small a network hardly stirs at the default rate.
            dropout=0.01,
            mosaics_per_class=15,
            report=False,
            seed=seed,
            device=device,
            progress=progress,
        )
        if any(finding["confirmed"] for finding in run.summary["shortcuts"]):
            terminal.say("4. Training the shortcut out.", "bold")
            options: dict[str, Any] = {"seed": seed, "device": device, "progress": progress}
            options |= {"layer": _LAYER, "masks": masks, "epochs": 5}
            repair(data, model, cues=run, out=folder / REPAIR, **options)
        # Last, so that it links to the repair.
        run.write_report()
        return run
