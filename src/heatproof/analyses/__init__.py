"""One folder for each question. The list below drives the commands, the presets and the report."""

from heatproof.analyses.check import CHECK, LABELS
from heatproof.analyses.explain import EXPLAIN
from heatproof.analyses.focus import FOCUS
from heatproof.analyses.performance import CLASSIFICATION, EVALUATE
from heatproof.analyses.shortcuts import SHORTCUTS
from heatproof.analyses.stability import STABILITY

# In the order in which they run: each may use what the earlier ones found.
ANALYSES = [CHECK, EVALUATE, CLASSIFICATION, EXPLAIN, FOCUS, STABILITY, SHORTCUTS, LABELS]
