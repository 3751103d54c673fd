"""What each command does with its arguments. The library loads only once one is run."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import heatproof
from heatproof.analyses import ANALYSES
from heatproof.analyses.shortcuts import CUES, WORDS_MODEL
from heatproof.cli import options as flag
from heatproof.cli.conditions import Condition
from heatproof.errors import UsageError
from heatproof.evidence.analysis import Analysis
from heatproof.evidence.options import BOX_SIZE, EXPECTED, MASKS
from heatproof.flags import Flag, flags_of

CONDITION_HELD = 3


@dataclass(frozen=True)
class Command:
    """`run` takes the argument and the flags that were given, and returns the exit status."""

    name: str
    help: str
    argument: Flag | None
    panels: Mapping[str, Sequence[Flag]]
    run: Callable[..., int]


def _reported(job: Callable[..., Any], **given: Any) -> int:
    """Run a job that writes a run folder, print what it found, and apply --fail-if."""
    conditions = [Condition.parse(text) for text in given.pop("fail_if", [])]
    as_json = given.pop("json", False)
    run = job(**given)
    from heatproof.cli.printing import print_failures, print_run

    if as_json:
        print(json.dumps(run.summary, indent=2))
    else:
        print_run(run)
    failures = [why for condition in conditions if (why := condition.failure(run.summary))]
    print_failures(failures)
    return CONDITION_HELD if failures else 0


def _audit(**given: Any) -> Any:
    alone = [(analysis.name,) for analysis in ANALYSES if analysis.models == "none"]
    if "model" not in given and given.get("only") not in [*alone, ("evaluate",)]:
        raise UsageError("give --model; `heatproof check` examines data without one.")
    if "model" not in given and "weights" in given:
        raise UsageError("--weights needs the --model that they are for.")
    return heatproof.audit(**given)


def _demo(**given: Any) -> int:
    from heatproof.api.demo import FOLDER, demo
    from heatproof.api.demo_folder import REPAIR
    from heatproof.cli.printing import print_run

    _reported(demo, **given)
    repaired = Path(given.get("out", FOLDER), REPAIR)
    if repaired.exists() and not given.get("json"):
        print_run(heatproof.open_run(repaired))
    return 0


def _compare(runs: list[str], **given: Any) -> Any:
    return heatproof.compare(*runs, **given)


def _review(**given: Any) -> Any:
    return heatproof.review(**given)


def _repair(**given: Any) -> Any:
    if missing := [name for name in ("model", "cues") if name not in given]:
        raise UsageError(f"give --{missing[0]}: repair takes a model and the run that audited it.")
    return heatproof.repair(**given)


def _train(no_pretrained: bool = False, **given: Any) -> int:
    as_json = given.pop("json", False)
    folder = heatproof.train(pretrained=not no_pretrained, **given)
    from heatproof.cli.printing import print_training

    print_training(folder, as_json)
    return 0


def _report(run: str, out: str | None = None, no_images: bool = False, **given: Any) -> int:
    from heatproof.cli.printing import print_run

    opened = heatproof.open_run(run)
    path = out and Path(out)
    if path and path.suffix.lower() not in (".html", ".htm"):
        path /= "report.html"
    chosen = {name: bool(given.get(name)) for name in ("keep_class_names", "pages")}
    written = opened.write_report(path or None, no_images=no_images, **chosen)
    if given.get("json"):
        print(json.dumps(opened.summary, indent=2))
    else:
        print_run(opened, written)
    return 0


_DATA = Flag("data", str, "An image, a folder of images, class or split folders, or a label file.")
_RUN = Flag("run", str, "A run folder.")


def _panels(own: Sequence[Flag]) -> dict[str, Sequence[Flag]]:
    of_model = flag.model_flags()
    own = [one for one in own if one not in of_model]
    return {
        "Model": (*of_model, *flag.named("predictions")),
        "Analysis": (*own, *flag.named("positive_class", "negative_class", "preset", "seed")),
        "Data": flag.data_flags(),
        "Output": flag.OUTPUT_FLAGS,
        "Hardware": flag.hardware_flags(),
    }


def _alone(analysis: Analysis) -> Command:
    panels = _panels(flags_of(analysis.options))
    if analysis.models == "none":
        size = replace(
            *flag.named("size"),
            help="The model's input. With three numbers, volumes are checked whole.",
        )
        panels["Model"] = [size if one.name == size.name else one for one in panels["Model"]]
    run = partial(_reported, _audit, only=(analysis.name,))
    return Command(analysis.name, str(analysis.help), _DATA, panels, run)


def commands() -> list[Command]:
    named = [analysis for analysis in ANALYSES if analysis.help]
    listed = ", ".join(analysis.name for analysis in named)
    only = replace(*flag.named("only"), help=f"Some of {listed}.")
    every = {own.name: own for analysis in ANALYSES for own in flags_of(analysis.options)}
    audit = Command(
        "audit",
        "Every analysis that applies, in one report.",
        _DATA,
        _panels([only, *every.values()]),
        partial(_reported, _audit),
    )
    return [_DEMO, audit, *map(_alone, named), *_OTHERS]


_DEMO = Command(
    "demo",
    "Draw phantoms, plant a shortcut, train a small network, audit and repair it.",
    None,
    {"Options": (flag.OUT, flag.JSON, *flag.named("seed", "device"))},
    _demo,
)
_OTHERS = (
    Command(
        "train",
        "Fine-tune a model into a folder that every command takes as --model.",
        _DATA,
        {
            "Training": (*flag.TRAINING_FLAGS, *flag.named("batch_size", "seed", "device")),
            "Data": flag.data_flags(),
            "Output": (flag.OUT, flag.JSON),
        },
        _train,
    ),
    Command(
        "repair",
        "Train a run's shortcuts out of a copy of the model, and test that they are gone.",
        _DATA,
        {
            "Model": flag.model_flags(),
            "Repair": (
                replace(CUES, help="The run whose confirmed shortcuts are trained out."),
                flag.FINDING,
                replace(EXPECTED, help="A kind of cue or an attribute to leave alone. Repeatable."),
                WORDS_MODEL,
                replace(
                    MASKS, help="Masks or boxes of the findings, so that none is taken for a mark."
                ),
                BOX_SIZE,
                replace(
                    flag.EPOCHS, help="Passes over the training images (default by their number)."
                ),
                flag.LEARNING_RATE,
                *flag.named("batch_size", "seed", "device"),
            ),
            "Data": flag.data_flags(),
            "Output": flag.OUTPUT_FLAGS,
        },
        partial(_reported, _repair),
    ),
    Command(
        "compare",
        "Compare one model's settings with each other, or two models.",
        Flag("runs", list[str], "Run folders; of two models, the earlier one first."),
        {"Output": flag.OUTPUT_FLAGS},
        partial(_reported, _compare),
    ),
    Command(
        "review",
        "List the cases that a person should look at, and bound the errors in the rest.",
        _RUN,
        {"Threshold": flag.REVIEW_FLAGS, "Output": flag.OUTPUT_FLAGS},
        partial(_reported, _review),
    ),
    Command(
        "report",
        "Write a run's report anew; it needs neither the data nor the model.",
        _RUN,
        {
            "Output": (
                Flag("out", str, "A folder or an .html file; by default in the run.", "PATH"),
                flag.JSON,
                flag.NO_IMAGES,
                Flag("keep_class_names", bool, "With --no-images: name the classes all the same."),
                Flag("pages", bool, "Also write a folder of pages with every case's pictures."),
            )
        },
        _report,
    ),
)
