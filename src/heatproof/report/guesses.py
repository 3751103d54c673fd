"""What the report says of the preprocessing and the class order that nobody stated."""

from typing import Literal

from heatproof.files import typed
from heatproof.models.guesses import HELD_OUT, TRAINING, BetterFit, Guesses
from heatproof.report.page import Action, Answer, Harm
from heatproof.report.quantity import Quantity
from heatproof.report.questions import SET_UP
from heatproof.report.words import Entry, counted, listed, sentences
from heatproof.stats import Estimate


def faulty_set_up(
    status: Literal["serious", "warning"],
    line: str,
    text: str,
    sentence: str,
    todo: str,
    quantity: Quantity | None = None,
    detail: str = "",
) -> Answer:
    action = Action(Harm.SET_UP, status, sentence, todo, quantity, detail=detail)
    return Answer(SET_UP, status, line, text, [action])


def guesses_of(summary: Entry) -> Guesses:
    return typed(Guesses, (summary.get("model") or {}).get("guesses") or {})


def answers(summary: Entry) -> list[Answer]:
    guesses = guesses_of(summary)
    if guesses.random_weights:
        untrained = faulty_set_up(
            "serious",
            "The model is untrained",
            "Its code draws weights at random, or its batch norms have never seen an image.",
            "The model is untrained, so no result means anything.",
            "Give the trained --weights.",
            detail="Leave them out only to audit a random network.",
        )
        return [untrained]
    found = (_preparation(guesses), _order(guesses), _softmax(guesses), _two_ways(guesses))
    return [answer for answer in found if answer]


def _evidence(guesses: Guesses) -> str:
    labels = f"the labels of {guesses.images} {guesses.labels} images" if guesses.labels else None
    norms = "what the model's batch norms remember" if guesses.batch_norm else None
    return " and ".join(filter(None, [labels, norms]))


def _preparation(guesses: Guesses) -> Answer | None:
    if published := guesses.published:
        return faulty_set_up(
            "warning",
            "Published preparation is overridden",
            f"The weights come with {published}, and your options override that.",
            "Images are prepared otherwise than the model's authors say.",
            "Leave those options out, unless you mean them.",
        )
    if better := guesses.better:
        return _disagreement(guesses, better)
    guessed = guesses.guessed
    # A plain resize in RGB needs no word, if the user stated the rest.
    if not guesses.options.get("size") and not {"size", "normalisation"} & {*guessed}:
        return None
    used = f"You did not give the {listed(guessed)}, so the audit used {guesses.flags}."
    if guesses.fits:
        why = sentences(
            f"Of the usual choices, that best fits {_evidence(guesses) or 'the model'}.",
            guesses.tied and f"{guesses.tied} fits about as well, with similar predictions.",
            guesses.labels == HELD_OUT and "Choosing on held-out images may flatter the model.",
            not guesses.labels and "A frozen backbone would mislead this test.",
        )
    else:
        why = "Nothing confirms it, though other usual choices give much the same predictions."
    if guesses.fits and not guesses.tied and guesses.labels == TRAINING:
        return Answer(SET_UP, "info", "Preparation was guessed, and fits", sentences(used, why))
    return faulty_set_up(
        "warning",
        "Preparation of images was guessed",
        sentences(used, why),
        "The audit had to guess how images were prepared in training.",
        "Give the flags of your training code.",
    )


def _disagreement(guesses: Guesses, better: BetterFit) -> Answer:
    sentence, gain = "Images seem prepared otherwise than they were in training.", None
    if better.gains_accuracy:
        sample = f"{better.images} {guesses.labels} images"
        now = Quantity("as it was run", Estimate(better.accuracy_as_run or 0), sample, "percent")
        gain = Quantity("balanced accuracy", Estimate(better.accuracy or 0), sample, "percent", now)
        sentence = f"Images seem wrongly prepared: another way gets {gain} right."
    return faulty_set_up(
        "serious" if gain else "warning",
        "Images seem wrongly prepared",
        f"The audit obeyed you and used {guesses.flags}, but {better.flags} fits the model far "
        "better. Every other result rests on this.",
        sentence,
        "Check the flags against your training code.",
        gain,
    )


def _order(guesses: Guesses) -> Answer | None:
    if not (names := guesses.options.get("classes")):
        return None
    text = (
        "The labels are numbers, which some loaders sort as text: 1, 10, 11, 2. The audit took "
        f"the order that fits the model, --classes {','.join(names)}."
    )
    return Answer(SET_UP, "info", "The class order was guessed", text)


def _softmax(guesses: Guesses) -> Answer | None:
    if not guesses.softmax:
        return None
    return faulty_set_up(
        "serious",
        "Classes are read as separate findings",
        "Each image has one class, and the labels fit one softmax over the outputs far better "
        "than a sigmoid of each, which --output asks for.",
        "The model picks one class, but is read as giving separate findings.",
        "Leave --output out.",
    )


def _two_ways(guesses: Guesses) -> Answer | None:
    files = guesses.as_stored
    if not files or not files.changed:
        return None
    changed = Quantity.count(files.changed, files.tried, "predictions that change", "such files")
    return faulty_set_up(
        "warning",
        "Files may be read differently",
        f"There is an EXIF rotation or an alpha channel in {counted(files.files, 'file')}. The "
        "audit applies them, and torchvision's loader does not.",
        f"Rotation or transparency in the files changes {changed} predictions.",
        "If training ignored them, give --as-stored.",
        changed,
        "ImageFolder and Image.open both ignore them.",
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
