"""The cells of a label file that do not say which image it is, nor its label, split or patient."""

import pandas as pd

from heatproof.data.labels.tables import column_key
from heatproof.data.sources import ImageSet


def other_columns(data: ImageSet) -> pd.DataFrame:
    """By image id. Several files' columns are matched by name, and one that a file lacks is blank.

    They may hold anything of a patient's, so they are never stored.
    """
    headings: dict[str, str] = {}
    frames = []
    for number, sheet in enumerate(data.sheets):
        taken = {*sheet.columns.roles, *sheet.columns.more_images, *sheet.table.findings}
        places = {
            headings.setdefault(column_key(heading), heading): at
            for at, heading in enumerate(sheet.table.header)
            if heading and at not in taken
        }
        rows = {
            item.id: sheet.table.rows[item.rows[0][1]]
            for item in data.items
            if item.rows and item.rows[0][0] == number
        }
        cells = {heading: [row[at] for row in rows.values()] for heading, at in places.items()}
        frames.append(pd.DataFrame(cells, list(rows), dtype=object))
    return pd.concat(frames).fillna("").sort_index() if frames else pd.DataFrame()
