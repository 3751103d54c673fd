"""From what a user asks for, such as "lime:top=5,samples=200", to a method."""

import math
from dataclasses import fields
from typing import Any

from heatproof.errors import UsageError
from heatproof.methods.custom import CustomMethod, MapFunction, name_of
from heatproof.methods.gradient_cams import FinerCam, GradCam, GradCamPlusPlus, HiResCam, LayerCam
from heatproof.methods.input_gradients import IntegratedGradients, SmoothGrad
from heatproof.methods.lime import Lime
from heatproof.methods.lrp import Lrp
from heatproof.methods.occlusion import Occlusion
from heatproof.methods.protocol import Method
from heatproof.methods.scorecam import ScoreCam
from heatproof.methods.scorecam_fast import FastScoreCam
from heatproof.models.network import Network

_METHODS: dict[str, type[Method]] = {
    "gradcam": GradCam,
    "gradcam++": GradCamPlusPlus,
    "layercam": LayerCam,
    "hirescam": HiResCam,
    "finercam": FinerCam,
    "scorecam": ScoreCam,
    "scorecam-fast": FastScoreCam,
    "lrp": Lrp,
    "smoothgrad": SmoothGrad,
    "intgrad": IntegratedGradients,
    "lime": Lime,
    "occlusion": Occlusion,
}
METHOD_NAMES = tuple(_METHODS)


def get_method(method: str | MapFunction | Method) -> Method:
    if isinstance(method, Method):
        return method
    if callable(method):
        return CustomMethod(name_of(method), method)
    base, _, listed = "".join(str(method).lower().split()).partition(":")
    if base not in _METHODS:
        raise UsageError(f"unknown method {method!r}; choose from {', '.join(METHOD_NAMES)}.")
    name = f"{base}:{listed}" if listed else base
    return _METHODS[base](name, **_options(base, listed))


def default_method(network: Network) -> Method:
    """A CAM; or where none would be right, the method that assumes nothing of the model."""
    if network.pools_by_attention:
        # A few tokens get most of the gradient, so Grad-CAM's mean of it lights the background.
        return get_method("layercam")
    has_cams = network.layer_name is not None or network.behaviour.constant
    return get_method("gradcam" if has_cams else "occlusion")


def _options(base: str, listed: str) -> dict[str, Any]:
    known = {field.name: field for field in fields(_METHODS[base]) if field.kw_only}
    options: dict[str, Any] = {}
    for entry in listed.split(",") if listed else []:
        key, _, text = entry.partition("=")
        if key not in known:
            remedy = f"choose from {', '.join(known)}" if known else "it takes none"
            raise UsageError(f"{base} has no option {key!r}; {remedy}.")
        if key in options:
            raise UsageError(f"{base} was given {key} twice; give it once.")
        kind = float if known[key].type is float else int
        least, most = known[key].metadata["range"]
        try:
            options[key] = kind(text)
        except ValueError:
            options[key] = math.nan
        if not least <= options[key] <= most:
            number = "number" if kind is float else "whole number"
            raise UsageError(
                f"{base} cannot use {entry!r}; set {key} to a {number} from {least} to {most}."
            )
    return options
