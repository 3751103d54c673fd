"""Running the checks on every image that was read."""

from functools import partial

from heatproof.analyses.check.checks import check_data
from heatproof.analyses.check.clean_labels import label_file
from heatproof.analyses.check.twins import picture_twins
from heatproof.evidence.analysis import Findings, Plan
from heatproof.evidence.corpus import Corpus
from heatproof.evidence.options import Scope


def plan(corpus: Corpus) -> Plan:
    return Plan(f"copies, leaks and metadata of {len(corpus.index):,} images", 0)


def run(corpus: Corpus, scope: Scope) -> Findings:
    result = check_data(corpus.index, seed=scope.seed)
    summary = {**result.summary, "listed": len(corpus.data.items)}
    findings = Findings({"check": summary}, {"check": result.table, "copies": result.pairs})
    picture_twins(corpus, result.table["leak"], findings)
    if result.table["label"].notna().any():
        leaked = set(result.table["id"][result.table["leak"].notna()])
        findings.files["labels-without-leaks.csv"] = partial(label_file, corpus.data, leaked)
    return findings
