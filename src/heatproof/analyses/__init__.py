"""One folder for each question. The list below drives the commands, the presets and the report."""

from heatproof.analyses.check import CHECK, LABELS
from heatproof.analyses.explain import EXPLAIN
from heatproof.analyses.focus import FOCUS
from heatproof.analyses.performance import CLASSIFICATION, EVALUATE
from heatproof.analyses.shortcuts import SHORTCUTS
from heatproof.analyses.stability import STABILITY

# These run first, in this order: they show a wrong set-up, and the rest use their predictions.
FIRST = (CHECK, EVALUATE, CLASSIFICATION)
# In the order of the report. Each may use what the earlier ones found, and then runs after them.
ANALYSES = [*FIRST, EXPLAIN, FOCUS, STABILITY, SHORTCUTS, LABELS]
