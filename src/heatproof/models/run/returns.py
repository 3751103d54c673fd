"""Finding the class scores among whatever a model returns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from heatproof.errors import UsageError, some
from heatproof.models.run.graphs import Node, operation, upstream

Path = tuple[Any, ...]  # the keys, places and attributes that lead to one tensor

_SURE_NAMES = ("logits", "logit")
_SCORE_NAMES = (*_SURE_NAMES, "out", "output", "scores", "pred", "preds", "probs", "main", "cls")
_SIDE_NAMES = re.compile(r"aux|embed|proj|feat|loss", re.IGNORECASE)
_DETECTION_NAMES = {"boxes", "pred_boxes", "bboxes"}
_SEGMENTATION_NAMES = {"masks", "pred_masks", "masks_queries_logits"}
_WITH_WEIGHTS = {"convolution", "addmm", "mm", "bmm", "mv", "addmv", "linear"}
_DEEPEST = 4
_REMEDY = "make it return its logits, alone or under the key 'logits'"


@dataclass(frozen=True)
class Choice:
    """Where the scores are, and a warning if another output might have been meant."""

    path: Path = ()
    doubt: str | None = None

    def scores(self, output: Any, rows: int) -> Tensor:
        for key in self.path:
            output = _entries(output)[key]
        return _as_scores(output, rows)


def choose_scores(
    output: Any, rows: int, class_count: int | None, makers: Mapping[Node, str]
) -> Choice:
    """`output` has its graph, and `makers` names the module that gave each of its nodes."""
    tensors = dict(_tensors(output))
    for path in sorted(tensors, key=len):
        if not path or path[-1] in _SURE_NAMES:
            return Choice(path)
    options = _final({path: one for path, one in tensors.items() if _may_be_scores(one, rows)})
    if not options:
        _refuse(output, tensors, rows)

    def width(path: Path) -> int:
        return tensors[path].numel() // rows

    def names(path: Path) -> str:
        return f"{_label(path)} {makers.get(tensors[path].grad_fn, '')}"

    for narrowed in (
        lambda path: width(path) == class_count or (width(path), class_count) == (1, 2),
        lambda path: 2 < width(path) + 1 == class_count,  # of grades
        lambda path: path[-1] in _SCORE_NAMES,
        lambda path: not _SIDE_NAMES.search(names(path)),
    ):
        options = list(filter(narrowed, options)) or options
    if len(options) == 1:
        return Choice(options[0])
    first, listed = options[0], some(map(_label, options))
    named = [path for name in _SCORE_NAMES for path in options if path[-1] == name]
    if named:
        return Choice(named[0])
    if isinstance(first[0], int) and width(first) == min(map(width, options)):
        return Choice(
            first,
            f"The model returns several heads ({listed}), and the first is taken for its class "
            f"scores; if that is wrong, {_REMEDY}.",
        )
    by_count = "give --classes, or " if len(set(map(width, options))) > 1 else ""
    raise UsageError(
        f"the model returns a {type(output).__name__} holding {listed}, with no clear class "
        f"scores; {by_count}{_REMEDY}."
    )


def _final(tensors: Mapping[Path, Tensor]) -> list[Path]:
    """Without the features that another was computed from, and mere functions of another."""
    graphs = {path: set(upstream([one.grad_fn])) for path, one in tensors.items()}
    layers = {
        path: {node for node in graph if operation(node) in _WITH_WEIGHTS}
        for path, graph in graphs.items()
    }

    def yields_to(path: Path, other: Path) -> bool:
        ours, theirs = tensors[path], tensors[other]
        if layers[path] != layers[other]:
            return layers[path] < layers[other]
        # With the same layers behind both, probabilities or a confidence follow from the logits,
        # and scores of another width from the features.
        if graphs[other] < graphs[path]:
            return ours.numel() in (theirs.numel(), len(ours))
        if graphs[path] < graphs[other]:
            return theirs.numel() not in (ours.numel(), len(theirs))
        return False

    kept = [path for path in tensors if not any(yields_to(path, other) for other in tensors)]
    return kept or list(tensors)


def _entries(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, Mapping):
        return value
    if hasattr(value, "_asdict"):
        return dict(value._asdict())
    if isinstance(value, Sequence) and not isinstance(value, str):
        return dict(enumerate(value))
    if isinstance(value, nn.Module):
        return {}
    slots = {name: getattr(value, name, None) for name in getattr(value, "__slots__", ())}
    return getattr(value, "__dict__", slots)


def _tensors(value: Any, path: Path = ()) -> Iterator[tuple[Path, Tensor]]:
    if isinstance(value, Tensor):
        yield path, value
    elif len(path) < _DEEPEST and not _other_task(value):
        for key, entry in _entries(value).items():
            yield from _tensors(entry, (*path, key))


def _other_task(value: Any) -> str | None:
    if _DETECTION_NAMES & _entries(value).keys():
        return "a detection output (boxes)"
    return "a segmentation output (masks)" if _SEGMENTATION_NAMES & _entries(value).keys() else None


def _may_be_scores(tensor: Tensor, rows: int) -> bool:
    flat = sum(side > 1 for side in tensor.shape[1:]) <= 1
    return flat and tensor.is_floating_point() and tensor.shape[:1] == (rows,)


def _refuse(output: Any, tensors: Mapping[Path, Tensor], rows: int) -> None:
    entries = _entries(output)
    if task := _other_task(output) or _other_task(entries.get(0)):
        raise _not_a_classifier(task)
    for tensor in tensors.values():
        _as_scores(tensor, rows)
    holding = f" holding {some(entries)}" if entries else ""
    raise UsageError(
        f"the model returns a {type(output).__name__}{holding}, with no clear class scores; "
        f"{_REMEDY}."
    )


def _as_scores(output: Tensor, rows: int) -> Tensor:
    if not output.is_floating_point():
        raise UsageError("the model returns whole numbers; make it return its logits.")
    if sum(side > 1 for side in output.shape[1:]) > 1:
        kind = "segmentation" if output.ndim > 3 else "detection or token"
        raise _not_a_classifier(f"a {kind} output of shape {tuple(output.shape)}")
    squeezed = rows == 1 and sum(side > 1 for side in output.shape) <= 1
    if output.shape[:1] != (rows,) and not squeezed:
        raise UsageError(
            f"the model returns shape {tuple(output.shape)} for {rows} images; "
            "it must give one row for each. Check --size."
        )
    return output.reshape(rows, -1)


def _label(path: Path) -> str:
    return ".".join(f"[{key}]" if isinstance(key, int) else str(key) for key in path)


def _not_a_classifier(what: str) -> UsageError:
    return UsageError(
        f"the model gives {what}; heatproof audits classifiers, which give one score a class."
    )
