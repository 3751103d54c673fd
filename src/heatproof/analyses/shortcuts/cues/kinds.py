"""What a page knows of each kind of cue. It stands apart from their code, which loads torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    file: str = ""
    # How to mend the data; and why it may be no shortcut at all, if it may.
    advice: str = "Make it as common in every class, and train again."
    doubt: str | None = None
    # What a reader calls it, in one word, if not by its name.
    noun: str = ""
    # Whether it is seldom part of a task, so that a confirmed one is serious.
    serious: bool = False
    # Whether pictures outline its `region`. Any other cue shows only beside images that lack it.
    outlined: bool = False


KINDS = {
    "mark": Kind(
        ".marks",
        "Remove the mark from the images, or put it on every class alike, and train again.",
        serious=True,
        outlined=True,
    ),
    "framing": Kind(
        ".framing",
        "Crop every class to its subject alike, and train again.",
        "Size and place can be true signs of a class",
    ),
    "tone": Kind(
        ".tone",
        "Window or normalise every class alike, and train again.",
        "Tone can be a true sign of a class",
    ),
    "texture": Kind(
        ".texture",
        "Resample and compress every class alike, and train again.",
        "Texture can be a true sign of a class",
        noun="grain",
    ),
    "margin": Kind(
        ".margin",
        "Crop or pad every class alike, and train again.",
        "In a photo the subject itself can reach the edge",
        noun="edge",
        serious=True,
    ),
}
