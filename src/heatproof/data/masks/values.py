"""Which pixels a mask's numbers mark: what differs from its background, up to soft edges."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from heatproof.data.formats.decoding import RawPixels
from heatproof.errors import ImageError

Colour = tuple[float, ...]
ZERO: Colour = (0.0,)

_VOID, _VOID_COLOUR = 255, (224, 224, 192)
# Whole numbers this small are labels: nobody draws a soft edge with them.
SMALL_LABELS = 32
_FEW_LEVELS = 8
_RIPPLE = 1 / 8
_RIM_SHARE = 0.75
_REMEDY = "Save it with 0 outside the object and 255 inside."


@dataclass(frozen=True)
class MaskValues:
    """(H, W, 1 or 3) numbers, `crisp` if each is a label rather than a shade.

    `void` is the outline that counts as neither object nor background. `first` is a palette's
    first colour.
    """

    values: np.ndarray
    crisp: bool
    lossy: bool = False
    void: np.ndarray | None = None
    first: Colour = ZERO

    @property
    def is_blank(self) -> bool:
        return bool((self.values == self.values[0, 0]).all())

    def distance(self, colour: Colour) -> np.ndarray:
        return np.abs(self.values - colour).max(axis=2)

    def near(self, colour: Colour) -> np.ndarray:
        return self.distance(colour) <= (0 if self.crisp else _RIPPLE * np.ptp(self.values))

    def surround(self) -> Colour | None:
        """The colour of all four corners and most of the rim, if there is another as well."""
        corner = tuple(self.values[0, 0].tolist())
        for colour in (ZERO, (255.0,), corner[:1] if len(set(corner)) == 1 else corner):
            same = self.near(colour)
            if same[[0, 0, -1, -1], [0, -1, 0, -1]].all() and _on_rim(same) >= _RIM_SHARE:
                return None if same.all() or (self.void is not None and colour != ZERO) else colour
        return None

    def inside(self, background: Colour, *, is_slice: bool = False) -> np.ndarray:
        """`background` is that of most masks in the folder."""
        # A volume's labels may well fill one slice to its rim.
        if not (is_slice and background == ZERO and self.values.max() < SMALL_LABELS):
            background = self._own_background(background)
        strength = self.distance(background)
        marked = strength > 0 if self.crisp else _firm(strength, self.lossy)
        return marked if self.void is None else marked & ~self.void

    def _own_background(self, usual: Colour) -> Colour:
        if self.is_blank:
            return self.first if usual == ZERO else usual
        surround = self.surround()
        known = [usual] if usual != ZERO and self.near(usual).any() else [ZERO, self.first]
        present = [colour for colour in known if self.near(colour).any()]
        if surround is None and not present:
            raise ImageError(f"no value in it is 0, and none is plainly the background. {_REMEDY}")
        if surround is None:
            return max(present, key=lambda colour: _on_rim(self.near(colour)))
        if present and not any(self.near(colour)[0, 0] for colour in present):
            raise ImageError(
                f"its rim has the value that marks the object in the other masks. {_REMEDY}"
            )
        labels = self.values.shape[2] == 1 and self.crisp and self.first == ZERO
        if labels and self.values.min() < surround[0] < self.values.max():
            raise ImageError(f"its background lies between two labels, as in a trimap. {_REMEDY}")
        return surround


def _on_rim(pixels: np.ndarray) -> float:
    return float(np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]).mean())


def _firm(strength: np.ndarray, lossy: bool) -> np.ndarray:
    """A soft or rippled edge is cut at half the height of the faintest level area."""
    peak = strength.max()
    spread = ndimage.maximum_filter(strength, 5) - ndimage.minimum_filter(strength, 5)
    level = spread <= (peak / 32 if lossy else 0)
    shaded = (strength > peak / 5) & (strength < 4 * peak / 5) & ~level
    if shaded.mean() > 0.3 and len(np.unique(strength)) > SMALL_LABELS:
        raise ImageError(f"it has the shades of a picture, not of a mask. {_REMEDY}")
    return strength > strength[level & (strength > peak / 5)].min(initial=peak) / 2


def _is_crisp(values: np.ndarray) -> bool:
    """Labels fill areas. The shades of an edge, or of a JPEG's ripples, do not."""
    if ((values == values.min()) | (values == values.max())).all():
        return True
    code = values @ (65536.0 ** np.arange(values.shape[2]))
    levels, counts = np.unique(code, return_counts=True)
    if len(levels) <= 2 or (values.max() < SMALL_LABELS and (values % 1 == 0).all()):
        return True
    between = (code > levels[0]) & (code < levels[-1])
    if len(levels) <= _FEW_LEVELS:
        # A shade lies where the darkest and the lightest meet. Anywhere else it is a thin label.
        edge = ndimage.maximum_filter(code, 7) - ndimage.minimum_filter(code, 7) == np.ptp(code)
        if (between & ~edge).sum() > between.sum() / 2:
            return True
    edged = np.pad(code, 1, constant_values=np.nan)
    along = (code == edged[1:-1, :-2]) | (code == edged[1:-1, 2:])
    down = (code == edged[:-2, 1:-1]) | (code == edged[2:, 1:-1])
    in_area = np.bincount(np.searchsorted(levels, code[along & down]), minlength=len(levels))
    return bool(np.mean((2 * in_area >= counts)[1:-1]) >= 0.5)


def _is_outline(values: np.ndarray) -> bool:
    """Whether 255 runs between small labels and the background, as in Pascal VOC."""
    labelled = (values > 0) & (values < _VOID)
    if values.max() != _VOID or not labelled.any() or values[labelled].max() >= _VOID // 4:
        return False
    neighbours = values[ndimage.binary_dilation(labelled) & ~labelled]
    return bool((neighbours == _VOID).mean() > 0.5)


def _numbers(values: np.ndarray) -> np.ndarray:
    """Probabilities are cut at a half, and negative numbers are background."""
    numbers = np.nan_to_num(values * 255.0 if values.dtype == bool else values.astype(np.float64))
    # A slope and an intercept leave labels a little off their whole numbers.
    floats = values.dtype.kind == "f"
    if floats and numbers.max() > 0.5 and np.abs(numbers - np.rint(numbers)).max() < 0.02:
        numbers = np.rint(numbers)
    low, high = numbers.min(), numbers.max()
    if floats and (numbers % 1).any():
        two_levels = low == 0 and np.isin(numbers, (low, high)).all()
        if low > -0.25 and high < 1.25 and not two_levels:
            return (numbers >= 0.5) * 255.0
        if low < -high / 4:
            raise ImageError(f"it holds signed fractions: logits or distances. {_REMEDY}")
    return np.maximum(numbers, 0) if high > 0 or low == high else np.abs(numbers)


def _is_painted_layer(stored: RawPixels, colours: np.ndarray) -> bool:
    """Whether the transparency, and not the colour, says where the object is."""
    alpha = stored.alpha
    if alpha is None:
        return False
    if alpha.min() == alpha.max():
        return not alpha.any() and bool((colours == colours[0, 0]).all())
    solid = colours[alpha == alpha.max()]
    black, white = (solid == 0).all(axis=1), (solid == 255).all(axis=1)
    return not (black.any() and white.any() and (black | white).mean() > 0.9)


def mask_values(stored: RawPixels) -> MaskValues:
    values, void, first = np.atleast_3d(stored.values), None, ZERO
    colours = values if stored.palette is None else stored.palette[stored.values]
    if stored.alpha is not None and _is_painted_layer(stored, colours):
        values = stored.alpha[..., None]
    elif stored.palette is not None:
        used = np.unique(stored.values)
        if used[-1] == _VOID and tuple(stored.palette[_VOID]) == _VOID_COLOUR:
            void = stored.values == _VOID
        # Indices that share a colour can only be meant as numbers.
        if len(np.unique(stored.palette[used], axis=0)) == len(used):
            values = colours
            first = tuple(map(float, stored.palette[0])) if stored.palette[0].any() else ZERO
    if stored.alpha is not None and stored.alpha.any():
        values = values * (stored.alpha[..., None] > 0)
    if (values == values[..., :1]).all():
        values = values[..., :1]
    numbers = _numbers(values)
    crisp = not stored.lossy and _is_crisp(numbers)
    if crisp and numbers.shape[2] == 1 and _is_outline(numbers[..., 0]):
        void = numbers[..., 0] == _VOID
    return MaskValues(numbers, crisp, stored.lossy, void, first)
