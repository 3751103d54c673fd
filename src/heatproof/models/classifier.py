"""A PyTorch module together with what is needed to feed it and to read its output."""

import copy
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from heatproof.data.preprocessing import IMAGENET_MEAN, InputSpec, Preprocessing
from heatproof.errors import UsageError
from heatproof.flags import read_options, recorded, refuse_unknown, stated, with_keywords
from heatproof.models.class_names import output_index, read_class_names
from heatproof.models.fitted.joining import join, require_own_order
from heatproof.models.fitted.reading import read_fitted_head
from heatproof.models.guesses import Guesses
from heatproof.models.input_options import choose_preprocessing
from heatproof.models.options import ModelOptions
from heatproof.models.origin import Origin
from heatproof.models.pixels import listed_images, read_input
from heatproof.models.probe.backbones import refuse_features, refuse_library_backbone
from heatproof.models.probe.layers import choose_layers
from heatproof.models.run.borrowing import unwrap
from heatproof.models.run.engine import Engine, module_signature, open_engine
from heatproof.models.run.extra_inputs import as_extra
from heatproof.models.run.hardware import Hardware
from heatproof.models.run.outputs import Decision, task_advice
from heatproof.models.run.tracing import Trace
from heatproof.models.run.with_head import WithHead, as_backbone, layers_for_cams
from heatproof.task import KINDS, Kind, positive_by_name

if TYPE_CHECKING:
    import pandas as pd

# What the folder of `train` says holds for any weights that are loaded into it.
_STORED = ("size", "mean", "std", "z_score", "preprocess", "channel_order", "classes")


@dataclass(frozen=True)
class Details:
    name: str
    # As the user gave them.
    options: ModelOptions
    preprocessing: Preprocessing
    # Those that were named for CAMs, by the user or for its kind of backbone.
    layers: tuple[str, ...]
    # What these very weights were published or stored with.
    published: Preprocessing | None
    # The options that are no guess, by name.
    stated: frozenset[str]
    # Empty unless it `was_tested`.
    guesses: Guesses
    was_tested: bool
    # Whether `train` read its files with --as-stored.
    as_stored: bool
    inputs: tuple[str, ...]
    named: bool
    aliases: Sequence[Sequence[str]]
    notes: list[str]
    # The names of all its outputs; `output` is the one that is audited.
    outputs: Sequence[str]
    output: str | None
    threshold: float | None
    kind: Kind
    split: "pd.DataFrame | None"
    recipe: "Callable[[], Classifier] | None"


class Classifier:
    """An image classifier. The module is used as it is at each call, and never changed.

    Args:
        module: Takes (N, C, H, W) or volumes (N, C, D, H, W), and gives class scores.
        classes: The names of its outputs, in order.
        head: Makes `module` a backbone. A fitted linear model of scikit-learn or a pipeline that
            ends in one, an `nn.Linear`, or a file as for --head.
        features: What the head was fitted on, such as "token" or "mean".
        layer: The name of the layer that CAMs read, or several; found unaided by default.
        size: The input's side, (height, width) or (depth, height, width).
        mean, std: Normalisation of pixels in [0, 1].
        preprocess: "resize", "crop" or "pad".
        channel_order: "rgb" or "bgr".
        transform: Your own function from a file's path to the network's tensor.
        task: "ordinal" or "ordinal-conditional" for grades, or "regression" for a number.
        output: For a multi-label model, the name or index of the output to audit.
        threshold: For one logit, the probability at which the decision turns.
        z_score: Normalise each channel of each image by its own mean and deviation.
        orientation: For volumes, where the model's axes run, such as "RAS"; by default as stored.
        spacing: For volumes, the voxels' size in millimetres; then the centre is cropped or padded.

    An audit finds the preprocessing that you leave out. `prepare` has no data to test it on, and
    takes a plain resize to 224, in RGB, with ImageNet's mean and deviation.

    Example:
        >>> layers = [torch.nn.Conv2d(3, 2, 3), torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten()]
        >>> model = hp.Classifier(torch.nn.Sequential(*layers), classes=["cat", "dog"], size=64)
        >>> model.classes, model.layer, model.size
        (['cat', 'dog'], '0', (64, 64))
    """

    @with_keywords(ModelOptions)
    def __init__(self, module: nn.Module, *, _origin: Origin | None = None, **given: Any) -> None:
        if not isinstance(module, nn.Module):
            raise UsageError(
                f"the model is a {type(module).__name__}; give a torch.nn.Module, "
                "or a name to heatproof.load_model."
            )
        refuse_unknown("Classifier", given, ModelOptions)
        options, origin = read_options(ModelOptions, given), _origin
        origin = origin or Origin(type(unwrap(module)).__name__)
        if options.head is None:
            refuse_library_backbone(unwrap(module))
            if options.features is not None:
                raise UsageError("--features says what a head was fitted on; give --head too.")
        else:
            options = replace(options, head=read_fitted_head(options.head))
            module = as_backbone(module)
        self._preprocessing, self._notes = choose_preprocessing(
            module, origin.preprocessing, options, origin.channels
        )
        if options.head is not None:
            shape = self._preprocessing.spec.shape
            module, origin = join(module, origin, options.head, options.features, shape)
        self.module, self._options, self._origin = module, options, origin
        self._layers = _layer_names(options.layer) or layers_for_cams(module)
        self._extra: Tensor | None = None
        classes = options.classes
        self._names = origin.class_names if classes is None else read_class_names(classes)
        if options.head is not None and self._names is not None:
            require_own_order(options.head, self._names)
        task = options.task or origin.task or _declared_task(unwrap(module))
        self._decision = Decision(
            output_index(options.output, self._names),
            options.threshold,
            task=task if task in KINDS else None,
        )
        self._guesses: Guesses | None = None

    @property
    def classes(self) -> list[str]:
        """The class names, in the order of the probabilities; numbers if none are known."""
        positive = self._positive_name()
        if self._decision.kind == "number":
            return [positive or "number"]
        if positive is not None:
            return [f"not {positive}", positive]
        if self._names is not None:
            return list(self._names.names)
        with engine_of(self) as engine:
            trace = engine.trace(self._preprocessing.spec)
        refuse_features(unwrap(self.module), trace)
        decision = decision_of(self, trace) if self._decision.task else self._decision
        return [str(index) for index in range(decision.class_count(trace.score_count))]

    @property
    def layer(self) -> str | list[str] | None:
        """The layer that CAMs read: a list if there are several, and None if there is none."""
        with engine_of(self) as engine:
            return choose_layers(engine, self._preprocessing.spec, self._layers).name

    @property
    def size(self) -> tuple[int, ...]:
        """The input's (height, width), or (depth, height, width)."""
        return self._preprocessing.size

    def prepare(self, images: Iterable[Any]) -> Tensor:
        """Images as the network takes them: (N, C, H, W), or volumes (N, C, D, H, W).

        Each is a path, a Pillow image, or a tensor or array (C, H, W) in [0, 1] or of bytes.
        A volume is a path, a tuple of paths with one for each channel, or a tensor or array
        (C, D, H, W) or (D, H, W). It is fitted to `size`, and each channel becomes
        (pixel - mean) / std.

        Example:
            >>> model = hp.load_model("net.py:build", weights="best.pt", size=32)
            >>> model.prepare(["scans/glioma/0.png", torch.rand(1, 50, 80)]).shape
            torch.Size([2, 3, 32, 32])
        """
        known = self._preprocessing
        images = listed_images(images, known)
        prepared = [known.prepare(*read_input(image, known)) for image in images]
        if not prepared:
            raise UsageError("there are no images to prepare; give at least one.")
        if len({x.shape for x in prepared}) > 1:
            # A processor that gives each image its own size: a batch needs one for all.
            prepared = [known.example(*read_input(image, known)).x for image in images]
        return torch.stack(prepared)

    def predict(self, x: Tensor | np.ndarray, *, extra: Any = None) -> Tensor:
        """The probabilities (N, K) for prepared images or volumes, on the CPU.

        They are the softmax of the logits. One logit z, or a chosen `output`, gives (1 - p, p)
        with p = sigmoid(z); a `threshold` t first takes log(t / (1 - t)) from z.
        A model of a number gives that number, as (N, 1).
        `extra` is the module's second input: (N, E), or (E,) for all images alike.

        Example:
            >>> model = hp.load_model("net.py:build", weights="best.pt", size=32)
            >>> model.predict(model.prepare(["scans/glioma/0.png"])).shape
            torch.Size([1, 3])
        """
        x = torch.as_tensor(x).as_subclass(Tensor)
        if x.ndim not in (4, 5) or not x.is_floating_point() or not len(x):
            raise UsageError(
                f"x is {x.dtype} of shape {tuple(x.shape)}; give floats (N, C, H, W) or "
                "(N, C, D, H, W), as prepare() makes them."
            )
        extras = as_extra(extra, len(x))
        with engine_of(fitted_to(self, x, extras), Hardware()) as engine, torch.no_grad():
            decision = decision_of(self, engine.trace(InputSpec.of(x)))
            batches = torch.arange(len(x)).split(engine.rows_per_batch(InputSpec.of(x)))
            scores = torch.cat(
                [
                    engine.scores(
                        engine.place(x[rows]),
                        extra=None if extras is None else extras[rows],
                        seed=None,
                    )
                    for rows in batches
                ]
            )
            logits = decision.logits(scores).cpu()
            return logits if decision.kind == "number" else decision.probabilities(logits)

    def __repr__(self) -> str:
        return f"Classifier({self._origin.name}, {self._preprocessing.describe()})"

    def _positive_name(self) -> str | None:
        """The name of the one output that is audited, if it has just one."""
        index = self._decision.output
        if self._names is None:
            return None if index is None else str(index)
        if index is None and len(self._names.names) > 1:
            return None
        return self._names.names[index or 0]


def engine_of(
    classifier: Classifier, hardware: Hardware | None = None
) -> AbstractContextManager[Engine]:
    """By default, on the device where the module lies."""
    module, names = classifier.module, classifier._names
    hardware = hardware or Hardware(str(next((one.device for one in module.parameters()), "cpu")))
    return open_engine(module, hardware, len(names.names) if names else None, classifier._extra)


def details(classifier: Classifier) -> Details:
    origin, names, decision = classifier._origin, classifier._names, classifier._decision
    positive = classifier._positive_name()
    unchanged = origin.signature == module_signature(classifier.module)
    return Details(
        name=origin.name,
        options=classifier._options,
        preprocessing=classifier._preprocessing,
        layers=classifier._layers,
        published=None if origin.own_weights else origin.preprocessing,
        stated=frozenset(stated(classifier._options)).union(
            () if origin.split is None else _STORED
        ),
        guesses=classifier._guesses or Guesses(),
        was_tested=classifier._guesses is not None,
        as_stored=origin.as_stored,
        inputs=origin.inputs,
        named=names is not None or positive is not None,
        aliases=names.aliases if names and positive is None else (),
        notes=[*origin.notes, *classifier._notes],
        outputs=names.names if names else (),
        output=None if decision.output is None else positive,
        threshold=decision.threshold,
        kind=decision.kind,
        split=origin.split,
        recipe=origin.recipe if unchanged else None,
    )


def has_random_weights(classifier: Classifier) -> bool:
    """As it was built. A module that has changed since may have been trained."""
    is_random = classifier._origin.is_random
    return is_random is not None and details(classifier).recipe is not None and is_random()


def model_settings(classifier: Classifier) -> dict[str, Any]:
    """What a folder keeps of a model: each option, as it took effect where that is known."""
    known, module = details(classifier), classifier.module
    return {
        "model_weights": fingerprint(classifier),
        **recorded(known.options),
        "classes": classifier.classes if known.named else None,
        "features": module.features if isinstance(module, WithHead) else None,
        "layer": list(classifier._layers),
        **known.preprocessing.to_dict(),
        "output": known.output,
        "task": classifier._decision.task,
    }


def all_outputs(classifier: Classifier) -> list[str]:
    """The names of the module's outputs, or their numbers."""
    if classifier._names is not None:
        return list(classifier._names.names)
    with engine_of(classifier) as engine:
        return list(map(str, range(engine.trace(classifier._preprocessing.spec).score_count)))


def with_extra(classifier: Classifier, typical: Tensor | Sequence[float]) -> Classifier:
    """The same model, knowing a typical row (E,) of its second input to be probed with."""
    other, origin = copy.copy(classifier), classifier._origin
    other._extra = torch.as_tensor(typical).detach().to("cpu", torch.float32, copy=True).flatten()
    if origin.recipe is not None:
        recipe = partial(_built_with_extra, origin.recipe, other._extra.tolist())
        other._origin = replace(origin, recipe=recipe)
    return other


def fitted_to(classifier: Classifier, x: Tensor, extra: Tensor | None) -> Classifier:
    """The same model for the batch of a Python call, which may be its first word of volumes."""
    known = classifier._preprocessing
    if known.volumes and x.ndim != 5:
        raise UsageError(
            f"x has shape {tuple(x.shape)}, and the model takes volumes; give (N, C, D, H, W)."
        )
    if x.ndim == 5 and not known.volumes:
        classifier = copy.copy(classifier)
        plain = known.mean == IMAGENET_MEAN or known.channels != x.shape[1]
        mean, std = ((0,), (1,)) if plain else (known.mean, known.std)
        classifier._preprocessing = Preprocessing(
            tuple(x.shape[2:]), "resize", mean, std, x.shape[1], z_score=known.z_score
        )
    return classifier if extra is None else with_extra(classifier, extra[0])


def _built_with_extra(
    recipe: Callable[..., Classifier], typical: Sequence[float], **options: Any
) -> Classifier:
    return with_extra(recipe(**options), typical)


def decision_of(classifier: Classifier, trace: Trace) -> Decision:
    """The classifier's decision, once checked against what its module really gives."""
    declared = _declared_task(unwrap(classifier.module)) == "multi_label_classification"
    count, names, decision = trace.score_count, classifier._names, classifier._decision
    if names is None or len(names.names) != count:
        refuse_features(unwrap(classifier.module), trace)
    if decision.task is not None:
        return decision.for_quantity(count, trace.ending.kind, len(names.names) if names else None)
    two_sides = count == 1 and decision.output is None
    if names is not None and len(names.names) not in (count, 2 if two_sides else count):
        raise UsageError(
            f"the model has {count} outputs but {len(names.names)} class names; "
            "give --classes one name for each output, in order."
            + task_advice(count, len(names.names))
        )
    decision.check(count, trace.ending.kind or ("sigmoid" if declared else None))
    told = positive_by_name(names.names) if names and decision.output is None else None
    return replace(decision, positive=1 if told is None and decision.is_binary(count) else told)


def fingerprint(classifier: Classifier) -> str:
    """A digest of the weights as they are now, whatever their device or memory format."""
    hashed = blake2b(digest_size=16)
    for name, tensor in sorted(unwrap(classifier.module).state_dict().items()):
        if isinstance(tensor, Tensor):
            hashed.update(f"{name}{tuple(tensor.shape)}{tensor.dtype}".encode())
            hashed.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return hashed.hexdigest()


def _declared_task(module: nn.Module) -> str | None:
    """From a Hugging Face configuration, Lightning's hyperparameters, or the module's own word."""
    for owner in (getattr(module, "config", None), getattr(module, "hparams", None), module):
        for key in ("problem_type", "task"):
            task = owner.get(key) if isinstance(owner, dict) else getattr(owner, key, None)
            if isinstance(task, str):
                return task.lower()
    return None


def _layer_names(layer: str | Sequence[str] | None) -> tuple[str, ...]:
    names = () if layer is None else layer if isinstance(layer, list | tuple) else [layer]
    if not all(isinstance(name, str) for name in names):
        raise UsageError("give the layer by its name in named_modules(), such as 'layer4'.")
    return tuple(dict.fromkeys(map(str, names)))
