"""The words that a report needs, and that its reader may not know."""

import re

# A term, the pattern that finds it in a text, and its meaning.
_TERMS = (
    (
        "Heatmap, map",
        r"\b(heat)?maps?\b",
        "A picture of where in an image the model found its evidence.",
    ),
    (
        "gradcam, lrp, ...",
        r"cam\b|\b(lrp|smoothgrad|intgrad|lime|occlusion)\b",
        "Names of methods that draw a heatmap. They can disagree, so each is tested.",
    ),
    (
        "Leaked",
        r"\bleak|\bunseen\b",
        "A test image is leaked if a copy of it, or its patient, was in training; if not, unseen.",
    ),
    (
        "val, test",
        r"\bval\b",
        "Images kept out of training: to choose the model (validation), and to judge it. "
        "Val images may have been set aside from the training folder.",
    ),
    (
        "AUROC",
        r"AUROC",
        "How often a score ranks a case above a non-case: 1 is always, and 0.5 is chance.",
    ),
    (
        "Balanced accuracy",
        r"[Bb]alanced accuracy",
        "The share of right answers, with every class counting equally.",
    ),
    ("Calibration", r"Calibration", "Whether, of the cases given 80%, about 80% are right."),
    ("Confidence", r"confiden", "The model's own probability for the class that it predicts."),
    (
        "Focus",
        r"Focus",
        "In a mosaic of four images, the share of a map's heat on the two of the class asked for. "
        "1 is perfect, and 0.5 is chance.",
    ),
    ("Mosaic", r"mosaic", "Four images side by side, shown to the model as one."),
    ("Mask", r"\bmasks?\b", "An outline of the finding, which comes with the data."),
    (
        "Dropout",
        r"dropout",
        "Switching off a few of the network's signals at random, to see whether its answer holds.",
    ),
    ("Correlation", r"correlat", "How alike two maps are: 1 is the same, and 0 is unrelated."),
    (
        "Shortcut, cue",
        r"shortcut|\bcue\b",
        "Something that goes with a class in this data without being the thing to find.",
    ),
    (
        "Attribute",
        r"\battributes?\b",
        "Something known of an image besides its label, such as the hospital, device or view.",
    ),
    (
        "Pull",
        r"\bpull\b",
        "How closely the model's score follows an attribute, among images with the same label: "
        "0.5 is not at all, and 1 is always.",
    ),
    (
        "Vote share, entropy, mutual information, spread",
        r"(?i)vote share|entropy|mutual information|map spread",
        "Measures of how much the prediction, or its map, changes when it is made again.",
    ),
    (
        "Baseline, pass",
        r"baseline",
        "The map of the image as it is, and one made after a change that should not matter.",
    ),
    ("Dissent", r"dissent", "A pass dissents if it predicts another class than the expected one."),
    ("Consensus", r"consensus", "One map blended from all the passes."),
    (
        "ReP, OtP",
        r"\b(ReP|OtP)\b",
        "Two orders of blending: the passes are ranked again after each step, or only once.",
    ),
    (
        "Unit",
        r"\bunits?\b",
        "Images that share a patient, or are copies. They count as one in an interval.",
    ),
)


def terms_in(text: str | None = None) -> list[tuple[str, str]]:
    """Those that `text` uses, each with its meaning; without a text, all."""
    return [
        (term, meaning) for term, found, meaning in _TERMS if text is None or re.search(found, text)
    ]
