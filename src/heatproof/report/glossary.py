"""The words that a report needs, and that its reader may not know.

The page's script underlines what a pattern finds, in any case, and shows its meaning.
"""

TERMS = (
    (
        r"(?<=\d%? )\((?:[<>]?\d+%, )?[-+<>]?[\d.,]+%? to [-+<>]?[\d.,]+%?\)",
        "The 95% interval: other images like these would probably give a figure in this range.",
    ),
    (r"\bheatmaps?\b", "A picture of where in an image the model found its evidence."),
    (
        r"\b\w+-?CAM\b(\+\+)?|\b(LRP|SmoothGrad|integrated gradients|LIME|occlusion)\b",
        "One of the methods that draw a heatmap. They can disagree, so each is tested.",
    ),
    (r"\bleak(s|ed)?\b", "An image has leaked if a copy of it, or its patient, was in training."),
    (r"\bunseen\b", "Neither a copy of the image, nor its patient, was in training."),
    (r"\bheld-out\b", "Kept out of training, to measure the model on."),
    (r"\bvalidation\b", "Images kept out of training, and used to choose the model."),
    (
        r"\bAUROC\b",
        "How often a score ranks a case above a non-case: 1 is always, and 0.5 is chance.",
    ),
    (r"\bbalanced accuracy\b", "The share of right answers, with every class counting equally."),
    (r"\bsensitivity\b", "Of the cases that have it, the share that the model finds."),
    (r"\bspecificity\b", "Of the cases that do not have it, the share that the model clears."),
    (
        r"\bcalibration (?:images?|run)\b",
        "The labelled images on which the threshold for accepting a prediction was set.",
    ),
    (
        r"\bcalibrat(?:ed|ion)\b(?! image| run)",
        "Whether, of the cases given 80%, about 80% are right.",
    ),
    (r"(?<!% )\bconfidence\b", "The model's own probability for the class that it predicts."),
    (r"\bthreshold\b", "The score at which the answer changes from no to yes."),
    (
        r"\bFocus\b",
        "In a mosaic of four images, the share of a map's heat on the two of the class asked for. "
        "1 is perfect, and 0.5 is chance.",
    ),
    (r"\boverlap\b", "1 if the heat lies just on the finding's mask, and near 0 if elsewhere."),
    (r"\bmosaics?\b", "Four images side by side, shown to the model as one."),
    (r"\bmasks?\b", "An outline of the finding, which comes with the data."),
    (
        r"\bdropout\b",
        "Switching off a few of the network's signals at random, to see whether its answer holds.",
    ),
    (
        r"\b(map correlation|likeness)\b",
        "How alike two maps are: 1 is the same, and 0 is unrelated.",
    ),
    (
        r"\b(shortcut|cue)s?\b",
        "Something that goes with a class in this data without being the thing to find.",
    ),
    (
        r"\battributes?\b",
        "Something known of an image besides its label, such as the hospital, device or view.",
    ),
    (
        r"\bpull\b",
        "How closely the model's score follows an attribute, among images with the same label: "
        "0.5 is not at all, and 1 is always.",
    ),
    (
        r"vote share|entropy|mutual information|map spread",
        "A measure of how much the prediction, or its map, changes when it is made again.",
    ),
    (r"\bdissent\w*", "A repeated prediction dissents if it names another class than expected."),
    (r"\bconsensus\b", "One map blended from those of all the repeated predictions."),
    (
        r"\b(ReP|OtP)\b",
        "An order of blending maps: ranked again after each step (ReP), or only once (OtP).",
    ),
)
