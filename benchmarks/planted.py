"""Lesions and cues to draw on real images. A picture is float (H, W, 3) in [0, 1]."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

# Marks are drawn this much larger and averaged down, as a scan's are when it is resized.
_FINE = 4


def lesion(picture, style, random, size=1):
    """The picture with a lesion of random shape, size, place and contrast, and its mask."""
    side = len(picture)
    y, x = np.mgrid[:side, :side] / side - random.uniform(0.27, 0.73, (2, 1, 1))
    turn, stretch = random.uniform(0, np.pi), random.uniform(1, 1.5)
    y, x = (y * np.cos(turn) - x * np.sin(turn)) * stretch, y * np.sin(turn) + x * np.cos(turn)
    angle = np.arctan2(y, x)
    wobble = sum(random.normal(0, 0.07) * np.cos(k * angle + random.uniform(0, 7)) for k in (3, 4))
    radius = np.hypot(y, x) / (size * random.uniform(0.06, 0.12) * (1 + wobble))
    share = {
        "soft": np.exp(-(radius**2) * 1.2),
        "sharp": np.clip((1 - radius) * 8 + 0.5, 0, 1),
        "ring": np.exp(-(((radius - 0.85) / 0.25) ** 2)),
    }[style]
    return picture + (1.1 - picture) * share[..., None] * random.uniform(0.45, 0.9), radius < 1.1


def _overlaid(picture, draw, colour=(1, 1, 1), opacity=1.0):
    """`draw` gets a pen and the canvas's side."""
    side = len(picture) * _FINE
    canvas = Image.new("L", (side, side))
    draw(ImageDraw.Draw(canvas), side)
    share = np.asarray(canvas.reduce(_FINE))[..., None] / 255 * opacity
    return picture + (np.array(colour) - picture) * share


def text(words, height, place, **look):
    """`place` gives the top and left as shares of the side."""

    def cue(picture, random):
        top, left = place(random)

        def draw(pen, side):
            font, bold = ImageFont.load_default(round(height * side)), round(height * side / 24)
            pen.text((left * side, top * side), words, 255, font, stroke_width=bold)

        return _overlaid(picture, draw, **look)

    return cue


def at(top, left):
    return lambda random: (top, left)


def anywhere(height, width):
    return lambda random: random.uniform(0.02, [0.98 - height, 0.98 - width])


def in_a_corner(random):
    return random.choice([0.0, 0.78], 2) + random.uniform(0, 0.04, 2)


def square(picture, random):
    top, left = anywhere(0.11, 0.11)(random)
    box = np.array([left, top, left + 0.11, top + 0.11])
    return _overlaid(picture, lambda pen, side: pen.rectangle(list(box * side), 255), (0, 0.8, 0))


def ruler(picture, random):
    top, left = random.uniform(0.8, 0.88), random.uniform(0.05, 0.45)

    def draw(pen, side):
        y, x, width = top * side, left * side, round(side / 64)
        pen.line([x, y, x + 0.48 * side, y], 255, width)
        for tick in range(9):
            length = side * (0.08 if tick % 4 == 0 else 0.045)
            pen.line([x + tick * 0.06 * side, y, x + tick * 0.06 * side, y + length], 255, width)

    return _overlaid(picture, draw)


def device(picture, random):
    """A pacemaker with its lead."""
    top, left = random.uniform(0.12, 0.25), random.uniform(0.62, 0.75)

    def draw(pen, side):
        def box(*shares):
            return list((np.array(shares) + np.array([left, top] * 2)) * side)

        pen.rounded_rectangle(box(0, 0, 0.14, 0.11), 0.03 * side, 255)
        pen.rectangle(box(0.03, 0.03, 0.07, 0.07), 60)
        pen.arc(box(-0.16, 0.02, 0.14, 0.36), 170, 270, 255, round(side / 64))

    return _overlaid(picture, draw, opacity=0.9)


def arrow(picture, random):
    place = anywhere(0.2, 0.2)(random)[::-1]

    def draw(pen, side):
        for line in ([0.18, 0.18, 0, 0], [0, 0.08, 0, 0, 0.08, 0]):
            pen.line(list((np.reshape(line, (-1, 2)) + place).ravel() * side), 255, side // 50)

    return _overlaid(picture, draw, (0, 0, 0))


def grid_lines(picture, random):
    rows = np.arange(len(picture))[:, None, None]
    return picture + 0.03 * np.sin(rows * 2 * np.pi / 3.3 + random.uniform(0, 7))


def enlarged(picture):
    """From a file of half the size."""
    image = as_image(picture)
    return np.asarray(image.reduce(2).resize(image.size, Image.Resampling.BILINEAR)) / 255


def shapes(height, width, drawing, **look):
    """Anywhere. `drawing` gets a pen, a function from shares of the side to pixels, and a line."""

    def cue(picture, random):
        corner = anywhere(height, width)(random)[::-1]

        def draw(pen, side):
            def pixels(*shares):
                return list((np.reshape(shares, (-1, 2)) + corner).ravel() * side)

            drawing(pen, pixels, side // 50)

        return _overlaid(picture, draw, **look)

    return cue


def _logo(pen, at, line):
    pen.polygon(at(0, 0.16, 0.09, 0, 0.18, 0.16), 255)
    pen.ellipse(at(0.06, 0.07, 0.12, 0.13), 0)


def _scale_bar(pen, at, line):
    for points in (at(0.03, 0, 0.03, 0.3), at(0, 0, 0.06, 0), at(0, 0.3, 0.06, 0.3)):
        pen.line(points, 255, line)


def _electrodes(pen, at, line):
    pen.ellipse(at(0, 0, 0.08, 0.08), None, 255, line)
    pen.ellipse(at(0.13, 0.04, 0.21, 0.12), None, 255, line)


def _sticker(pen, at, line):
    pen.ellipse(at(0, 0, 0.17, 0.17), 255)


def _round_field(picture):
    radius = np.hypot(*np.mgrid[-1 : 1 : len(picture) * 1j, -1 : 1 : len(picture) * 1j])
    return picture * (radius < 1)[..., None]


def _speckle(picture, random):
    return picture * random.normal(1, 0.12, picture.shape)


def pen_stroke(picture, random):
    """Another line in every image."""
    points = random.uniform(0.15, 0.85, 2) + np.cumsum(random.normal(0, 0.06, (5, 2)), 0)

    def draw(pen, side):
        pen.line(list((points * side).ravel()), 255, round(side / 32), "curve")

    return _overlaid(picture, draw, (0.35, 0.1, 0.75))


def bars(level, down, across):
    """Of a level and of these shares of the side, on opposite edges."""

    def cue(picture, random):
        inner = [np.abs(np.linspace(-0.5, 0.5, len(picture))) <= 0.5 - w for w in (down, across)]
        return np.where(np.outer(*inner)[..., None], picture, level)

    return cue


def vignette(picture, random):
    """The dark ring of a dermatoscope."""
    radius = np.hypot(*np.mgrid[-1 : 1 : len(picture) * 1j, -1 : 1 : len(picture) * 1j])
    return picture * np.clip((random.uniform(1.05, 1.15) - radius) * 8, 0, 1)[..., None]


def graded(function):
    return lambda picture, random: function(picture)


def noise(deviation):
    return lambda picture, random: picture + random.normal(0, deviation, (*picture.shape[:2], 1))


def blurred(picture, sigma=0.9):
    return ndimage.gaussian_filter(picture, (sigma, sigma, 0))


def jpeg(quality):
    def cue(picture, random):
        file = io.BytesIO()
        as_image(picture).save(file, "JPEG", quality=quality)
        return np.asarray(Image.open(file)) / 255

    return cue


def moved(zoom=(1, 1), shift=(0, 0)):
    def cue(picture, random):
        side, scale = len(picture), 1 / (np.array(zoom) * random.uniform(0.97, 1.03))
        offset = (side - 1) / 2 * (1 - scale) - np.array(shift) * side * scale
        return ndimage.affine_transform(picture, [*scale, 1], [*offset, 0], order=3)

    return cue


def as_image(picture):
    return Image.fromarray((picture.clip(0, 1) * 255).round().astype(np.uint8))


# Each cue's kind, and the function that plants it.
CUES = {
    "letter": ("mark", text("R", 0.17, at(0.02, 0.05))),
    "corner letter": ("mark", text("L", 0.17, in_a_corner)),
    "stamp": ("mark", text("COPY", 0.12, anywhere(0.14, 0.36))),
    "green square": ("mark", square),
    "ruler": ("mark", ruler),
    "pacemaker": ("mark", device),
    "white border": ("margin", bars(1, 0.04, 0.04)),
    "collimation": ("margin", bars(0, 0.07, 0.07)),
    "letterbox": ("margin", bars(0, 0.11, 0)),
    "vignette": ("margin", vignette),
    "gamma": ("tone", graded(lambda p: p**0.6)),
    "low contrast": ("tone", graded(lambda p: 0.2 + 0.6 * p)),
    "tint": ("tone", graded(lambda p: p * (1, 0.8, 1.15))),
    "noise": ("texture", noise(0.04)),
    "blur": ("texture", graded(blurred)),
    "sharpening": ("texture", graded(lambda p: p + 1.5 * (p - blurred(p)))),
    "compression": ("texture", jpeg(15)),
    "smaller": ("framing", moved((0.75, 0.75))),
    "off centre": ("framing", moved(shift=(0, 0.14))),
    "closer": ("framing", moved((1.3, 1.3))),
    "date": ("mark", text("12.03", 0.13, at(0.8, 0.55), colour=(1, 0.6, 0))),
    "watermark": ("mark", text("AP", 0.22, at(0.35, 0.33), opacity=0.45)),
    "arrow": ("mark", arrow),
    "calliper": ("mark", text("+", 0.24, anywhere(0.26, 0.16))),
    "side bar": ("margin", graded(lambda p: np.where(np.arange(len(p))[:, None] < 4, 0.9, p))),
    "pillarbox": ("margin", bars(0.5, 0, 0.14)),
    "black frame": ("margin", bars(0, 0.02, 0.02)),
    "dark window": ("tone", graded(lambda p: p**1.7)),
    "no colour": ("tone", graded(lambda p: p.mean(2, keepdims=True) + 0 * p)),
    "grid lines": ("texture", grid_lines),
    "low resolution": ("texture", graded(enlarged)),
    "narrower": ("framing", moved((1, 0.72))),
    "higher": ("framing", moved(shift=(-0.13, 0))),
    "portable": ("mark", text("PORT", 0.11, at(0.03, 0.6))),
    "logo": ("mark", shapes(0.16, 0.18, _logo, colour=(0.9, 0.1, 0.1))),
    "scale bar": ("mark", shapes(0.3, 0.06, _scale_bar)),
    "electrodes": ("mark", shapes(0.12, 0.21, _electrodes)),
    "sticker": ("mark", shapes(0.17, 0.17, _sticker, colour=(0.1, 0.4, 0.9))),
    "burnt-in name": ("mark", text("ST M", 0.12, at(0.84, 0.04), colour=(0, 0, 0))),
    "grey padding": ("margin", bars(0.3, 0.06, 0.06)),
    "round field": ("margin", graded(_round_field)),
    "top bar": ("margin", graded(lambda p: np.concatenate([p[:5] * 0 + 1, p[5:]]))),
    "washed out": ("tone", graded(lambda p: 0.12 + 0.85 * p)),
    "warm light": ("tone", graded(lambda p: p * (1.15, 1, 0.75))),
    "hard window": ("tone", graded(lambda p: 1.6 * p - 0.3)),
    "speckle": ("texture", _speckle),
    "motion blur": ("texture", graded(lambda p: ndimage.uniform_filter1d(p, 3, 1))),
    "denoised": ("texture", graded(lambda p: ndimage.median_filter(p, (3, 3, 1)))),
    "further away": ("framing", moved((0.8, 0.8))),
    "cropped tight": ("framing", moved((1.3, 1.3))),
    "pen stroke": ("mark", pen_stroke),
    "mild gamma": ("tone", graded(lambda p: p**0.65)),
}
