"""Do the labels fit the order of the model's outputs, and the way that those are read?"""

import shlex

import numpy as np
from scipy.special import logsumexp

from heatproof import metrics
from heatproof.data.labels.classes import distinct_names, find_classes
from heatproof.data.labels.numbers import numbers_of, whole_number
from heatproof.errors import UsageError
from heatproof.evidence.opened import task_of
from heatproof.evidence.options import Scope
from heatproof.models.classifier import Classifier, details
from heatproof.models.guesses import TRAINING
from heatproof.models.run.outputs import Decision
from heatproof.session.guesses.candidates import Candidate
from heatproof.session.guesses.evidence import CLEAR, Labels
from heatproof.session.guesses.sample import Sample
from heatproof.session.guesses.search import Search


def read_labels(
    classifier: Classifier, sample: Sample, scope: Scope, decision: Decision, scores: int
) -> Labels | None:
    """The sample's labels as outputs: as the audit would read them, and in the other usual order.

    `ImageFolder` numbers the folders 0 to 11 as 0, 1, 10, 11, 2, and other code as they are named.
    """
    known, count = details(classifier), decision.class_count(scores)
    names = distinct_names(classifier.classes) if known.named else list(map(str, range(count)))
    labels = sorted({item.label for item in sample.data.items if item.label is not None})
    _, truths = task_of(known, names, decision.is_binary(scores), labels, scope)
    if sample.labels is None:
        return None
    if known.kind == "number":
        numbers = numbers_of(labels)
        sampled = np.array([numbers[str(case.item.label)] for case in sample.cases])
        return Labels.of_numbers(np.array([*numbers.values()]), sampled, sample.labels == TRAINING)
    orders = [names]
    readings = [truths]
    if not known.named and len(set(truths.values())) == len(labels) == count:
        orders = [sorted(truths, key=truths.__getitem__)]
        if all(whole_number(label) is not None for label in labels):
            by_number = sorted(labels, key=lambda label: whole_number(label) or 0)
            orders += [order for order in (labels, by_number) if order != orders[0]][:1]
        readings = [{label: at for at, label in enumerate(order)} for order in orders]
    log_shares = np.zeros((len(readings), count))
    for at, reading in enumerate(readings):
        for label, images in sample.counts.items():
            log_shares[at, reading[str(label)]] = np.log(images / max(sample.counts.values()))
    outputs = [np.array([one[str(case.item.label)] for case in sample.cases]) for one in readings]
    return Labels(orders, outputs, log_shares, sample.labels == TRAINING)


def check_order(classifier: Classifier, search: Search, chosen: Candidate) -> list[str] | None:
    """The names in the other usual order, if the model was trained with that. Any further order
    that fits far better may as well be a fault of the labels, so it is asked about."""
    labels, known, logits = search.labels, details(classifier), search.logits(chosen)
    if labels is None or known.output is not None or len(known.outputs) == 1:
        return None
    if known.kind == "number":
        return None
    fits = [labels.fit(logits, at) for at in range(len(labels.readings))]
    best = int(fits[-1] > max(fits[0], 0) + CLEAR)
    truth, predicted = labels.readings[best][: len(logits)], logits.argmax(1)
    order = metrics.fitting_order(truth, predicted, labels.orders[best])
    # A shortcut that is reversed in held-out data looks the same, and must be open to audit.
    obeyed = "classes" in known.stated and search.trials.sample.labels != TRAINING
    if order and not obeyed and labels.fit(logits, best, any_order=True) > fits[best] + CLEAR:
        raise UsageError(
            "in which order are the model's classes? In the order "
            f"{_listed(labels.orders[best])} it is right on {(truth == predicted).mean():.0%} of "
            f"{len(truth)} {search.trials.sample.labels} images, and with --classes "
            f"{_listed(order[0])} on {order[1]:.0%}. Give --classes in the order of training."
        )
    return list(labels.orders[best]) if best else None


def refuse_missing_grade(classifier: Classifier, search: Search, chosen: Candidate) -> None:
    """K cumulative logits pass for a softmax where the data lacks a grade. But they always fall."""
    scores = np.stack(search.trial(chosen).scores)
    falling = scores.shape[1] > 2 and (np.diff(scores) < 0).all()
    if search.decision.score_per_grade and search.labels and falling:
        raise UsageError(
            f"the model's {scores.shape[1]} outputs fall from first to last on every image, as "
            f"cumulative logits of {scores.shape[1] + 1} grades do, but the grades are only "
            f"{_listed(classifier.classes)}. Give --classes with all of them, the lowest first. "
            "If it has one output for each grade, leave --task out."
        )


def _listed(names: list[str]) -> str:
    return shlex.quote(",".join(names))


def fits_one_softmax(classifier: Classifier, search: Search, chosen: Candidate) -> bool:
    """Whether an output that is audited as an independent one is really one class of a softmax."""
    known, labels = details(classifier), search.labels
    if labels is None or known.output is None or len(known.outputs) < 2:
        return False
    written = set(filter(None, search.trials.sample.data.written.values()))
    if len(written) < 2 or len(find_classes(written, known.outputs)) < len(written):
        return False  # An image may have several findings, or none.
    scores, own = np.stack(search.trial(chosen).scores), search.decision.output or 0
    against = np.stack([logsumexp(np.delete(scores, own, 1), 1), scores[:, own]], 1)
    return labels.fit(against, 0) > max(labels.fit(search.logits(chosen), 0), 0) + CLEAR
