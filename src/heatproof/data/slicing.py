"""The volumes among the listed files: kept whole, or cut into an item for each slice."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from heatproof.data.folders import Listing
from heatproof.data.formats import arrays, dicom, nifti
from heatproof.data.formats.decoding import choose_frame
from heatproof.data.formats.series import is_series
from heatproof.data.formats.volumes import UNTURNED, open_voxels, same_grid
from heatproof.data.images import (
    channel_errors,
    count_frames,
    image_errors,
    image_suffix,
    is_localiser,
    is_nifti,
)
from heatproof.data.items import Item, Skipped
from heatproof.errors import ImageError

_LOCALISER = "a localiser, on which a scan is planned, is no case."


def keep_volumes(listing: Listing, array: str | None) -> None:
    """Leaves out, by their headers, the files that are flat or too large."""
    kept = []
    for item in listing.items:
        try:
            if item.frame is not None:
                raise ImageError(f"its row names slice {item.frame}, and the model takes volumes.")
            if not is_series(str(item.path)):  # Whose many headers are left to the reader.
                if is_localiser(str(item.path)):
                    raise ImageError(_LOCALISER)
                with image_errors():
                    open_voxels(arrays.in_array(str(item.path), array))
            kept.append(item)
        except ImageError as error:
            listing.skipped.append(Skipped(item.id, str(error)))
    listing.items = kept


def _check_channels(item: Item, frames: int, axis: int | None) -> None:
    """That the slices of a case's files belong together, which no one slice can show."""
    for path in item.more_paths:
        with channel_errors(item.paths, path):
            if (own := count_frames(path, axis)) != frames:
                raise ImageError(f"{own} slices, and the first file has {frames}. Resample it.")
            if frames > 1:
                turn = same_grid(open_voxels(path), open_voxels(item.paths[0]))
                # Only NIfTI is cut along anatomical axes.
                by_anatomy = is_nifti(Path(path)) and is_nifti(Path(item.paths[0]))
                if not (by_anatomy or turn == UNTURNED):
                    raise ImageError("its axes run otherwise than the first file's. Resample it.")


def slice_volumes(listing: Listing, axis: int | None) -> None:
    """Each slice becomes an item, and a volume's slices a group unless they have one."""
    items: dict[str, Item] = {}
    frames_in = cache(count_frames)
    cut_nifti, localisers = False, set()
    is_scout = cache(is_localiser)
    # A row that names one slice comes last, and so overrides its volume's row.
    for item in sorted(listing.items, key=lambda item: item.frame is not None):
        try:
            frames = frames_in(str(item.path), axis)
            _check_channels(item, frames, axis)
            if is_scout(str(item.path)) and not dicom.LOCALISER.search(item.label or ""):
                localisers.add(item.path)
            wanted = range(frames) if item.frame is None else [choose_frame(item.frame, frames)]
        except ImageError as error:
            listing.skipped.append(Skipped(item.id, str(error)))
            continue
        if frames == 1:
            items[item.id] = item
            continue
        cut_nifti |= image_suffix(str(item.path)) in nifti.SUFFIXES
        for frame in wanted:
            name = f"{item.id}#{frame}"
            items[name] = replace(item, id=name, frame=frame, group=item.group or item.id)
    # Data that holds nothing but localisers is about them.
    listing.items = [item for item in items.values() if item.path not in localisers]
    if listing.items:
        listing.skipped += [
            Skipped(i.id, _LOCALISER) for i in items.values() if i.path in localisers
        ]
    else:
        listing.items = list(items.values())
    if cut_nifti:
        plane = nifti.AXES[nifti.AXIAL if axis is None else axis]
        listing.notes.append(f"NIfTI volumes are cut into {plane} slices (--slice-axis).")
