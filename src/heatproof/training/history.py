"""The loss and accuracy of each epoch, as a table and a picture."""

import io
from pathlib import Path

import pandas as pd

from heatproof.files import write_file
from heatproof.training.checkpoint import Progress

HISTORY = "history.csv"
CURVES = "curves.png"


def write_history(folder: Path, progress: Progress) -> None:
    write_file(folder / HISTORY, pd.DataFrame(progress.history).to_csv(index=False))


def write_curves(folder: Path, progress: Progress) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    history = pd.DataFrame(progress.history)
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, measure in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        axes.plot(history["epoch"], history[f"train_{measure}"], ".-", label="training")
        axes.plot(history["epoch"], history[f"validation_{measure}"], ".-", label="validation")
        axes.axvline(progress.best["epoch"], color="grey", linestyle=":", label="epoch kept")
        axes.set(xlabel="Epoch", title=measure.capitalize())
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=130)
    write_file(folder / CURVES, picture.getvalue())
