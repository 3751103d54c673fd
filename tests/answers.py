from heatproof.api.reporting import first_screen
from heatproof.store.folder import RunFolder


def answer(run, words):
    """The row of a run's first screen whose question has these words, or None."""
    return next((one for one in first_screen(RunFolder(run.path)) if words in one.topic), None)
