"""Where a volume's voxels lie in the patient."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from heatproof.data.formats.decoding import medical_package
from heatproof.errors import ImageError, UsageError
from heatproof.shapes import Turn

# The letters for the two ends of each anatomical axis.
_ENDS = ("LR", "PA", "IS")


@dataclass(frozen=True)
class Space:
    """`rows` are those of the affine, which takes a voxel's index to millimetres.

    If `oriented`, those run towards the patient's right, front and top, as in NIfTI. Otherwise
    the file gives only the voxels' size.
    """

    rows: tuple[tuple[float, ...], ...]
    oriented: bool = True
    # The millimetres in the file's own unit of length; None where it names none.
    unit: float | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, affine: np.ndarray, oriented: bool = True) -> "Space":
        return cls(tuple(map(tuple, np.asarray(affine, float).tolist())), oriented)

    @classmethod
    def spaced(cls, spacing: Sequence[float]) -> "Space":
        return cls.of(np.diag([*spacing, 1]), oriented=False)

    @property
    def affine(self) -> np.ndarray:
        return np.array(self.rows)

    @property
    def spacing(self) -> tuple[float, ...]:
        return tuple(np.linalg.norm(self.affine[:3, :3], axis=0).tolist())

    @property
    def axes(self) -> str:
        """Where each of the array's axes runs to, such as RAS."""
        letters = medical_package("nibabel").aff2axcodes(self.affine)
        if not self.oriented or None in letters:
            raise ImageError("the file does not say where its axes run. Leave out --orientation.")
        return "".join(letters)

    @property
    def known_axes(self) -> str | None:
        try:
            return self.axes
        except ImageError:
            return None

    def turn_to(self, wanted: str) -> Turn:
        """What makes the array's axes run as `wanted`."""
        own = self.axes
        places = [_anatomical(letter) for letter in own]
        order = tuple(places.index(_anatomical(letter)) for letter in wanted)
        return Turn(order, tuple(at for at, axis in enumerate(order) if own[axis] != wanted[at]))

    def after(self, matrix: np.ndarray) -> "Space":
        """Of another grid, whose indices `matrix` takes to this one's."""
        return Space.of(self.affine @ matrix, self.oriented)


def in_millimetres(affine: np.ndarray, unit: float | None) -> np.ndarray:
    return np.diag([*[unit or 1.0] * 3, 1.0]) @ affine


def read_orientation(text: str) -> str:
    letters = str(text).strip().upper().removesuffix("+")
    if sorted(map(_anatomical, letters)) != [0, 1, 2]:
        raise UsageError(
            f"{text!r} is not an orientation; give one of R or L, A or P, and S or I, in the "
            "order of the model's axes, such as RAS."
        )
    return letters


def _anatomical(letter: str) -> int:
    return next((axis for axis, ends in enumerate(_ENDS) if letter in ends), -1)
