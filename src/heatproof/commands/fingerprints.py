"""Fingerprints of what a user can change between two commands without changing a setting."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from heatproof.analyses import ANALYSES
from heatproof.commands.request import Request
from heatproof.data.sources import ImageSet
from heatproof.files import stamp
from heatproof.flags import several
from heatproof.methods.custom import CustomMethod
from heatproof.pipeline.indexing import Indexed, Loader
from heatproof.pipeline.keys import Keys
from heatproof.pipeline.opened import OpenModel
from heatproof.pipeline.runner import Runner
from heatproof.pipeline.witness import Conduct, Witnesses, method_conduct, transform_conduct
from heatproof.seeds import digest

_PROBED_FILES = 4


def vouch_for_functions(
    request: Request,
    models: list[OpenModel],
    images: ImageSet,
    index: pd.DataFrame,
    witnesses: Witnesses,
    keys: Keys,
) -> dict[str, str]:
    """Tell `keys` what the user's methods and transforms do. Returns their names by role."""
    conducts: dict[str, tuple[object, Conduct]] = {}
    given = (entry for _, value in request.values() for entry in several(value))
    for method in {m.name: m for m in given if isinstance(m, CustomMethod) and models}.values():
        conduct = method_conduct(models[0].network, method, method.function)
        conducts[f"method {method.name}"] = method.function, conduct
    # The least hashes, since images that are added seldom displace them all.
    probed = index.sort_values(["pixel_hash", "id"]).head(_PROBED_FILES)
    hashes = dict(zip(probed["id"], probed["pixel_hash"], strict=True))
    files = [Indexed.of(i, hashes[i.id], True) for i in images.items if i.id in hashes]
    for number, model in enumerate(models, start=1):
        loader = Loader(images.read, model.details.preprocessing)
        if (transform := loader.preprocessing.transform) is not None:
            probes: dict[str, Any] = {
                keys.describe(file): partial(loader.input, file) for file in files
            }
            conducts[f"transform {number}"] = transform, transform_conduct(transform, probes)
    names = {role: witnesses.name(role, conduct) for role, (_, conduct) in conducts.items()}
    keys.vouched.update({id(function): names[role] for role, (function, _) in conducts.items()})
    return names


def bases(
    request: Request, listing: str, runners: list[Runner], functions: dict[str, str], keys: Keys
) -> dict[str, dict[str, str]]:
    """For each analysis, what its results would rest on now. What was not given is absent."""
    models = {f"{runner.prefix}model": runner.model for runner in runners} | functions
    paths = {value for flag, value in request.values() if flag.names_files and value is not None}
    files = {path: _files(Path(path).expanduser()) for path in paths}
    return {
        analysis.name: {"code": keys.code, "data": listing}
        | ({} if analysis.models == "none" else models)
        | {f.name: files[value] for f, value in request.values(analysis) if f.names_files and value}
        for analysis in ANALYSES
    }


def _files(path: Path) -> str:
    files = sorted(file for file in (path, *path.rglob("*")) if file.is_file())
    return digest(*(digest(file.name, stamp(file)) for file in files))
