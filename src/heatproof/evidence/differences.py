"""How two finished runs differ: in their settings, and in what their models compute."""

from heatproof.data.options import DataOptions
from heatproof.evidence.options import Scope
from heatproof.flags import flags_of
from heatproof.runner.responses import behave_alike
from heatproof.store.differences import Difference, differences
from heatproof.store.folder import RunFolder


def run_differences(first: RunFolder, second: RunFolder) -> list[Difference]:
    """In the data's settings, the model's, and those of each analysis that both runs have."""
    ours, theirs = first.manifest["settings"], second.manifest["settings"]
    shared = [section for section in ours if section in theirs]
    found = [one for name in shared for one in differences(ours[name], theirs[name], name)]
    if all(one.section != "model" for one in found) and not behave_alike(first, second):
        found.append(Difference("model", "what the model computes", "one thing", "another"))
    return found


def only_lists_images(difference: Difference) -> bool:
    """Whether it is about which images a run has, so that any one image gets the same answer."""
    listing = {flag.name for flag in flags_of(Scope, DataOptions) if flag.lists_images}
    # Several columns of images are channels, whose order matters.
    channels = difference.name == "image_column" and any(
        isinstance(value, list) for value in (difference.first, difference.second)
    )
    return difference.section == "data" and difference.name in listing and not channels


def changes_predictions(difference: Difference) -> bool:
    """Whether one image may get another answer in either run."""
    return difference.section in ("data", "model") and not only_lists_images(difference)
