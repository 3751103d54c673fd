"""Is the data sound?"""

import pandas as pd

from heatproof.analyses.check.checks import check_data
from heatproof.data.items import COLUMN
from heatproof.files import write_file
from heatproof.jobs.context import Analysis, Context, Findings, Plan
from heatproof.runs.folder import spreadsheet

# The quick preset reads no more images than this.
QUICK_IMAGES = 20_000


def _run(context: Context) -> Findings:
    result = check_data(context.index, seed=context.settings.seed)
    summary = {**result.summary, "listed": len(context.items)}
    if result.table["label"].notna().any():
        kept = context.index[result.table["keep"].to_numpy()]
        write_file(context.runner.folder.locate("labels-without-leaks.csv"), _label_file(kept))
    return Findings({"check": summary}, {"check": result.table, "copies": result.pairs})


def _label_file(kept: pd.DataFrame) -> bytes:
    """The images are named by their ids, so the file is read with --images at the data's root."""
    named = [name for name in kept.columns if name.startswith(COLUMN)]
    table = kept[["id", "label", "split", "group", *named]].dropna(axis=1, how="all")
    table.columns = pd.Index(["image", *(n.removeprefix(COLUMN) for n in table.columns[1:])])
    return spreadsheet(table.loc[:, ~table.columns.duplicated()])


CHECK = Analysis(
    name="check",
    keys=("check",),
    settings=(),
    plan=lambda context: Plan(f"copies, leaks and metadata of {len(context.index):,} images", 0),
    run=_run,
)
