"""How each epoch, or each penalty of a frozen backbone's head, did: as a table and a picture."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from heatproof.files import write_file

HISTORY = "history.csv"
CURVES = "curves.png"
_TITLES = {"loss": "Loss", "accuracy": "Accuracy", "error": "Mean absolute error"}

Row = Mapping[str, float]


def write_history(folder: Path, rows: Sequence[Row]) -> None:
    write_file(folder / HISTORY, pd.DataFrame(rows).to_csv(index=False))


def write_curves(folder: Path, rows: Sequence[Row], kept: Row) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    history, step = pd.DataFrame(rows), "epoch" if "epoch" in kept else "penalty"
    measures = [measure for measure in _TITLES if f"train_{measure}" in kept]
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, measure in zip(figure.subplots(1, 2), measures, strict=True):
        axes.plot(history[step], history[f"train_{measure}"], ".-", label="training")
        axes.plot(history[step], history[f"validation_{measure}"], ".-", label="validation")
        axes.axvline(kept[step], color="grey", linestyle=":", label=f"{step} kept")
        axes.set(xlabel=step.capitalize(), title=_TITLES[measure])
        if step == "epoch":
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        else:
            axes.set_xscale("log")
        axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=130)
    write_file(folder / CURVES, picture.getvalue())
