"""One of the two sets of images that are compared."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from heatproof.evidence.attributes.attribute import scorer_file
from heatproof.evidence.embeddings import stored_embeddings
from heatproof.seeds import digest
from heatproof.store.folder import RunFolder, every_prediction

# The sample bounds time and memory, and keeps one long series from standing for a whole set.
_MOST_IMAGES, _MOST_OF_A_UNIT = 5_000, 10
PHRASE = "phrase:"
_PREDICTED = ["id", "unit", "group", "pixel_hash", "predicted", "log_odds"]


@dataclass(frozen=True)
class Side:
    """`rows` have `id`, `unit` and `pixel_hash`; perhaps `group`, `predicted` with `log_odds`,
    the columns of the index, and the scores of phrases. `embeddings` has a row for each."""

    rows: pd.DataFrame
    embeddings: np.ndarray | None = None

    @staticmethod
    def of_run(folder: RunFolder, ids: pd.Series) -> "Side":
        """The images of these `ids`, in their order. Each has a prediction."""
        rows = every_prediction(folder, _PREDICTED).set_index("id").loc[ids].reset_index()
        index = folder.table("index").set_index("id")
        rows = rows.join(index.drop(columns=rows.columns, errors="ignore"), on="id")
        rows = rows.assign(**{name: rows["id"].map(own) for name, own in _phrases(folder)})
        return Side(rows, stored_embeddings(folder, ids))

    def at(self, places: np.ndarray) -> "Side":
        embeddings = None if self.embeddings is None else self.embeddings[places]
        return Side(self.rows.iloc[places].reset_index(drop=True), embeddings)

    def sample(self, among: np.ndarray | bool = True) -> "Side":
        """Distinct images, drawn by their pixels so that neither names nor order matter."""
        usable = np.ones(len(self.rows), bool) & among
        if self.embeddings is not None and len(self.rows):
            known = np.isfinite(self.embeddings).all(1)
            if not known.any():
                return Side(self.rows).sample(among)
            usable &= known
        rows = self.rows[["unit", "pixel_hash"]].reset_index(drop=True)[usable]
        order = pd.util.hash_pandas_object(rows["pixel_hash"], index=False).argsort()
        rows = rows.iloc[order].drop_duplicates("pixel_hash").groupby("unit").head(_MOST_OF_A_UNIT)
        return self.at(rows.index.to_numpy()[:_MOST_IMAGES])

    def is_in(self, other: "Side") -> np.ndarray:
        return self.rows["pixel_hash"].isin(other.rows["pixel_hash"]).to_numpy()


def _phrases(folder: RunFolder) -> Iterator[tuple[str, pd.Series]]:
    """Each phrase's scores by id, without the run's own cut. A column's name says what scored it,
    so that two runs share only those that can be compared."""
    search = folder.summary().get("attribute_search")
    if not search or "attributes" not in folder.table_names():
        return
    phrases = {one["attribute"] for one in search["tested"] if one["origin"] == "words"}
    for phrase, rows in folder.table("attributes").groupby("attribute"):
        if phrase in phrases:
            scorer = folder.arrays(scorer_file(str(phrase)))
            scale = digest(str(scorer["fingerprint"]), search["image_kind"])
            yield f"{PHRASE}{scale}:{phrase}", rows.set_index("id")["value"] - scorer["offset"]
