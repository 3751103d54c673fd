"""What each method fails at, in the words that the answer, the pictures and the charts share."""

from dataclasses import dataclass

from heatproof.analyses.focus.quantities import Subject, scores
from heatproof.analyses.focus.results import TESTS, FocusResults, Judgement, failing_classes
from heatproof.report.quantity import Quantity
from heatproof.report.references import method_name
from heatproof.report.words import known

# For each test, in the order of blame: its chart, what failing it means, and its figure's name.
TEST_WORDS = {
    "weights": ("randomization-likeness", "ignores what the model learnt", "likeness"),
    "focus": ("focus", "does not beat chance", "score"),
    "localisation": ("localisation", "misses the finding", "overlap"),
    "faithfulness": ("faithfulness", "does not beat random maps", "lead"),
}
OF_THE_MODEL = TESTS[:3]


@dataclass(frozen=True)
class Fault:
    test: str
    subject: Subject
    quantity: Quantity
    # The map lies on the finding, and the model looks elsewhere.
    flatters: bool = False

    @property
    def what(self) -> str:
        if self.flatters:
            return "hides where the model looks"
        # Where findings lie alike, a map can cover them and still lose to their average.
        covers = self.test == "localisation" and self.quantity.estimate.mean >= 0.5
        what = "does not beat a guess" if covers else TEST_WORDS[self.test][1]
        return f"{what} for {self.subject[1]}" if self.subject[1] else what

    def __str__(self) -> str:
        name = method_name(self.subject[0])
        if not known(self.quantity.estimate.mean):
            return f"{name} draws only empty maps"
        return f"{name} {self.what} ({TEST_WORDS[self.test][2]} {self.quantity})"


def faults(found: FocusResults) -> dict[str, Fault]:
    """The gravest of each method that has one. Grad-CAM's is first, as most readers use it."""
    on_masks = {one.method: one.auprc.low for one in (found.localisation or [])[1:]}
    ahead = {method for method, low in on_masks.items() if known(low) and low > 0}
    # Without mosaics, the masks alone decide.
    judgements = (
        found.verdict.methods
        if found.verdict
        else [
            Judgement(method, "", "", {"localisation": method in ahead})
            for method, low in on_masks.items()
            if known(low)
        ]
    )
    failed = {}
    for judged in sorted(judgements, key=lambda judged: judged.method != "gradcam"):
        if test := next((test for test in TEST_WORDS if judged.tests.get(test) is False), None):
            subject = judged.method, next(iter(failing_classes(judged.lagging, test)), None)
            flatters = test == "localisation" and subject[1] is None and judged.method in ahead
            failed[judged.method] = Fault(test, subject, scores(found, test)[subject], flatters)
    return failed


def blames_the_model(found: FocusResults, fault: Fault) -> bool:
    """The map lies off the finding, and shows truly where the model looks."""
    verdict, (method, class_) = found.verdict, fault.subject
    if not verdict or fault.test != "localisation" or fault.flatters:
        return False
    follows = any(one.method == method and one.passed(*OF_THE_MODEL) for one in verdict.methods)
    elsewhere = verdict.looks_elsewhere or class_ in (verdict.looks_elsewhere_for or ())
    return follows and bool(elsewhere) and fault.quantity.estimate.mean < 0.5


def gravest(found: FocusResults) -> Fault | None:
    """The one to act on: Grad-CAM's while another method will do, and else any method's."""
    failed = faults(found)
    if usable(found):
        return failed.get("gradcam")
    off_masks = (one for one in failed.values() if one.test == "localisation" and not one.flatters)
    return next(off_masks, None) or next(iter(failed.values()), None)


def usable(found: FocusResults) -> list[str]:
    """The trusted methods, with the advised one first; without mosaics, those on the masks."""
    if verdict := found.verdict:
        return sorted(verdict.trusted or (), key=lambda method: method != verdict.advised)
    ahead = [one for one in (found.localisation or [])[1:] if (one.auprc.low or 0) > 0]
    return [one.method for one in sorted(ahead, key=lambda one: -one.auprc.lead)]
