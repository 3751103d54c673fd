"""An old result is never passed off as new, and a current one is never computed twice."""

import json
import random
import shutil
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import toy
from PIL import Image
from time_savers import forks, no_charts, no_guesses, no_near_copies  # noqa: F401
from toy import QUIET

import heatproof as hp
from heatproof.analyses.stability import stages
from heatproof.cli.main import main
from heatproof.store.parts import Parts

NET = """
import toy, torch
{above}

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = toy.build()

    def forward(self, x):
        return {returns}
"""


@pytest.fixture
def data(tmp_path):
    return toy.write(tmp_path / "images", 4, hard=2, masks=tmp_path / "masks")


@pytest.fixture
def computed(monkeypatch):
    """How many records each stage has stored."""
    counts, add = Counter(), Parts.add

    def counting(parts, records):
        counts[parts._name.removeprefix("parts/")] += len(records)
        add(parts, records)

    monkeypatch.setattr(Parts, "add", counting)
    return counts


def audit(data, out, model=None, only="uncertainty", **options):
    options = {"passes": 2, "dropout": 0.05, "mosaics_per_class": 2, **QUIET, **options}
    return hp.audit(data, model or toy.classifier(), out=out, only=only, **options)


def write_net(folder, returns="self.inner(x)", above=""):
    (folder / "net.py").write_text(NET.format(returns=returns, above=above))
    return {"model": f"{folder}/net.py:Net", **toy.OPTIONS}


@pytest.mark.parametrize(
    ("out", "before", "after"),
    [
        (None, ("self.inner(x)", ""), ("-self.inner(x)", "")),
        ("run", ("SIGN * self.inner(x)", "SIGN = 1"), ("SIGN * self.inner(x)", "SIGN = -1")),
        # No probe takes this branch.
        ("run", ("self.inner(x)", ""), ("self.inner(x) * (-1 if x.min() > -0.5 else 1)", "")),
    ],
)
def test_an_edited_network_is_computed_again(data, tmp_path, monkeypatch, out, before, after):
    monkeypatch.chdir(tmp_path)
    first = audit(data, out, **write_net(tmp_path, *before))
    audit(data, first.path, only="explain", **write_net(tmp_path, *before))
    second = audit(data, out, **write_net(tmp_path, *after))
    assert first.summary["classification"]["accuracy"] > 0.5
    assert second.summary["classification"]["accuracy"] == 0
    assert second.summary["explain"] is None
    assert not (second.path / "overlays").exists()


def test_runs_of_two_behaviours_are_two_models(data, tmp_path):
    first = audit(data, tmp_path / "a", rule=["rep", "otp"], **write_net(tmp_path))
    second = audit(data, tmp_path / "b", **write_net(tmp_path, "-self.inner(x)"))
    assert hp.compare(first, second, out=tmp_path / "c", report=False).summary["models"]["changed"]
    with pytest.raises(hp.HeatproofError, match="what the model computes"):
        hp.review(first, second, out=tmp_path / "d")


def test_a_method_that_reads_a_changed_value_is_computed_again(data, tmp_path):
    channel = [0]

    def mine(network, x, target):
        return x[:, channel[0]]

    audit(data, tmp_path / "run", only="explain", method=mine, npz=True)
    channel[0] = 1
    audit(data, tmp_path / "run", only="explain", method=mine, npz=True)
    green = toy.classifier().prepare(data / "red/0-000.png")[0, 1]
    np.testing.assert_allclose(np.load(tmp_path / "run/maps/mine/red/0-000.png.npz")["map"], green)


def test_an_upgrade_computes_again_and_names_the_results_that_it_kept(
    data, tmp_path, monkeypatch, computed
):
    audit(data, tmp_path / "run", only=["explain", "uncertainty"])
    monkeypatch.setattr("heatproof.runner.keys._own_source", lambda: "corrected")
    assert hp.open_run(tmp_path / "run").summary["outdated"] == []
    run = audit(data, tmp_path / "run", report=True)
    assert computed["sample"] == 24
    assert run.summary["outdated"] == ["explain"]
    assert "Some results are out of date" in (run.path / "summary.md").read_text()
    assert audit(data, tmp_path / "run", only="explain").summary["outdated"] == []


def test_a_folder_of_format_1_is_migrated_and_none_of_its_records_is_reused(tmp_path, computed):
    old = shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1", tmp_path / "old")
    # The fixture ships without the training images, so its index must forget them too.
    index, summary = old / "audit/tables/index.parquet", old / "audit/summary.json"
    pd.read_parquet(index).query("split == 'val'").to_parquet(index)
    written = json.loads(summary.read_text())
    summary.write_text(json.dumps(written | {"data": written["data"] | {"listed": 24}}))
    before = hp.open_run(old / "audit")
    focus = before.table("focus")
    options = {"preset": "quick", "only": "bias"}
    run = hp.audit(old / "images", old / "model", out=old / "audit", **options, **QUIET)
    assert computed["predict"] == 24
    assert run.summary["outdated"] == ["check", "focus", "uncertainty"]
    assert run.summary["focus"] == before.summary["focus"]
    pd.testing.assert_frame_equal(run.table("focus"), focus)
    assert "log_odds" in pd.read_parquet(old / "audit/tables/predictions.parquet")
    assert "</html>" in run.write_report().read_text()
    next((old / "images").rglob("*.png")).unlink()
    run = hp.audit(old / "images", out=old / "audit", **QUIET)
    assert run.tables == ["check", "cohort", "copies", "index"]
    assert not (old / "audit/pictures").exists()


def test_an_interrupted_rerun_is_unfinished_and_a_wrong_one_changes_nothing(
    data, tmp_path, monkeypatch, capsys
):
    out = tmp_path / "run"
    summary = audit(data, out, only=["uncertainty", "explain"], report=True).summary
    with pytest.raises(hp.HeatproofError, match="needs a class with"):
        audit(data, out, only="bias")
    assert hp.open_run(out).summary == summary
    assert (out / "report.html").exists()
    for number in range(4):
        (data / f"red/0-00{number}.png").rename(data / f"blue/moved-{number}.png")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(stages, "draw_samples", interrupt)
        audit(data, out)
    assert main(["report", str(out)]) == 1
    assert "has not finished" in capsys.readouterr().err
    assert not (out / "report.html").exists()
    toy.assert_same_tables(audit(data, out).path, audit(data, tmp_path / "new").path, atol=1e-5)


def interrupt(*arguments):
    raise KeyboardInterrupt


def test_a_second_analysis_of_a_dataset_keeps_the_first_until_a_pixel_changes(tmp_path):
    draws = np.random.default_rng(0)
    pictures = torch.tensor(np.stack([toy.draw(draws, n % 3)[0] for n in range(9)]))
    dataset = torch.utils.data.TensorDataset(pictures.permute(0, 3, 1, 2), torch.arange(9) % 3)
    first = audit(dataset, tmp_path).table("uncertainty")
    pd.testing.assert_frame_equal(
        audit(dataset, tmp_path, only="focus").table("uncertainty"), first
    )
    pictures[4, 0, 0] += 1
    assert "uncertainty" not in audit(dataset, tmp_path, only="focus").tables


def test_what_we_wrote_of_old_data_goes_and_the_user_s_files_stay(data, tmp_path):
    out = audit(data, tmp_path / "run", only=["check", "explain"]).path
    mine = [out / name for name in ("tables/mine.parquet", "tables/mine.csv", "overlays/mine.png")]
    for path in mine:
        path.write_text("mine")
    (data / "red/0-001.png").rename(data / "blue/moved.png")
    audit(data, out, only="explain")
    assert (out / "overlays/gradcam/blue/moved.png.png").exists()
    assert not (out / "overlays/gradcam/red/0-001.png.png").exists()
    assert not (out / "labels-without-leaks.csv").exists()
    assert [path.read_text() for path in mine] == ["mine"] * 3


@pytest.mark.usefixtures("forks")
def test_workers_use_the_weights_in_memory_and_refuse_another_model(data, tmp_path):
    model = hp.load_model(toy.MODEL, **toy.OPTIONS)
    model.module[-1].weight.data.neg_()
    run = audit(data, tmp_path / "negated", model, "explain", ray_address="local")
    assert run.summary["classification"]["accuracy"] == 0
    model = hp.load_model(write_net(tmp_path)["model"], **toy.OPTIONS)
    write_net(tmp_path, "-self.inner(x)")
    with pytest.raises(hp.HeatproofError, match="not the run's"):
        audit(data, tmp_path / "edited", model, "explain", ray_address="local")


def test_nothing_is_computed_twice(tmp_path, computed):
    data = toy.write(tmp_path / "images", 10, hard=4, masks=tmp_path / "masks")

    def mine(network, x, target):
        return x[:, int(target)]

    options = {"only": ["check", "explain", "focus", "uncertainty", "bias"], "npz": True}
    again = partial(audit, data, tmp_path / "run", masks=tmp_path / "masks", **options)
    again(method=["gradcam", mine])
    computed.clear()
    # Another batch size needs nothing anew, and other rules need only their scores.
    run = again(method=["gradcam", mine], batch_size=3, rule=["otp", "rep-a"], discard_dissent=True)
    assert +computed == {"scores": 60}
    assert set(run.table("uncertainty")["rule"]) == {"otp", "rep-a"}
    computed.clear()
    toy.write(data, 1, seed=1)
    again(method=["gradcam", mine])
    own = {stage: computed[stage] for stage in ("index", "predict", "explain", "sample", "scores")}
    assert own == {"index": 3, "predict": 3, "explain": 6, "sample": 6, "scores": 6}


class World:
    """Everything that a user can change, and one method for each kind of change."""

    def __init__(self, root, seed):
        self.root, self.random, self.draws = root, random.Random(seed), np.random.default_rng(seed)
        toy.write(root / "images", 3, seed=seed, hard=1, masks=root / "masks")
        names = sorted(path.relative_to(root) for path in root.glob("images/*/*"))
        self.rows = [
            [name.as_posix(), name.parent.name, f"p{n}", "A"] for n, name in enumerate(names)
        ]
        self.module, self.options = toy.build(), {}
        self.values = {"scale": 1.0, "channel": 0, "gain": 1.0}
        self.transformed = seed % 2
        self.module.register_forward_hook(lambda _, __, logits: logits * self.values["scale"])

    def row(self):
        return self.random.choice(self.rows)

    def edit_pixels(self):
        Image.fromarray(toy.draw(self.draws, 0)[0]).save(self.root / self.row()[0])

    def edit_mask(self):
        name = self.row()[0].replace("images", "masks")
        Image.fromarray(toy.draw(self.draws, 0)[1]).save(self.root / name)

    def edit_label(self):
        row = self.row()
        row[1] = self.random.choice([name for name in toy.CLASSES if name != row[1]])

    def edit_patient(self):
        self.row()[2] = self.row()[2]

    def edit_column(self):
        self.row()[3] = self.random.choice("BC")

    def edit_by_adding(self):
        name = f"images/red/{self.random.random()}.png"
        Image.fromarray(toy.draw(self.draws, 0)[0]).save(self.root / name)
        self.rows.append([name, "red", name, "A"])

    def edit_by_removing(self):
        self.rows.remove(row := self.row())
        (self.root / row[0]).unlink()

    def edit_code(self):
        self.values["scale"] *= self.random.choice([-1, 0.9])

    def edit_method(self):
        self.values["channel"] = (self.values["channel"] + 1) % 3

    def edit_transform(self):
        self.values["gain"] *= 0.8

    def edit_rule(self):
        self.options["rule"] = self.random.choice(["otp", "rep-a"])

    def edit_weights(self):
        self.module[-1].bias.data[0] += 0.5

    def edit_setting(self):
        name = self.random.choice(["seed", "passes", "limit"])
        self.options[name] = self.random.randint(6, 8)

    def audit(self, out, only):
        table = pd.DataFrame(self.rows, columns=["image", "label", "patient", "site"])
        table.to_csv(self.root / "labels.csv", index=False)

        def mine(network, x, target):
            return x[:, self.values["channel"]]

        def transform(path):
            return self.values["gain"] * (hp.read_image(path) - 0.3) / 0.3

        options = {"method": ["gradcam", mine], "columns": ["site"], **self.options}
        model = toy.classifier(self.module)
        if self.transformed:
            model = hp.Classifier(self.module, classes=toy.CLASSES, size=32, transform=transform)
        else:
            options["masks"] = self.root / "masks"
        return audit(self.root / "labels.csv", self.root / out, model, only, **options)


def files(run):
    found = (path.relative_to(run.path) for path in run.path.rglob("*") if path.is_file())
    return {path for path in found if path.parts[0] != "parts"}


def figures(value):
    """The summary's leaves in order, but for those that hold seconds."""
    if isinstance(value, dict):
        kept = (value[key] for key in sorted(value) if key not in TIMED)
        return [leaf for entry in kept for leaf in figures(entry)]
    return (
        [leaf for entry in value for leaf in figures(entry)] if isinstance(value, list) else [value]
    )


# A folder keeps its guesses while the model is the same, with the counts of their first test.
TIMED = ("guesses", "timing", "seconds_per_mosaic", "text", "warning")
NAMES = ["check", "explain", "focus", "uncertainty"]


# The first world has masks, and the second a transform.
@pytest.mark.parametrize(
    ("seed", "kinds"),
    [
        (0, "mask label column by_adding code rule weights"),
        (1, "transform pixels patient by_removing method setting"),
    ],
    ids=["masks", "transform"],
)
def test_after_any_edit_a_reused_folder_equals_a_fresh_one_or_is_refused(tmp_path, seed, kinds):
    world, out = World(tmp_path, seed), "reused"
    edits = [f"edit_{kind}" for kind in kinds.split()]
    world.audit(out, NAMES)
    for step, edit in enumerate(world.random.sample(edits, len(edits))):
        getattr(world, edit)()
        only = world.random.sample(NAMES, 2)
        try:
            reused = world.audit(out, only)
        except hp.HeatproofError as error:
            assert "other settings" in str(error)
            assert edit in ("edit_weights", "edit_setting")
            world.audit(out := f"reused-{step}", only)
            continue
        if {"check", "labels"} & {*reused.summary["timing"]} == {"check"}:
            # The doubted labels rest on the model, and the other checks do not.
            assert edit in ("edit_code", "edit_transform", "edit_weights")
            reused = world.audit(out, ["check"])
        # What was kept from earlier commands must be current too.
        held = [name for name in NAMES if name in reused.summary["timing"]]
        rule = json.loads((reused.path / "manifest.json").read_text())["settings"]
        wanted, world.options["rule"] = (
            world.options.get("rule"),
            rule.get("uncertainty", {}).get("rule"),
        )
        fresh = world.audit(f"fresh-{step}", held)
        world.options["rule"] = wanted
        toy.assert_same_tables(reused.path, fresh.path, but="record", atol=1e-5)
        assert files(reused) == files(fresh), edit
        assert figures(reused.summary) == pytest.approx(figures(fresh.summary), abs=1e-4), edit
