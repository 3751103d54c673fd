"""The user's own suspicions, --words and --examples: what they need and cost, and their test."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from heatproof.analyses.shortcuts import AUTO, DEFAULT_WORDS_MODEL, ShortcutOptions
from heatproof.analyses.shortcuts.attributes.blind import Inferred
from heatproof.analyses.shortcuts.attributes.embedded import sample_to_embed
from heatproof.analyses.shortcuts.attributes.example_files import Examples, read_examples
from heatproof.analyses.shortcuts.attributes.examples import examples_attribute
from heatproof.analyses.shortcuts.attributes.inferred import enter_scores, one_for_each_cause
from heatproof.analyses.shortcuts.attributes.phrases import Phrases
from heatproof.errors import UsageError
from heatproof.evidence.analysis import Findings, Plan
from heatproof.evidence.attributes.attribute import Cases
from heatproof.evidence.attributes.results import AttributeSearch
from heatproof.evidence.attributes.testing import TestedAttribute, put_to_test
from heatproof.evidence.bench import Bench
from heatproof.evidence.image_text import SLICES
from heatproof.models.load.image_text import ImageTextModel, open_image_text
from heatproof.report.words import counted


@dataclass(frozen=True)
class Asked:
    """`words` are the user's own phrases, without `auto`."""

    words: list[str]
    examples: list[Examples]
    model: ImageTextModel | None

    @staticmethod
    def of(options: ShortcutOptions, bench: Bench) -> "Asked":
        """It reads the examples and fetches the model, so either fails before any long work."""
        if options.words_model and not (options.suspects or options.cues):
            raise UsageError("--words-model needs --words or --examples to say what to look for.")
        examples = [read_examples(folder, bench) for folder in options.examples]
        words = [word for word in options.words if word != AUTO]
        return Asked(words, examples, _model(options, bench))

    def attributes(self, bench: Bench, phrases: Phrases | None) -> list[Inferred]:
        found = [phrases.asked(word) for word in self.words] if phrases else []
        for examples in self.examples:
            name, taken = examples.name, {one.name for one in found}
            while name in taken:
                name += " (examples)"
            found.append(examples_attribute(name, examples, bench, phrases))
        return found


def _model(options: ShortcutOptions, bench: Bench) -> ImageTextModel | None:
    if not (options.words or options.words_model):
        return None
    name = options.words_model or DEFAULT_WORDS_MODEL
    return open_image_text(name, bench.network.device, bench.terminal, may_download=True)


def asked_plan(options: ShortcutOptions, bench: Bench) -> Plan:
    rows, model = sample_to_embed(bench), _model(options, bench)
    if model is None:
        return Plan("your examples", int(rows["taught"].sum()))
    pictures = len(rows) * (SLICES if bench.loader.preprocessing.volumes else 1)
    text = f"{counted(len(rows), 'image')} embedded by {model.name}"
    return Plan(text, 0, pictures * model.seconds_per_picture())


def with_asked(
    attributes: Sequence[Inferred],
    cases: Cases,
    tested: Sequence[TestedAttribute],
    search: AttributeSearch,
    expected: Collection[str],
    findings: Findings,
) -> tuple[list[TestedAttribute], AttributeSearch]:
    """Adds to what is `tested` already. Each gets a row, or joins that of what it matches."""
    stated = {(one.attribute, one.origin) for one in search.tested}
    attributes = [one for one in attributes if (one.name, one.origin) not in stated]
    enter_scores(attributes, cases, findings)
    own, own_search = put_to_test(attributes, cases, expected)
    return one_for_each_cause(tested, own, cases), replace(
        search,
        tested=[*search.tested, *own_search.tested],
        not_tested=[*search.not_tested, *own_search.not_tested],
    )
