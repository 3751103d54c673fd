"""What the index knows of each image's file, as attributes."""

import pandas as pd

from heatproof.data.facts import SPACINGS
from heatproof.data.formats.dicom import TECHNICAL_FIELDS
from heatproof.data.labels.bins import ranges_of
from heatproof.evidence.attributes.attribute import Attribute
from heatproof.evidence.attributes.grouping import groups_of, mostly_rare

_MOST_UNBINNED = 8

FILE_FACTS = {
    "size": "the image's size",
    "shape": "the image's width over its height",
    "format": "the file's format",
    "mode": "the file's colour mode",
    "depth": "the number of slices",
    "spacing": "the voxels' size",
    **{name: f"the DICOM field {name}" for name in TECHNICAL_FIELDS},
}


def file_attributes(index: pd.DataFrame) -> list[Attribute]:
    """Those that vary. Brightness is not among them, since it is partly the subject."""
    rows = index.set_index("id")
    width, height = rows["width"].astype(int), rows["height"].astype(int)
    colour = rows["colour"].map({True: ", colour", False: ", grey"})
    # Each as text, and as a number to put in ranges if most images have a value of their own.
    facts: dict[str, tuple[pd.Series, pd.Series | None]] = {
        "size": (width.astype(str) + " x " + height.astype(str), (width * height) ** 0.5 // 1),
        "shape": ((width / height).round(2).astype(str), (width / height).round(2)),
        "format": (rows["format"], None),
        "mode": (rows["mode"] + colour, None),
    }
    if "depth" in rows:
        sides = rows[list(SPACINGS)].astype(float).round(2)
        spelt = sides.map("{:g}".format).agg(" x ".join, axis=1).mask(sides.isna().any(axis=1))
        facts["depth"] = rows["depth"].astype(str), rows["depth"]
        facts["spacing"] = spelt, (sides.prod(axis=1, skipna=False) ** (1 / 3)).round(2)
    facts |= {name: (rows[name], None) for name in TECHNICAL_FIELDS if name in rows}
    found = []
    for name, (text, number) in facts.items():
        groups = groups_of(text.astype(object).fillna(""), rows["unit"])
        if number is not None and (mostly_rare(groups) or groups.nunique() > _MOST_UNBINNED):
            groups = ranges_of(number.astype(float))
        if groups.nunique() > 1:
            found.append(Attribute(name, "file", groups, FILE_FACTS[name]))
    return found
