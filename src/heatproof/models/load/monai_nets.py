"""MONAI's classifiers by name, such as "monai:DenseNet(init_features=16)".

A name and its arguments may come from a model folder that anyone edited. So the classes, their
arguments and the words in those are all taken from lists, and nothing is evaluated or fetched.
"""

import ast
import inspect
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from heatproof.errors import UsageError, first_line, nearest, some
from heatproof.models.class_names import ClassNames
from heatproof.models.origin import Origin
from heatproof.shapes import Size, sides

MONAI = "monai:"

_INSTALL = 'pip install "heatproof[monai]"'
_LONGEST_ARGUMENTS = 2_000
_MOST_WEIGHTS = 10**9
_MOST_LAYERS = 400
_DEPTHS = ("layers", "block_config", "num_layers", "num_res_units")
_WORD = re.compile(r"[A-Za-z0-9_+-]{0,40}")
# A shell takes the quotes from around a word, so a value needs none.
_BARE_WORD = re.compile(r"(?<![\w.'\"+-])[A-Za-z][\w-]*(?=\s*[,:)\]}])")
_CONSTANTS = {"true": "True", "false": "False", "none": "None", "null": "None"}
# They fetch weights or read a file.
_REFUSED = {"pretrained", "progress", "adv_prop"}


@dataclass(frozen=True)
class _Family:
    """The class that takes what its `members` pass on, and its words for the input and output."""

    base: str
    members: str
    channels: str = "in_channels"
    classes: str = "num_classes"
    size: str | None = None
    defaults: Mapping[str, Any] = field(default_factory=dict)


_FAMILIES = (
    _Family("DenseNet", "DenseNet121 DenseNet169 DenseNet201 DenseNet264", classes="out_channels"),
    _Family(
        "ResNet",
        "resnet10 resnet18 resnet34 resnet50 resnet101 resnet152 resnet200",
        channels="n_input_channels",
    ),
    _Family("SENet", "SENet154 SEResNet50 SEResNet101 SEResNet152 SEResNext50 SEResNext101"),
    _Family("EfficientNetBN", "", defaults={"model_name": "efficientnet-b0"}),
    _Family("ViT", "", size="img_size", defaults={"patch_size": 16, "classification": True}),
    _Family("Classifier", "", classes="classes", size="in_shape"),
)
_NETS = {name: family for family in _FAMILIES for name in (family.base, *family.members.split())}


def build_monai(
    name: str,
    *,
    size: Size,
    channels: int,
    classes: int,
    arguments: Mapping[str, Any] | None = None,
) -> tuple[nn.Module, dict[str, Any]]:
    """A network with random weights, and the JSON-safe `arguments` that build it again."""
    net, written = _parse(name)
    if arguments is not None and not isinstance(arguments, Mapping):
        raise UsageError(f"the arguments of {MONAI}{net} are not a table of names and values.")
    given = _plain(net, {**written, **(arguments or {})})
    decided = _decided(_NETS[net], size, channels, classes)
    for key, value in decided.items():
        if given.get(key, value) not in (value, *_same_as(value)):
            raise UsageError(
                f"{MONAI}{net} was given {key}={given[key]}, but the size, channels and classes "
                f"make it {value}; leave that argument out."
            )
    complete = {**_NETS[net].defaults, **given, **decided}
    _outline(net, complete)
    return _construct(net, complete), complete


def open_monai(
    name: str,
    size: Size | None,
    names: ClassNames | None,
    stored: Mapping[str, Tensor] | None,
    prefix: str | None = None,
) -> tuple[nn.Module, Origin]:
    """A network whose ends fit the `stored` weights, or else its arguments and the class names."""
    net, written = _parse(name)
    family, written = _NETS[net], _plain(net, written)
    if size is None:
        raise UsageError(
            f"{MONAI}{net} takes its number of axes from the size; give one like "
            "--size 32x64x64 for volumes, or --size 224 for flat images."
        )
    channels = written.get(family.channels, 1)
    classes = written.get(family.classes, len(names.names) if names else None)
    if stored is not None:
        channels, classes = _ends(net, written, size, stored, prefix or "")
    if classes is None:
        raise UsageError(f"{MONAI}{net} has no trained weights; give --weights, or --classes.")
    module, _ = build_monai(name, size=size, channels=channels, classes=classes)
    return module, Origin(MONAI + net, channels=channels, is_random=partial(bool, stored is None))


def _parse(name: str) -> tuple[str, dict[str, Any]]:
    word, bracket, rest = name.removeprefix(MONAI).partition("(")
    spellings = {net.lower(): net for net in _NETS}
    if (net := spellings.get(word.strip().lower())) is None:
        close = nearest(word.strip().lower(), list(spellings))
        close = re.sub(r"\w+", lambda found: spellings.get(found[0], found[0]), close)
        raise UsageError(f"MONAI has no classifier {word[:60]!r}; the nearest are {close}.")
    if not bracket:
        return net, {}
    try:
        quoted = _BARE_WORD.sub(_as_python, rest[:_LONGEST_ARGUMENTS])
        call = ast.parse(f"net({quoted}", mode="eval").body
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name) or call.args:
            raise ValueError("not one call with named arguments")
        return net, {str(one.arg): ast.literal_eval(one.value) for one in call.keywords}
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError) as error:
        raise UsageError(
            f"cannot read the arguments of {MONAI}{net}; give plain values by name, as in "
            "monai:DenseNet(init_features=16,block_config=(2,2))."
        ) from error


def _as_python(word: re.Match[str]) -> str:
    return _CONSTANTS.get(word[0].lower(), repr(word[0]))


def _plain(net: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """As JSON would give them back, once each is known to be harmless."""
    if fetching := [key for key in arguments if key in _REFUSED and arguments[key] is not False]:
        raise UsageError(
            f"{MONAI}{net} cannot be given {some(fetching)}, since nothing is downloaded or "
            "opened for it; give a file with --weights."
        )
    known = (_parameters(net) | _parameters(_NETS[net].base)) - _REFUSED
    for key in arguments.keys() - known - _REFUSED:
        raise UsageError(
            f"{MONAI}{net} has no argument {key!r}; the nearest are {nearest(str(key), known)}."
        )
    kept = {key: value for key, value in arguments.items() if key in known}
    try:
        text = json.dumps(kept, allow_nan=False)
        if len(text) > _LONGEST_ARGUMENTS:
            raise ValueError("they are too long")
        kept = json.loads(text)
        for value in _leaves(kept):
            if isinstance(value, str) and (not _WORD.fullmatch(value) or value == "device"):
                raise ValueError(f"{value[:40]!r} is not the name of an option")
        depths = _leaves([kept.get(key) for key in _DEPTHS])
        if sum(abs(depth) for depth in depths if isinstance(depth, int | float)) > _MOST_LAYERS:
            raise ValueError(f"they ask for over {_MOST_LAYERS} blocks")
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(
            f"cannot use the arguments of {MONAI}{net}: {first_line(error)}. Give numbers, "
            "single words and lists of them, or build the model in a file.py:factory."
        ) from error
    return kept


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _leaves(part)
    else:
        yield value


def _decided(family: _Family, size: Size, channels: int, classes: int) -> dict[str, Any]:
    if family.size == "in_shape":
        return {"in_shape": [channels, *size], family.classes: classes}
    decided = {"spatial_dims": len(size), family.channels: channels, family.classes: classes}
    return {**decided, family.size: list(size)} if family.size else decided


def _same_as(value: Any) -> list[Any]:
    """One number may stand for equal sides."""
    return value[:1] if isinstance(value, list) and len(set(value)) == 1 else []


def _ends(
    net: str, written: Mapping[str, Any], size: Size, stored: Mapping[str, Tensor], prefix: str
) -> tuple[int, int]:
    """The channels and classes of `stored`, from the tensors whose shapes follow those counts."""
    family = _NETS[net]

    def shapes(channels: int, classes: int) -> dict[str, torch.Size]:
        arguments = {**family.defaults, **written, **_decided(family, size, channels, classes)}
        return {key: one.shape for key, one in _outline(net, arguments).state_dict().items()}

    least = shapes(1, 1)

    def count(doubled: Mapping[str, torch.Size]) -> int:
        key = next(key for key in least if doubled[key] != least[key])
        found = [name for name in stored if f".{name}".endswith(f".{key}")]
        if not found:
            return 1  # loading says what the file lacks
        shape = stored[min(found, key=lambda name: (prefix not in name, len(name)))].shape
        if len(shape) != len(least[key]):
            raise UsageError(
                f"the weights are not those of {MONAI}{net} at size {sides(size)}; give --size "
                "three numbers for a model of volumes, and one or two for flat images."
            )
        axis = next(axis for axis, side in enumerate(least[key]) if side != doubled[key][axis])
        return max(shape[axis] // least[key][axis], 1)

    return count(shapes(2, 1)), count(shapes(1, 2))


def _outline(net: str, arguments: Mapping[str, Any]) -> nn.Module:
    """The network without memory for its weights."""
    with torch.random.fork_rng(devices=[]), torch.device("meta"):
        module = _construct(net, arguments)
    if sum(one.numel() for one in module.state_dict().values()) > _MOST_WEIGHTS:
        raise UsageError(f"{MONAI}{net} would have over {_MOST_WEIGHTS:,} weights; ask for fewer.")
    return module


def _construct(net: str, arguments: Mapping[str, Any]) -> nn.Module:
    offline = {"pretrained": False} if "pretrained" in _parameters(net) else {}
    options = {key: _with_tuples(value) for key, value in arguments.items()}
    build = getattr(_nets(), net)
    try:
        return build(**options, **offline)
    except ImportError as error:
        raise UsageError(
            f"{MONAI}{net} needs a further package: {first_line(error).rstrip('.')}; {_INSTALL}."
        ) from error
    except Exception as error:
        raise UsageError(
            f"MONAI cannot build {net}: {first_line(error).rstrip('.')}. Check its arguments, "
            f"as in {MONAI}{net}(name=value), and --size."
        ) from error


def _with_tuples(value: Any) -> Any:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


def _parameters(net: str) -> set[str]:
    return set(inspect.signature(getattr(_nets(), net)).parameters) - {"kwargs"}


def _nets() -> Any:
    try:
        from monai.networks import nets
    except ImportError as error:
        raise UsageError(f"{MONAI}NAME needs MONAI: {_INSTALL}.") from error
    return nets
