"""How many rows of the data no figure includes, by cause."""

from collections.abc import Collection

import pandas as pd

from heatproof.data.sources import ImageSet


def left_out(
    data: ImageSet, rows: pd.DataFrame, labelled: pd.Series, splits: Collection[str] | None
) -> dict[str, int]:
    """`rows` are all the images, and `splits` those that have figures; None where all are pooled.

    Files that could not be read or predicted are among the summary's `skipped`.
    """
    unplaced = rows["split"].isna() & (splits is not None)
    in_use = rows["split"].isin(splits or ()) | (splits is None)
    counts = {
        "no_split": unplaced.sum(),
        "no_label": (in_use & ~labelled).sum(),
        "ignored": data.ignored,
    }
    return {cause: int(count) for cause, count in counts.items() if count}
