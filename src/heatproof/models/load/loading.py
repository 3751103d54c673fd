"""From a model's name to a Classifier."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from heatproof.data.preprocessing import Preprocessing
from heatproof.errors import HeatproofError, UsageError, first_line
from heatproof.flags import read_options, refuse_unknown, stated, with_keywords
from heatproof.models.class_names import read_class_names
from heatproof.models.classifier import Classifier
from heatproof.models.fitted.reading import read_fitted_head
from heatproof.models.load import hugging_face
from heatproof.models.load.adapters import find_adapter, open_adapter
from heatproof.models.load.backbones import open_backbone, without_head
from heatproof.models.load.checkpoints import load_weights
from heatproof.models.load.libraries import TIMM_FOLDER, TIMM_SOURCES, build_architecture
from heatproof.models.load.monai_nets import MONAI, build_monai, open_monai
from heatproof.models.load.prompts import open_with_prompts
from heatproof.models.load.recognising import is_model_folder, is_timm_folder, refuse_as_model
from heatproof.models.load.weight_files import stored_tensors
from heatproof.models.options import ModelOptions, WeightOptions
from heatproof.models.origin import Origin
from heatproof.models.run.borrowing import unwrap
from heatproof.models.run.with_head import WithHead, as_backbone
from heatproof.models.user_code import UserFunction
from heatproof.models.variants import with_recipe
from heatproof.shapes import read_size


@with_keywords(WeightOptions, ModelOptions)
def load_model(name: str | Path, **given: Any) -> Classifier:
    """A classifier with its published preprocessing and class names.

    Args:
        name: A timm name, "torchvision:NAME", "hf:ID", "monai:NAME", "file.py:factory", a timm,
            Hugging Face or peft folder, or a folder that `train` wrote.
        weights: A safetensors file or a checkpoint, used instead of the published weights; or
            an adapter that peft saved, added to them.
        classes: Names, "a,b,c", or a text file with one name a line.
        weights_prefix: Which set to take from a checkpoint that holds several.
        prompts: Makes SigLIP or CLIP a classifier of `classes`, as in "a photo of a {}".
        allow_pickle: Read a checkpoint or a head that holds Python objects. This can run any code.

    The other options are those of `Classifier`, and override what the model publishes.

    Example:
        >>> model = hp.load_model("net.py:build", weights="best.pt", classes="a,b,c", size=32)
        >>> model.classes, model.size
        (['a', 'b', 'c'], (32, 32))
    """
    refuse_unknown("load_model", given, WeightOptions, ModelOptions)
    stored, options = read_options(WeightOptions, given), read_options(ModelOptions, given)
    needs_weights = stored.weights_prefix is not None or (
        stored.allow_pickle and options.head is None
    )
    if stored.weights is None and needs_weights:
        raise UsageError("--weights-prefix and --allow-pickle apply to a file; give --weights.")
    if options.head is not None and stored.prompts is not None:
        raise UsageError("prompts take the place of a head; give --head or --prompts, not both.")
    name = _absolute(str(name))
    file = None if stored.weights is None else Path(stored.weights).expanduser().resolve()
    # Read now, so that a worker in another directory needs none of these files.
    classes = None if options.classes is None else read_class_names(options.classes)
    keywords = stated(options) | {"classes": classes}
    head = None if options.head is None else read_fitted_head(options.head, stored.allow_pickle)
    if isinstance(options.transform, str):
        keywords["transform"] = UserFunction(options.transform)
    if isinstance(options.layer, str) and is_timm_folder(Path(name)):
        keywords["layer"] = options.layer.removeprefix("timm_model.")  # in transformers' wrapper
    # Seeded, so that every worker builds the same model even from a factory of random weights.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        grid = None if options.size is None else read_size(options.size)
        transformed = options.transform is not None
        if adapter := find_adapter(name, file):
            if stored.prompts is not None:
                raise UsageError(
                    "--prompts takes a whole model, not an adapter; give the folder that "
                    "merge_and_unload().save_pretrained() writes, with its processor."
                )
            build = partial(_build, pretrained=True, size=grid, transformed=transformed)
            module, origin = open_adapter(*adapter, build, transformed=transformed, names=classes)
        elif stored.prompts is not None:
            module, origin = open_with_prompts(name, stored.prompts, classes, transformed)
        elif name.startswith(MONAI):
            tensors = None if file is None else stored_tensors(file, stored.allow_pickle)
            module, origin = open_monai(name, grid, classes, tensors, stored.weights_prefix)
        else:
            module, origin = _build(name, file is None, grid, transformed, head is not None)
    if head is not None and (adapter or name.startswith(MONAI) or origin.split is not None):
        module = without_head(module)
    if file is not None and adapter is None:
        if head is not None and stored.weights_prefix is None and _holds_both(file):
            whole = WithHead(as_backbone(module), "pooled", head.layer())
            origin = _with_weights(whole, origin, file, None, False)
            head = head.with_layer(whole.head, f"{file.name} has its own head, which is used.")
        else:
            origin = _with_weights(module, origin, file, stored.weights_prefix, stored.allow_pickle)
    keywords["head"] = head
    module.eval()
    recipe = partial(load_model, name, **stated(stored) | {"weights": file}, **keywords)
    return with_recipe(Classifier(module, **keywords, _origin=origin), recipe)


def as_classifier(model: Classifier | nn.Module | str | Path) -> Classifier:
    if isinstance(model, str | Path):
        return load_model(model)
    return model if isinstance(model, Classifier) else Classifier(model)


def build_backbone(
    name: str, *, classes: int, size: tuple[int, ...], pretrained: bool, channels: int | None = None
) -> tuple[nn.Module, Preprocessing]:
    """A timm or torchvision model with a new head, and its published preprocessing at `size`.

    MONAI's start from random weights, whatever `pretrained` says, and take `channels` (or one)
    with values from 0 to 1.
    """
    if name.startswith(MONAI):
        module, _ = build_monai(name, size=size, channels=channels or 1, classes=classes)
        return module, Preprocessing(size, "resize", (0,), (1,), channels or 1)
    if len(size) == 3:
        raise UsageError(f"{name} takes flat images; for volumes give one like monai:resnet10.")
    if (
        name.startswith((hugging_face.PREFIX, *TIMM_SOURCES))
        or ".py:" in name
        or Path(name).is_dir()
    ):
        raise UsageError(
            f"{name} cannot be trained here; give a timm name, torchvision:NAME or monai:NAME."
        )
    module, origin = build_architecture(name, pretrained=pretrained, size=size, classes=classes)
    # The folder that training writes can hold only a description.
    return module, replace(
        origin.preprocessing or Preprocessing(), size=size, mode="crop", framer=None
    )


def _absolute(name: str) -> str:
    """`name` as a worker in another directory would need it."""
    if name.startswith(MONAI):
        return name
    if ".py:" in name:
        return UserFunction(name).reference
    path = Path(name.removeprefix(hugging_face.PREFIX).removeprefix(TIMM_FOLDER)).expanduser()
    if name and is_model_folder(path):
        return str(path.resolve())
    return name


def _build(
    name: str, pretrained: bool, size: tuple[int, ...] | None, transformed: bool, bare: bool = False
) -> tuple[nn.Module, Origin]:
    """`bare` asks for a library's model without its head."""
    path, architecture = Path(name), open_backbone if bare else build_architecture
    if ".py:" in name:
        return _from_factory(UserFunction(name), pretrained)
    if (path / "model.json").is_file():
        from heatproof.models.load.folder import open_model

        return open_model(path)
    if is_timm_folder(path):
        return architecture(TIMM_FOLDER + name, pretrained=pretrained)
    if name.startswith(hugging_face.PREFIX) or (path / "config.json").is_file():
        build = open_backbone if bare else hugging_face.build_hugging_face
        return build(name, pretrained=pretrained, transformed=transformed)
    refuse_as_model(name)
    if size is not None and len(size) == 3:
        raise UsageError(f"{name} takes flat images; give --size two numbers, or a 3-D model.")
    return architecture(name, pretrained=pretrained, size=size)


def _from_factory(factory: UserFunction, has_own_weights: bool) -> tuple[nn.Module, Origin]:
    name = factory.__name__
    try:
        module = factory()
    except HeatproofError:
        raise
    except Exception as error:
        raise UsageError(
            f"{name} failed: {type(error).__name__}: {first_line(error).rstrip('.')}. "
            "It must build the model when called with no arguments."
        ) from error
    if not isinstance(module, nn.Module):
        raise UsageError(f"{name} gave a {type(module).__name__}; it must give a torch.nn.Module.")
    is_random = partial(_builds_other_weights, factory, module) if has_own_weights else None
    return unwrap(module), Origin(name, is_random=is_random)


def _builds_other_weights(factory: UserFunction, module: nn.Module) -> bool:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(1)
        pairs = zip(module.parameters(), factory().parameters(), strict=False)
    return any(not torch.equal(ours.cpu(), theirs.cpu()) for ours, theirs in pairs)


def _holds_both(file: Path) -> bool:
    """A backbone and its head, as `repair` writes them."""
    keys = stored_tensors(file, False).keys() if file.suffix == ".safetensors" else set()
    return {key for key in keys if not key.startswith("backbone.")} == {"head.weight", "head.bias"}


def _with_weights(
    module: nn.Module, origin: Origin, file: Path, prefix: str | None, allow_pickle: bool
) -> Origin:
    shapes = [weight.shape[:1] for weight in module.state_dict().values()]
    notes = load_weights(module, file, prefix=prefix, allow_pickle=allow_pickle)
    same_head = shapes == [weight.shape[:1] for weight in module.state_dict().values()]
    return replace(
        origin,
        name=f"{origin.name} ({file.name})",
        class_names=origin.class_names if same_head else None,
        notes=[*origin.notes, *notes],
        own_weights=True,
    )
