"""The pictures that a run keeps of its copies and leaks."""

from itertools import chain, zip_longest

import pandas as pd

from heatproof.analyses.check.twins import SIDE, Twins
from heatproof.errors import ImageError
from heatproof.evidence.analysis import Findings
from heatproof.evidence.corpus import Corpus
from heatproof.evidence.scans import add_scans, picture_of
from heatproof.pictures import squared

_PAIRS = 9


def picture_twins(corpus: Corpus, checked: pd.DataFrame, findings: Findings) -> None:
    """The lists take turns, so that the head of each has pictures where not all images can."""
    twins = Twins.of(checked, corpus.index)
    lists = (pairs[["id", "twin"]].to_numpy().tolist() for pairs in vars(twins).values())
    turns = chain.from_iterable(zip_longest(*lists, fillvalue=[]))
    add_scans(findings, "check", corpus, chain.from_iterable(turns))
    pictured: list[dict[str, str]] = []
    for row in twins.leaks.head(_PAIRS).to_dict("records"):
        items = (corpus.selection.items[row[side]] for side in ("id", "twin"))
        try:
            image, twin = (squared(picture_of(corpus.data.read(one)), SIDE) for one in items)
        except ImageError:
            continue  # It changed during the run, which the next one will notice.
        name = f"twins-{len(pictured)}"
        findings.pictures[name] = {"image": image, "twin": twin}
        pictured.append(row | {"picture": name})
    if pictured:
        findings.tables["twins"] = pd.DataFrame(pictured)
