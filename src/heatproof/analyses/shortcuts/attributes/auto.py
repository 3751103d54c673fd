"""`--words auto`: the built-in phrases as attributes, which are suspected at most."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from heatproof.analyses.shortcuts.attributes.blind import Inferred
from heatproof.analyses.shortcuts.attributes.inferred import enter_scores, is_suspicious
from heatproof.analyses.shortcuts.attributes.naming import (
    TELLS,
    Vocabulary,
    inside_classes,
    name_for,
)
from heatproof.analyses.shortcuts.attributes.phrases import Phrases
from heatproof.analyses.shortcuts.attributes.scorers import splits_classes
from heatproof.evidence.analysis import Findings
from heatproof.evidence.attributes.attribute import Cases
from heatproof.evidence.attributes.links import links_of
from heatproof.evidence.attributes.measures import Comparison
from heatproof.evidence.attributes.results import AttributeSearch
from heatproof.evidence.attributes.testing import TestedAttribute, put_to_test

# Groups that a phrase has itself picked lie somewhat along it, whatever they differ in.
_ALONG_ITS_OWN = 0.2
# Among twenty phrases, some go with the label a little in any data.
_LEAST_LINK = 0.7
_CLEARLY_MORE = 0.05


@dataclass(frozen=True, eq=False)
class _Proposal:
    attribute: Inferred
    link: float
    groups: Comparison

    def is_told_by(self, other: Inferred) -> bool:
        area = self.groups.auroc(other.scores.to_numpy()).mean
        return max(area, 1 - area) >= TELLS


def proposed(phrases: Phrases, cases: Cases) -> list[Inferred]:
    """The phrases that go with a label, and are the best name for their own high scorers. Of
    those that score the same images alike, the first, unless another is clearly more linked.

    The model has no part in this, so only these count as tests of a pull.
    """
    vocabulary = Vocabulary.of(phrases)
    kept: list[_Proposal] = []
    for one in map(phrases.attribute, vocabulary.names, vocabulary.things):
        if (link := _link(one, cases)) < _LEAST_LINK:
            continue
        groups = inside_classes(phrases, one.scores > 0)
        if vocabulary.name_for(phrases.vectors, groups, _ALONG_ITS_OWN) != one.name:
            continue
        alike = [earlier for earlier in kept if earlier.is_told_by(one)]
        if all(link >= earlier.link + _CLEARLY_MORE for earlier in alike):
            kept = [*(other for other in kept if other not in alike), _Proposal(one, link, groups)]
    return [one.attribute for one in kept]


def _link(attribute: Inferred, cases: Cases) -> float:
    """In the training images, if there are any."""
    return max((own[0].strength.mean for own in links_of(attribute, cases, 1)), default=0)


def try_vocabulary(
    phrases: Phrases,
    cases: Cases,
    search: AttributeSearch,
    expected: Collection[str],
    findings: Findings,
) -> tuple[list[TestedAttribute], AttributeSearch]:
    """Those that are worth a row, the most closely linked first."""
    taken = {one.attribute for one in search.tested}
    attributes = [one for one in proposed(phrases, cases) if one.name not in taken]
    enter_scores(attributes, cases, findings)
    own, own_search = put_to_test(attributes, cases, expected)
    kept = [one.changed(guess=one.row.attribute) for one in own if _is_news(one, phrases)]
    tried = [*search.tested, *own_search.tested]
    search = replace(search, tested=tried, vocabulary=len(phrases.kind.phrases))
    return sorted(kept, key=lambda one: -one.row.link), search


def _is_news(one: TestedAttribute, phrases: Phrases) -> bool:
    """A thing that an image plainly has or lacks is worth a row whether the model follows it or
    not. A matter of degree may be how severe the disease is, so it must be suspicious."""
    assert isinstance(one.attribute, Inferred)
    scores, truth = one.attribute.scores, phrases.rows["truth"]
    is_plain = splits_classes(scores.to_numpy(), truth[scores.index].to_numpy())
    return is_suspicious(one) or (is_plain and one.row.verdict != "explained")


def with_names(phrases: Phrases, tested: Sequence[TestedAttribute]) -> list[TestedAttribute]:
    """The looks that were inferred from pixels, each with the phrase that fits it."""
    return [
        one.changed(guess=name_for(phrases, one.has_value))
        if one.row.origin in ("frame", "found")
        else one
        for one in tested
    ]
