"""Runs the pages' code blocks and the docstrings' examples on the files that the tutorial uses."""

import doctest
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import toy
import typer
from PIL import Image
from time_savers import few_cases, no_charts, no_near_copies  # noqa: F401

import heatproof as hp
from heatproof.cli.main import _application, main
from heatproof.models.classifier import details, fingerprint
from heatproof.session import with_models
from heatproof.training.recipes import choose_recipe

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CLASSES = ["glioma", "healthy", "meningioma"]


def blocks(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module", autouse=True)
def less_of_the_same():
    """One epoch, few mosaics and short curves. Pages share a test of the guesses."""
    found, check = {}, with_models.check_guesses

    def checked_once(model, data, scope, hardware, terminal, earlier):
        key = fingerprint(model), *sorted(details(model).stated), *(one.id for one in data.items)
        found[key] = check(model, data, scope, hardware, terminal, earlier or found.get(key))
        return found[key]

    def one_epoch(*name, **changes):
        return replace(choose_recipe(*name, **changes), epochs=1)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(with_models, "check_guesses", checked_once)
        patch.setattr("heatproof.api.train.choose_recipe", one_epoch)
        patch.setattr("heatproof.analyses.focus.work._QUICK_MOSAICS", 12)
        patch.setattr("heatproof.analyses.focus.faithfulness._STEPS", {"quick": 2, "full": 2})
        yield


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("docs"), np.random.default_rng(0)
    rows = ["image,label,split,patient"]
    for number in range(24):
        name = f"scans/{CLASSES[number % 3]}/{number // 3}.png"
        rows.append(f"{name},{CLASSES[number % 3]},{'test' if number < 15 else 'train'},p{number}")
        for path in (root / name, root / f"new-scans/{number}.png"):
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(toy.draw(random, number % 3)[0]).save(path)
    (root / "labels.csv").write_text("\n".join(rows))
    [network] = [code for _, code in blocks(ROOT / "docs/tutorial.md") if "# net.py" in code]
    (root / "net.py").write_text(network)
    exec(network, names := {})
    for seed, name in enumerate(("best.pt", "next.pt")):
        torch.manual_seed(seed)
        torch.save(names["build"]().state_dict(), root / name)
    model = hp.load_model(f"{root}/net.py:build", weights=root / "best.pt", size=32)
    hp.audit(root / "scans", model, out=root / "runs/scans", method="gradcam", **toy.QUIET)
    return root


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_the_examples_run(page, workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(workspace, tmp_path / "work"))
    names = {}
    for language, code in blocks(page):
        if language == "python":
            exec(code, names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            program, *words = shlex.split(line, comments=True) or [None]
            assert program is None or (program, main(words)) == ("heatproof", 0), line


@pytest.mark.parametrize("name", hp.__all__)
def test_the_docstrings_examples_run(name, workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(workspace, tmp_path / "work"))
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    # A class's methods are found with it.
    for test in doctest.DocTestFinder().find(getattr(hp, name), globs={"hp": hp, "torch": torch}):
        runner.run(test)
    assert runner.failures == 0
    assert runner.tries or name == "HeatproofError"


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_every_public_name_and_flag_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    commands = typer.main.get_command(_application()).commands.values()
    flags = {one.opts[0] for command in commands for one in command.params}
    assert [flag for flag in flags if flag.startswith("--") and flag not in text] == []
    reference = (ROOT / "docs/reference.md").read_text()
    assert [name for name in hp.__all__ if f"`{name}" not in reference] == []
