from heatproof.api.reporting import verdict_of
from heatproof.store.folder import RunFolder


def reply(run, question):
    """A run's answers to a question, with their status, line, texts and actions; or None."""
    replies = verdict_of(RunFolder(run.path)).replies
    return next((one for one in replies if one.question == question), None)


def answer(run, question):
    """The gravest of them, or None."""
    found = reply(run, question)
    return found and found.answers[0]


def said(run, question):
    """All the words at the head of a question's section."""
    found = reply(run, question)
    actions = (f"{one.sentence} {one.todo} {one.detail}" for one in found.actions)
    return " ".join([*found.texts, *actions])
