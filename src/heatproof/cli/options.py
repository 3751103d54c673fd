"""The flags of the command line by panel, and those that no dataclass of options declares."""

from typing import Any

from heatproof.data.options import DataOptions
from heatproof.errors import UsageError
from heatproof.evidence.options import Scope, Workers
from heatproof.flags import Flag, dashed, flags_of
from heatproof.models.options import FramingOptions, Hardware, ModelOptions, WeightOptions


def converted(flag: Flag, value: Any) -> Any:
    try:
        return flag.convert(value)
    except (TypeError, ValueError):
        raise UsageError(
            f"cannot read {dashed(flag.name)} {value!r}; write it as {flag.metavar}."
        ) from None


def named(*names: str) -> list[Flag]:
    declared = {flag.name: flag for flag in flags_of(Scope, ModelOptions, WeightOptions, Hardware)}
    return [declared[name] for name in names]


def model_flags() -> list[Flag]:
    """--output is shown with the data's, since a predictions file has it too."""
    own = [flag for flag in flags_of(WeightOptions, ModelOptions) if flag.name != "output"]
    return [MODEL, *own]


def data_flags() -> list[Flag]:
    return [*named("split", "limit"), *flags_of(DataOptions)]


def hardware_flags() -> list[Flag]:
    return flags_of(Hardware, Workers)


_MODELS = (
    "A timm name, torchvision:NAME, hf:ID, monai:NAME, file.py:factory, or what `train` wrote."
)
MODEL = Flag("model", list[str], _MODELS, "M")

OUT = Flag("out", str, "The folder to write; the same command resumes in it.", "DIR")
JSON = Flag("json", bool, "Print the summary alone on stdout, as JSON.")
NO_IMAGES = Flag(
    "no_images", bool, "A report with no pixels, and no names of files, patients or classes."
)
FAIL_IF = Flag("fail_if", list[str], "Exit with 3 if, say, 'focus.gradcam.low<0.7'.", "CONDITION")
OUTPUT_FLAGS = (OUT, JSON, NO_IMAGES, FAIL_IF)

EPOCHS = Flag("epochs", int, "Passes over the training images (default 5).", "N")
LEARNING_RATE = Flag("learning_rate", float, "AdamW's learning rate.", "RATE")
FINDING = Flag(
    "finding",
    list[str],
    "Repair only this finding of the run, by its number or its attribute's name. It may be a "
    "suspected one. Repeatable.",
    "N",
)
TRAINING_FLAGS = (
    Flag("model", str, "A timm name, torchvision:NAME, hf:ID or monai:NAME.", "M"),
    Flag("frozen", bool, "Leave the backbone as it is, and fit a linear head to its embeddings."),
    Flag(
        "task",
        str,
        "ordinal or ordinal-conditional for grades, regression for a number, or classes.",
        "TASK",
        str.lower,
    ),
    Flag("classes", str, "The labels in the model's order; of grades, the lowest first.", "A,B,C"),
    Flag("recipe", str, "`thesis`: XCiT, 512, pad, 50 epochs, batch 8, 1e-5.", "NAME"),
    *flags_of(FramingOptions),
    EPOCHS,
    LEARNING_RATE,
    Flag("validation", float, "The share of each class held out (default 0.15).", "SHARE"),
    Flag("random_split", bool, "Hold out at random, even if that parts copies and patients."),
    Flag("no_pretrained", bool, "Start from random weights."),
    Flag("weights", str, "A safetensors file or a checkpoint to start from.", "FILE"),
)
REVIEW_FLAGS = (
    Flag("calibration", str, "A labelled run of the same model; by default RUN itself.", "RUN"),
    Flag("max_error", float, "The tolerated error among accepted cases (default 0.05).", "SHARE"),
    Flag("max_missed", list[str], "Bound a class's misses, as in melanoma=0.02.", "CLASS=SHARE"),
    Flag("confidence", float, "How sure the bounds are (default 0.95).", "SHARE"),
    Flag("score", str, "What to rank by (default confidence), or `auto`.", "NAME"),
)
