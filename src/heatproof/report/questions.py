"""What a reader asks. Each question has one line in the verdict, and one section."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Question:
    """`anchor` is its section's id, and `name` a word or two for the bar and the verdict."""

    anchor: str
    name: str
    text: str


DATA = Question("data", "Data", "Is the data sound?")
PERFORMANCE = Question("performance", "Performance", "How well does the model do?")
HEATMAPS = Question("heatmaps", "Heatmaps", "Which heatmaps can be trusted?")
STABILITY = Question("stability", "Stability", "Do the heatmaps hold still?")
SHORTCUTS = Question("shortcuts", "Shortcuts", "Does the model take a shortcut?")
CASES = Question("cases", "Cases", "Which cases need a look?")
PAPER = Question("paper", "Paper", "For the paper")
# Asked only where something is to be said of how the model was loaded.
SET_UP = Question("set-up", "Set-up", "Is the model run as it was trained?")

OF_AN_AUDIT = (SET_UP, DATA, PERFORMANCE, HEATMAPS, STABILITY, SHORTCUTS, CASES)
