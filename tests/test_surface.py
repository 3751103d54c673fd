"""What the docs of release 0.2.0 show, and so what a program may rely on. Additions pass."""

import inspect
from pathlib import Path

import numpy as np
import pytest
import toy
import typer
import write_stored_runs
from cued_images import gullible
from PIL import Image
from time_savers import no_guesses  # noqa: F401
from write_stored_runs import SMALL

import heatproof as hp
from heatproof.cli.main import _application

STORED = Path(__file__).parent / "fixtures/release-0.2.0"

MODEL = (
    "classes head features layer size mean std preprocess transform task output threshold z-score "
    "orientation spacing "
)
WEIGHTS = "weights weights-prefix prompts allow-pickle "
DATA = (
    "split limit images image-column label-column split-column label-pattern group columns "
    "slice-axis intensity-range blank-labels uncertain-labels "
)
AUDIT = (
    "model out only preset seed predictions inputs method target vary dropout passes rule "
    "discard-dissent npz export mosaics-per-class slow-mosaics negative-class removal save-mosaics "
    "masks box-size patches cues expected operating-point device batch-size max-memory precision "
    "workers ray-address no-images "
)
OUTPUT = "out json no-images fail-if "
FLAGS = {
    "demo": "out",
    "audit": AUDIT + MODEL + WEIGHTS + DATA + OUTPUT,
    "check": "model " + MODEL + DATA + OUTPUT,
    "evaluate": "model predictions operating-point " + MODEL + DATA + OUTPUT,
    "explain": "model method target npz export " + MODEL + DATA + OUTPUT,
    "uncertainty": "method vary dropout passes rule discard-dissent npz masks " + MODEL + OUTPUT,
    "focus": "method mosaics-per-class slow-mosaics removal save-mosaics masks " + MODEL + OUTPUT,
    "bias": "model method target patches cues expected " + MODEL + DATA + OUTPUT,
    "repair": "model cues finding expected epochs learning-rate batch-size " + MODEL + OUTPUT,
    "train": "model out recipe size preprocess epochs batch-size learning-rate validation "
    "random-split no-pretrained weights z-score orientation spacing frozen task classes " + DATA,
    "compare": OUTPUT,
    "review": "calibration max-error max-missed confidence score " + OUTPUT,
    "report": "out json no-images keep-class-names pages",
}
# The parameters by place, then those by keyword.
CALLS = {
    "load_model": ("name", MODEL + WEIGHTS),
    "Classifier": ("module", MODEL),
    "read_image": ("path", "frame axis intensity_range"),
    "show": ("model paths method target", "extra seed device"),
    "explain": ("model x method target", "extra seed device batch_size"),
    "sample": ("model x method", "extra dropout passes seed target device batch_size"),
    "consensus": ("heatmaps probabilities label rule", "discard_dissent"),
    "focus_score": ("heatmap is_target", ""),
    "audit": ("data model", "out only report no_images progress"),
    "compare": ("runs", "out report no_images"),
    "review": ("run calibration", "max_error max_missed confidence score out report no_images"),
    "repair": ("data model", "cues out report no_images progress"),
    "open_run": ("path", ""),
    "train": ("data model", "out recipe size epochs batch_size learning_rate validation"),
}
# By run and path, the keys there. A path goes through the first entry of a list.
SUMMARIES = {
    "audit": "data model notes skipped not_run outdated performance reliance bias_search "
    "shortcut_search timing tables listing",
    "audit.model": "classes layer preprocessing warnings",
    "audit.check": "images distinct leaked_images metadata findings",
    "audit.check.leaked": "exact near group",
    "audit.classification": "images accuracy low high balanced_accuracy chance commonest_share "
    "training_images warning slices",
    "audit.evaluate": "classes exclusive thresholds operating_point lead splits concerns gaps "
    "gap_tests too_few ranges folds",
    "audit.explain": "method images empty",
    "audit.explain.exports": "images unseen most_unseen",
    "audit.focus": "method mosaics undefined mean low high stopped_early forwards "
    "seconds_per_mosaic error layouts randomised layers",
    "audit.verdict": "trusted advised winner leaders looks_elsewhere weak_model text methods "
    "differences",
    "audit.faithfulness": "method control images deletion insertion",
    "audit.faithfulness.gap": "mean control lead low high",
    "audit.localisation": "method control images mask_share sizes inside pointing",
    "audit.localisation.auprc": "mean control lead low high",
    "audit.stability": "method source dropout images samples map_correlation low high control "
    "holding unmeasured flipped",
    "audit.uncertainty": "method source shown dropout rule images flipped map_correlation spread "
    "maps area_shares rule_errors errors_found on_masks",
    "audit.study": "chosen text choices",
    "audit.shortcuts": "kind target source effect low high confirmed prevalence accuracy_cost",
    "audit.bias": "target source effect low high confirmed",
    "compare.runs": "name model warnings",
    "compare.runs.warnings": "topic status text advice",
    "compare": "shortcut_changes",
    "compare.models": "images changed newly_wrong newly_right focus maps",
    "compare.models.accuracy": "first second difference low high",
    "review.review": "score threshold images accepted_share to_review calibration_images left_out "
    "errors_found text skipped unscored not_predicted",
}
TABLES = {
    "audit": "index check copies scans scan_maps predictions confusion classes performance curves "
    "probabilities overlays mosaics focus focus_classes faithfulness localisation stability "
    "uncertainty consensus_confusion consensus_classes risk_coverage cases study study_pairs "
    "shortcuts shortcut_swaps bias bias_patches bias_trials bias_images "
    "doubted_labels",
    "compare": "performance_changes changes class_changes focus_changes",
    "review": "review",
}
COLUMNS = {
    "audit.index": "id label split group pixel_hash",
    "audit.doubted_labels": "id label suggested score doubted",
    "audit.scans": "id file place",
    "audit.scan_maps": "id file place",
    "audit.predictions": "unit leak",
    "audit.performance": "class split level column value metric estimate low high cases positives "
    "units reason chose_threshold",
    "audit.focus": "layout focus",
    "audit.uncertainty": "dropout flag record",
    "audit.consensus_classes": "source",
    "review.review": "rank id review predicted label flipped picture sampled skipped split",
}


def lacking(names, present):
    return [name for name in names.split() if name not in present]


def test_commands_have_their_flags():
    commands = typer.main.get_command(_application()).commands
    for name, flags in FLAGS.items():
        assert not lacking(flags, [one.opts[0].lstrip("-") for one in commands[name].params]), name


def test_functions_have_their_parameters():
    assert issubclass(hp.HeatproofError, Exception)
    for name, (by_place, keywords) in CALLS.items():
        parameters = list(inspect.signature(getattr(hp, name)).parameters)
        assert parameters[: len(by_place.split())] == by_place.split(), name
        assert not lacking(keywords.replace("-", "_"), parameters), name


def test_every_flag_of_audit_is_a_keyword():
    keywords = dict.fromkeys((AUDIT + MODEL + WEIGHTS + DATA).replace("-", "_").split(), 1)
    # An unknown keyword stops the call before any work, and is named with all other such.
    with pytest.raises(hp.HeatproofError, match="has no option unheard_of;"):
        hp.audit("absent", unheard_of=1, **keywords)


def test_what_is_returned_has_its_attributes():
    model = toy.classifier()
    samples = hp.sample(model, model.prepare([toy.draw(np.random.default_rng(0), 0)[0]]), passes=2)
    result = hp.consensus(samples.heatmaps[0], samples.probabilities[0])
    run = hp.open_run(STORED / "review")
    assert not lacking("module classes layer size prepare predict", dir(model))
    assert not lacking("heatmap probabilities order reference margin flag", dir(result))
    assert not lacking("flipped regions areas", dir(result))
    assert not lacking("path summary tables table figures figure write_report", dir(run))
    keywords = inspect.signature(run.write_report).parameters
    assert not lacking("path no_images keep_class_names pages", keywords)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The model and the images of the stored audit, with its cues."""
    root = tmp_path_factory.mktemp("surface")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        write_stored_runs.write_data()
    (root / "masks/images/val/light").mkdir(parents=True)
    for number in range(4):
        mask = Image.fromarray(np.pad(np.ones((8, 8), bool), (4, 20)))
        mask.save(root / f"masks/images/val/light/00{number}.png")
    options = {"masks": root / "masks", "cues": STORED / "audit", "export": True, **SMALL}
    options |= {"rule": ["rep", "otp"], "columns": ["site"], "out": root / "audit"}
    audit = hp.audit(root / "labels.csv", write_stored_runs.fooled(), **options)
    model, options = gullible(), {"only": ["evaluate", "focus"], "out": root / "second", **SMALL}
    second = hp.audit(root / "labels.csv", model, **options)
    return {
        "audit": audit,
        "compare": hp.compare(audit, second, out=root / "compare", report=False),
        "review": hp.review(audit, out=root / "review", report=False),
    }


def test_summaries_have_their_keys(runs):
    lost = {}
    for path, keys in SUMMARIES.items():
        kind, *steps = path.split(".")
        found = runs[kind].summary
        for step in steps:
            found = found[step][0] if isinstance(found[step], list) else found[step]
        lost[path] = lacking(keys, found)
    assert {path: keys for path, keys in lost.items() if keys} == {}


def test_tables_are_there_with_their_columns(runs):
    for kind, names in TABLES.items():
        assert not lacking(names, runs[kind].tables)
    for path, columns in COLUMNS.items():
        kind, name = path.split(".")
        assert not lacking(columns, runs[kind].table(name)), path


def test_the_release_s_cues_have_the_effect_that_they_had(runs):
    shortcuts = runs["audit"].summary["shortcuts"]
    given = {one["kind"]: one["effect"] for one in shortcuts if one["origin"] == "cues"}
    then = {
        one["kind"]: one["effect"] for one in hp.open_run(STORED / "audit").summary["shortcuts"]
    }
    assert given == pytest.approx(then, abs=0.15)
