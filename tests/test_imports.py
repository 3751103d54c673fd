import shutil
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pandas as pd


def test_no_import_goes_in_a_circle_even_inside_a_function_or_for_types():
    graph = grimp.build_graph("heatproof", cache_dir=None)
    # The package itself holds the version, and imports its public names only on first use.
    modules = graph.modules - {"heatproof"}
    imports = {module: graph.find_modules_directly_imported_by(module) for module in modules}
    assert set(TopologicalSorter(imports).static_order()) >= modules


_RUN_EACH = """
import sys
import matplotlib.figure, matplotlib.layout_engine
from heatproof.cli.main import main

# Drawing takes most of the time, and is Matplotlib's own affair.
matplotlib.figure.Figure.draw = lambda *_: None
matplotlib.layout_engine.ConstrainedLayoutEngine.execute = lambda *_: None
for command in sys.argv[1:]:
    assert main(command.split()) == 0, command
    assert "torch" not in sys.modules, command
"""


def test_a_command_that_needs_no_model_does_not_import_torch(tmp_path):
    fixtures = Path(__file__).parent / "fixtures"
    shutil.copytree(fixtures / "format-3/audit", tmp_path / "audit")
    shutil.copytree(fixtures / "release-0.2.0/compare-models", tmp_path / "pair")
    shutil.copytree(fixtures / "format-1/images", tmp_path / "images")
    picture = next((tmp_path / "images").rglob("*.png"))
    shutil.copy(picture, picture.with_stem("copy"))
    cases = [(f"{n}.png", ("ill", "well")[n % 2], 0.7 - 0.4 * (n % 2)) for n in range(20)]
    table = pd.DataFrame(cases, columns=["image", "label", "ill"])
    table[["image", "label"]].to_csv(tmp_path / "labels.csv", index=False)
    table[["image", "ill"]].to_csv(tmp_path / "scores.csv", index=False)
    commands = [
        "audit --help",
        "evaluate labels.csv --predictions scores.csv --expected tone",
        "check images",
        "report audit",
        "report pair",
        "review audit",
        "compare audit",
    ]
    subprocess.run([sys.executable, "-c", _RUN_EACH, *commands], cwd=tmp_path, check=True)
