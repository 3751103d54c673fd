"""What the report says of the preprocessing and the class order that nobody stated."""

from heatproof.files import typed
from heatproof.models.guesses import HELD_OUT, TRAINING, BetterFit, Guesses
from heatproof.report.page import Answer
from heatproof.report.words import Entry, counted, listed, sentences

_TOPIC = "Are images prepared as they were in training?"


def guesses_of(summary: Entry) -> Guesses:
    return typed(Guesses, (summary.get("model") or {}).get("guesses") or {})


def answers(summary: Entry) -> list[Answer]:
    guesses = guesses_of(summary)
    if guesses.random_weights:
        text = "No. Its code draws weights at random, or its batch norms have never seen an image."
        advice = "Give the trained --weights, unless you meant to audit a random network."
        return [Answer("Is the model trained?", "serious", text, advice, "about", True)]
    found = (_preparation(guesses), _order(guesses), _softmax(guesses), _two_ways(guesses))
    return [answer for answer in found if answer]


def _evidence(guesses: Guesses) -> str:
    labels = f"the labels of {guesses.images} {guesses.labels} images" if guesses.labels else None
    norms = "what the model's batch norms remember" if guesses.batch_norm else None
    return " and ".join(filter(None, [labels, norms]))


def _preparation(guesses: Guesses) -> Answer | None:
    if published := guesses.published:
        text = f"No. The weights come with {published}, and your options override that."
        return Answer(
            _TOPIC, "warning", text, "Leave those options out, unless you mean them.", "about", True
        )
    if better := guesses.better:
        return _disagreement(guesses, better)
    guessed = guesses.guessed
    # A plain resize in RGB needs no word, if the user stated the rest.
    if not guesses.options.get("size") and not {"size", "normalisation"} & {*guessed}:
        return None
    used = f"You did not give the {listed(guessed)}, so the audit used {guesses.flags}."
    advice = "If that is how you trained it, give those flags. If not, give the right ones."
    if not guesses.fits:
        why = "Nothing confirms it, though other usual choices give much the same predictions."
        return Answer(_TOPIC, "warning", sentences("Perhaps.", used, why), advice, "about", True)
    text = sentences(
        "Probably.",
        used,
        f"Of the usual choices, that best fits {_evidence(guesses) or 'the model'}.",
        guesses.tied and f"{guesses.tied} fits about as well, with similar predictions.",
        guesses.labels == HELD_OUT and "Choosing on held-out images may flatter the model.",
        not guesses.labels and "A frozen backbone would mislead this test.",
    )
    doubtful = guesses.tied or guesses.labels != TRAINING
    return Answer(_TOPIC, "warning" if doubtful else "info", text, advice, "about", True)


def _disagreement(guesses: Guesses, better: BetterFit) -> Answer:
    text = sentences(
        f"Probably not. The audit obeyed you and used {guesses.flags}, but "
        f"{better.flags} fits the model far better.",
        better.gains_accuracy
        and f"On {better.images} {guesses.labels} images, with every class counting equally, "
        f"accuracy would be {better.accuracy:.0%} in place of {better.accuracy_as_run:.0%}.",
    )
    advice = "Check this against your training code first: every other result rests on it."
    return Answer(
        _TOPIC, "serious" if better.gains_accuracy else "warning", text, advice, "about", True
    )


def _order(guesses: Guesses) -> Answer | None:
    if not (names := guesses.options.get("classes")):
        return None
    text = (
        "The labels are numbers, which some loaders sort as text: 1, 10, 11, 2. The audit took "
        f"the order that fits the model, --classes {','.join(names)}."
    )
    return Answer("In which order are the classes?", "info", text, "", "about", True)


def _softmax(guesses: Guesses) -> Answer | None:
    if not guesses.softmax:
        return None
    text = (
        "Probably not. Each image has one class, and the labels fit one softmax over the outputs "
        "far better than a sigmoid of each, which --output asks for."
    )
    topic = "Are the model's outputs independent?"
    return Answer(topic, "serious", text, "Leave --output out.", "about", True)


def _two_ways(guesses: Guesses) -> Answer | None:
    files = guesses.as_stored
    if not files or not files.changed:
        return None
    text = (
        f"Perhaps not. There is an EXIF rotation or an alpha channel in "
        f"{counted(files.files, 'file')}. The audit applies them, and torchvision's loader does "
        f"not. That changes the prediction for {files.changed} of the {files.tried} tried."
    )
    advice = "If training read files with ImageFolder or Image.open, give --as-stored."
    return Answer(
        "Are files read as they were in training?", "warning", text, advice, "about", True
    )


def caveat(summary: Entry) -> str:
    """For the methods paragraph, which must not state a guess as a fact."""
    guesses = guesses_of(summary)
    if guesses.better or guesses.published:
        return "This may differ from how the classifier was trained."
    if not (guessed := guesses.guessed):
        return ""
    how = f"chosen as the best fit to {_evidence(guesses) or 'the classifier'}"
    return (
        f"The {listed(guessed)} used in training {'were' if len(guessed) > 1 else 'was'} not "
        f"stated, but {how if guesses.fits else 'assumed'}."
    )
