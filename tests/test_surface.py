"""What a program written against release 0.1.0 may rely on. Additions pass; removals fail.

With a release's source on PYTHONPATH, running this file prints that release's fixture.
"""

import inspect
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
import toy
import typer
from toy import QUIET

import heatproof as hp
from heatproof.cli.main import _application

FIXTURE = Path(__file__).parent / "fixtures/surface-0.1.0.json"
TERMINAL_ONLY = {"--json", "--fail-if"}
# A valid value for each flag of `audit` that is not a switch and does not take 1.
VALUES = {
    **dict.fromkeys(["classes", "columns"], ("a", "b")),
    **dict.fromkeys(["group", "image_column", "label_column", "split_column", "layer"], "a"),
    **dict.fromkeys(["images", "masks", "out", "patches", "predictions", "weights"], "a"),
    **dict.fromkeys(["negative_class", "output", "split", "target", "weights_prefix"], "a"),
    **dict.fromkeys(["dropout", "threshold"], 0.5),
    "device": "cpu",
    "intensity_range": (0, 1),
    "label_pattern": "(a)",
    "max_memory": 2**30,
    "method": "gradcam",
    "model": toy.MODEL,
    "only": "check",
    "precision": "float32",
    "preprocess": "crop",
    "preset": "quick",
    "ray_address": "HOST:PORT",
    "rule": "rep",
    "transform": "a.py:b",
}


def parameters(function):
    """As they are written in a `def`, with `*` before those that are keywords only."""
    listed = inspect.signature(function).parameters.values()
    public = [one.replace(annotation=one.empty) for one in listed if not one.name.startswith("_")]
    return str(inspect.Signature(public))[1:-1]


def commands():
    """Each command's arguments and flags; `...` marks one that repeats, and `?` a switch."""
    root = typer.main.get_command(_application())
    return {
        name: " ".join(
            one.opts[0]
            + "..." * (one.multiple or one.nargs == -1)
            + "?" * getattr(one, "is_flag", False)
            for one in command.params
        )
        for name, command in {"heatproof": root, **root.commands}.items()
    }


def make_runs(root):
    data = root / "data"
    toy.write(data / "train", 2, seed=1)
    toy.write(data / "test", 16, hard=4, masks=root / "masks/test")
    shutil.copy(data / "train/red/1-000.png", data / "test/red/leak.png")
    shutil.copy(root / "masks/test/red/0-000.png", root / "masks/test/red/leak.png")
    options = {"method": "gradcam", "passes": 3, "mosaics_per_class": 8, **QUIET}
    whole = {"rule": ["rep", "otp"], "masks": root / "masks", **options}
    part = {"only": ["uncertainty", "focus"], "rule": "rep", **options}
    model, other = toy.classifier(), toy.classifier()
    other.module[-1].weight.data[2] *= -1
    audit = hp.audit(data, model, out=root / "audit", **whole)
    second = hp.audit(data, other, out=root / "second", **part)
    return {
        "audit": audit,
        "explain": hp.audit(data, model, out=root / "explain", only="explain", limit=3, **QUIET),
        "compare settings": hp.compare(audit, out=root / "settings", report=False),
        "compare models": hp.compare(audit, second, out=root / "models", report=False),
        "review": hp.review(audit, out=root / "review", report=False),
    }


def python_objects(run):
    """The exports and what they return, by the names under which the fixture lists them."""
    model = toy.classifier()
    samples = hp.sample(model, model.prepare([toy.draw(np.random.default_rng(0), 0)[0]]), passes=2)
    result = hp.consensus(samples.heatmaps[0], samples.probabilities[0])
    returned = {"a model": model, "a run": run, "samples": samples, "a consensus": result}
    signatures, attributes = {}, {"heatproof": " ".join(hp.__all__)}
    for name in hp.__all__:
        if name != "HeatproofError":
            signatures[name] = parameters(getattr(hp, name))
    for owner, value in returned.items():
        names = [name for name in dir(value) if not name.startswith("_")]
        attributes[owner] = " ".join(names)
        for name in names:
            if inspect.isfunction(inspect.getattr_static(value, name)):
                signatures[f"{owner}: {name}"] = parameters(getattr(value, name))
    return {"signatures": signatures, "attributes": attributes}


def summary_keys(value, path, found):
    """The keys of each dict by its path, in which `[]` stands for the entries of a list."""
    if isinstance(value, list):
        for entry in value:
            summary_keys(entry, f"{path}[]", found)
    elif isinstance(value, dict) and value:
        found[path] = " ".join(dict.fromkeys([*found.get(path, "").split(), *value]))
        for key, entry in value.items():
            summary_keys(entry, f"{path}.{key}", found)
    return found


def surface(root):
    runs = make_runs(root)
    found = {**python_objects(runs["audit"]), "commands": commands(), "summaries": {}, "tables": {}}
    for kind, run in runs.items():
        summary_keys(run.summary, kind, found["summaries"])
        found["tables"] |= {f"{kind}: {name}": " ".join(run.table(name)) for name in run.tables}
    return found


@pytest.fixture(scope="module")
def released():
    return json.loads(FIXTURE.read_text())


@pytest.fixture(scope="module")
def present(tmp_path_factory):
    return surface(tmp_path_factory.mktemp("surface"))


@pytest.mark.parametrize("section", ["attributes", "commands", "summaries", "tables"])
def test_no_released_name_is_gone(section, released, present):
    lost = {}
    for owner, names in released[section].items():
        now = present[section].get(owner, "").split()
        # A flag that took one value may come to repeat.
        now += [name.removesuffix("...") for name in now]
        if gone := [name for name in names.split() if name not in now]:
            lost[owner] = gone
    assert lost == {}


def test_released_calls_keep_their_meaning(released, present):
    for name, text in released["signatures"].items():
        old, new = (
            inspect.signature(eval(f"lambda {written}: None")).parameters
            for written in (text, present["signatures"][name])
        )
        # None stands for Grad-CAM wherever that is right.
        old = {k: v.replace(default=None) if v.default == "gradcam" else v for k, v in old.items()}
        assert {key: new.get(key) for key in old} == old, name
        by_place = [key for key, one in old.items() if one.kind < one.KEYWORD_ONLY]
        assert list(new)[: len(by_place)] == by_place, name
        for added in (one for one in new.values() if one.name not in old):
            assert added.default is not added.empty or str(added).startswith("*"), name


def test_every_flag_of_audit_is_a_keyword(released, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def refusal(**keywords):
        # An unknown keyword stops the call before any work, and is named with all other such.
        with pytest.raises(hp.HeatproofError, match="unheard_of") as caught:
            hp.audit("absent", unheard_of=1, **keywords)
        return str(caught.value)

    assert refusal(bogus=1) != refusal()
    for flag in released["commands"]["audit"].split():
        if flag.startswith("--") and flag.rstrip(".?") not in TERMINAL_ONLY:
            name = flag.strip("-.?").replace("-", "_")
            assert refusal(**{name: flag.endswith("?") or VALUES.get(name, 1)}) == refusal(), flag


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(surface(Path(folder)), indent=1))
