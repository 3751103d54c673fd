import pandas as pd

from heatproof.evidence.typical_maps import typical
from heatproof.task import Task


def test_a_stray_prediction_is_not_shown_as_typical():
    classes = ["aardvark", "bat", "cat", "dog", "eel", "fox"]
    targets = ["aardvark"] + [name for name in classes[1:] for _ in range(9)] + ["fox"]
    rows = pd.DataFrame({"target": targets, "rank": range(len(targets))})
    shown = typical(rows, Task("classes", tuple(classes)))["target"].tolist()
    assert shown[0] == "fox" and "aardvark" not in shown
