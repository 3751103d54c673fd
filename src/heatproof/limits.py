"""Sizes past which input is refused at once. docs/scale.md states them."""

MAX_PIXELS = 150_000_000
# Of one volume, over all its channels: 512 x 512 x 1,024.
MAX_VOXELS = 2**28
# Of a network's input: 256 x 256 x 256.
MAX_INPUT_VOXELS = 2**24
MAX_FRAMES = 10_000
MAX_PASSES = 1_000
MAX_LABEL_FILE_BYTES = 500_000_000
# A shortcut is confirmed if the whole interval of its effect lies above this, and gone if below.
LEAST_SHORTCUT = 0.1
# Above this share of the images, unstable maps or flipping classes call for a closer look.
MANY_CHANGES = 0.1
# From fewer independent images, no probe learns a class, so its labels are not judged.
LEAST_UNITS = 5
