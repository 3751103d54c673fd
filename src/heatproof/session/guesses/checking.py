"""Preprocessing and class order are tested before any analysis, unless the weights publish them.

What the user stated is obeyed, and a disagreement is recorded for the first screen. What they did
not state is taken where one candidate wins, or where those that are left give the same results.
Otherwise the audit stops with one question.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch

from heatproof import metrics
from heatproof.data.preprocessing import InputSpec, Preprocessing
from heatproof.data.sources import ImageSet
from heatproof.errors import UsageError
from heatproof.evidence.options import Scope
from heatproof.models.classifier import (
    Classifier,
    decision_of,
    details,
    engine_of,
    fingerprint,
    has_random_weights,
)
from heatproof.models.guesses import BetterFit, Guesses
from heatproof.models.input_options import as_flags, as_options, without_framer
from heatproof.models.run.borrowing import unwrap
from heatproof.models.run.engine import Engine
from heatproof.models.run.extra_inputs import arguments_for
from heatproof.models.run.hardware import Hardware
from heatproof.models.run.tracing import probe_image
from heatproof.models.variants import with_guesses
from heatproof.seeds import digest
from heatproof.session.guesses.candidates import Candidate, Candidates, usual_candidates
from heatproof.session.guesses.classes import (
    check_order,
    fits_one_softmax,
    read_labels,
    refuse_missing_grade,
)
from heatproof.session.guesses.evidence import CLEAR
from heatproof.session.guesses.features import check_features
from heatproof.session.guesses.sample import draw_sample
from heatproof.session.guesses.search import Search
from heatproof.session.guesses.trials import Trials, never_trained
from heatproof.terminal import Terminal

# Of the 600 forwards that are promised, the rest go to probes and to files that read two ways.
_SEARCH_FORWARDS, _CLASS_FORWARDS = 536, 24
# The lead that it takes to contradict the user.
_BEYOND_DOUBT = 8.0
# The images that it is judged on, and the fewest that will do.
_TO_CONTRADICT, _FEWEST_TO_CONTRADICT = 40, 8
_WORDS = {
    "size": "size",
    "levels": "normalisation",
    "mode": "framing",
    "blue_first": "colour order",
}


def check_guesses(
    classifier: Classifier,
    data: ImageSet,
    scope: Scope,
    hardware: Hardware,
    terminal: Terminal,
    earlier: Guesses | None = None,
) -> Guesses:
    """What the summary keeps as `model.guesses`. Its `options` are those that were found.

    `earlier` is what an earlier command into the same folder found. It stands for the same model,
    so that a few added images cannot change how all are prepared.
    """
    known = details(classifier)
    if known.was_tested:
        return known.guesses
    published = (
        _against_published(known.preprocessing, known.published) if known.published else None
    )
    # A --head publishes neither its features nor, as tensors, its classes.
    if published is not None and known.options.head is None:
        return published
    labels = sorted({item.label for item in data.items if item.label is not None})
    given = sorted(known.stated), known.preprocessing.to_dict(), known.outputs, known.output
    basis = digest(fingerprint(classifier), given, labels)[:16]
    if earlier and earlier.basis == basis:
        with suppress(UsageError):
            response = _response(with_guesses(classifier, earlier), hardware)
            if np.allclose(response, earlier.response or [], 1e-2, 1e-3):
                return replace(earlier, as_stored=None)
    with terminal.busy("Testing the preprocessing and the class order"):
        guesses = _test(classifier, data, scope, hardware)
    if published is not None:
        guesses = replace(guesses, published=published.published)
    response = _response(with_guesses(classifier, guesses), hardware)
    return guesses and replace(guesses, basis=basis, response=response)


def _against_published(used: Preprocessing, published: Preprocessing) -> Guesses:
    ours, theirs = (as_options(without_framer(one)) for one in (used, published))
    differs = used.transform is None and not published.own_sizes and ours != theirs
    return Guesses(published=as_flags(as_options(published)) if differs else None)


def _response(classifier: Classifier, hardware: Hardware) -> list[float]:
    """Tells a model whose code was edited, though its weights are the same."""
    spec = details(classifier).preprocessing.spec
    with engine_of(classifier, hardware) as engine, torch.no_grad():
        scores = engine.scores(engine.place(probe_image(spec, engine.device)), probing=True)
    return [float(f"{score:.4g}") for score in scores[0, :4].nan_to_num(0, 0, 0).tolist()]


def _test(classifier: Classifier, data: ImageSet, scope: Scope, hardware: Hardware) -> Guesses:
    known = details(classifier)
    said, sample = known.stated, draw_sample(data, known.preprocessing)
    if not sample.cases:
        return Guesses()
    rescales = getattr(unwrap(classifier.module), "transform_input", False) is True
    every = usual_candidates(known.preprocessing, sample, said, rescales)
    if known.published is not None:
        every = every.keeping(("size", "preprocess", "channel_order", "z_score"))
    allowed, random_weights = every.keeping(said), has_random_weights(classifier)
    with engine_of(classifier, hardware) as engine:
        first, tried = _first_that_runs(engine, allowed)
        trace = engine.trace(allowed.preprocessing(first).spec)
        decision = decision_of(classifier, trace)
        labels = read_labels(classifier, sample, scope, decision, trace.score_count)
        search = Search(Trials(engine, trace, sample), every, decision, labels)
        budget = _SEARCH_FORWARDS - tried
        if search.extend(first, 1).failed:
            return Guesses()  # The run meets the same fault, and names it.
        # A challenge to what was stated gets what is left, which is at least half.
        chosen, left = _choose(search, allowed, first, budget if allowed == every else budget // 2)
        check_features(known, engine, search, every.preprocessing(chosen))
        differing = [one for one in left if search.differs(one, chosen)]
        random_weights |= never_trained(engine.module) and not search.fits(chosen)
        better = None if allowed == every else _challenger(search, allowed, chosen, budget)
        if not random_weights:
            refuse_missing_grade(classifier, search, chosen)
        # Where what was stated is the trouble, a question about the rest would mislead.
        if differing and not better and not random_weights:
            raise _question(search, chosen, differing[0])
        search.extend(chosen, search.seen(chosen) + _CLASS_FORWARDS)
        classes = check_order(classifier, search, chosen)
    used, count = every.preprocessing(chosen), search.seen(chosen)
    options = {} if chosen == every.given else as_options(used)
    return Guesses(
        options=options | ({"classes": classes} if classes else {}),
        guessed=[word for part, word in _WORDS.items() if len(allowed.priors[part]) > 1],
        flags=as_flags(as_options(used)),
        labels=sample.labels if labels else None,
        batch_norm=search.norm_fit(chosen, count) >= CLEAR,
        fits=search.fits(chosen),
        images=count,
        forwards=search.trials.forwards + tried,
        tied=_flags_apart(every, left[0], chosen) if left and not better else None,
        better=_comparison(search, better, chosen) if better else None,
        random_weights=random_weights,
        softmax=fits_one_softmax(classifier, search, chosen),
    )


def _first_that_runs(engine: Engine, allowed: Candidates) -> tuple[Candidate, int]:
    """And the forwards that it took. A network that flattens its grid takes few sizes."""
    likeliest, sizes = allowed.likeliest, allowed.priors["size"]
    if len(sizes) == 1:
        return likeliest, 0
    tried = 0
    for size in sorted(sizes, key=lambda size: -sizes[size]):
        spec, tried = InputSpec(allowed.base.channels, size), tried + 1
        with suppress(Exception):
            with torch.no_grad():
                engine.module(*arguments_for(probe_image(spec, engine.device), engine.extra))
            tried += 4
            engine.trace(spec)
            return likeliest._replace(size=size), tried
    return likeliest, tried


def _choose(
    search: Search, allowed: Candidates, first: Candidate, budget: int
) -> tuple[Candidate, list[Candidate]]:
    """The candidate to use, and those that fit about as well."""
    leader, *rivals = search.run(allowed, first, budget)
    if not search.fits(leader) and leader != first:
        # Nothing fits, so the lead is chance.
        leader, rivals = first, [leader, *(one for one in rivals if one != first)]
    return leader, search.contenders(leader, rivals, allowed)


def _question(search: Search, one: Candidate, other: Candidate) -> UsageError:
    first, second = (as_flags(as_options(search.candidates.preprocessing(c))) for c in (one, other))
    why = "both fit about as well" if search.fits(one) else "no usual choice fits the labels"
    why = why if search.labels else "there are no labels to tell which is right"
    return UsageError(
        f"how were images prepared in training? `{first}` and `{second}` give different "
        f"predictions, and {why}. Give the flags that are right, or --transform."
    )


def _challenger(
    search: Search, allowed: Candidates, chosen: Candidate, budget: int
) -> Candidate | None:
    """A candidate that the user ruled out, and that fits far better."""
    search.extend(chosen, _TO_CONTRADICT)
    if search.most < _FEWEST_TO_CONTRADICT or search.room_to_improve(chosen) < _BEYOND_DOUBT / 2:
        return None
    leader, *_ = search.run(search.candidates, chosen, budget - _TO_CONTRADICT)
    if allowed.has(leader) or search.extend(leader, _TO_CONTRADICT).failed:
        return None
    is_better = search.fits(leader) and search.lead(leader, chosen) >= _BEYOND_DOUBT
    return leader if is_better else None


def _flags_apart(candidates: Candidates, one: Candidate, other: Candidate) -> str:
    ours, theirs = (as_options(candidates.preprocessing(each)) for each in (one, other))
    apart = {name: value for name, value in ours.items() if value != theirs.get(name)}
    return as_flags(apart) or as_flags(ours)


def _comparison(search: Search, better: Candidate, chosen: Candidate) -> BetterFit:
    count = min(search.seen(better), search.seen(chosen))
    flags = as_flags(as_options(search.candidates.preprocessing(better)))
    if search.labels is None or search.decision.kind == "number":
        return BetterFit(flags, count)
    truth = search.labels.readings[0][:count]
    called = (search.logits(one)[:count].argmax(1) for one in (better, chosen))
    return BetterFit(flags, count, *(metrics.balanced_accuracy(truth, own) for own in called))
