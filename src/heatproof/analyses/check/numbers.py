"""Labels that are a number, and so have no classes to count."""

import numpy as np
import pandas as pd

from heatproof.analyses.check.results import Spread
from heatproof.data.labels.bins import numbers_in, ranges_of

# With more labels than this, a fraction among them names no class.
MOST_GRADES = 20


def look_like_numbers(labels: pd.Series) -> bool:
    """Whole numbers alone may as well name a thousand classes."""
    distinct = labels.dropna().unique().tolist()
    numbers = numbers_in(distinct) if len(distinct) > MOST_GRADES else {}
    return len(numbers) == len(distinct) and any(number % 1 for number in numbers.values())


def in_ranges(values: pd.Series) -> pd.Series:
    return "labels of " + ranges_of(values).astype("str")


def spreads(values: pd.Series, splits: pd.Series) -> list[Spread]:
    return [
        Spread(None if pd.isna(split) else str(split), len(own), *np.quantile(own, (0, 0.5, 1)))
        for split, own in values.dropna().groupby(splits, dropna=False)
    ]
