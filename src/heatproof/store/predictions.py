"""Every image that a run predicted: the audited split's, and those of other held-out splits."""

import pandas as pd

from heatproof.store.folder import RunFolder

OTHER_PREDICTIONS = "other_predictions"


def every_prediction(folder: RunFolder, columns: list[str]) -> pd.DataFrame:
    names = ["predictions", *({OTHER_PREDICTIONS} & {*folder.table_names()})]
    return pd.concat([folder.table(name, columns) for name in names], ignore_index=True)
