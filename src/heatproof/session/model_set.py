"""The models of one audit: the one audited, others to test, and further trainings of it.

There may be none, and then torch is not loaded.
"""

import os
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from heatproof.data.labels.classes import distinct_names
from heatproof.data.labels.multilabel import EVERY, wanted_outputs
from heatproof.data.sources import open_data
from heatproof.errors import UsageError, some
from heatproof.flags import flags_of, several
from heatproof.models.options import WeightOptions
from heatproof.session.request import Request

if TYPE_CHECKING:
    from heatproof.models.classifier import Classifier


@dataclass(frozen=True)
class ModelSet:
    """Where several outputs are audited together, `outputs` names all that the model has, and
    `wanted` those that the user named, or None for all."""

    models: list["Classifier"]
    trainings: list["Classifier"]
    outputs: list[str] | None = None
    wanted: list[str] | None = None

    @classmethod
    def of(cls, model: Any, request: Request, data: Any) -> "ModelSet":
        given, options = several(model), dict(request.model_options)
        first, *more = several(options.pop("weights", None)) or [None]
        if len(given) > 1 and first is not None:
            raise UsageError(
                "--weights cannot serve several models. Have each factory load its own."
            )
        if "prompts" in options and "classes" not in options:
            labels = {item.label for item in open_data(data, request.data_options).items}
            options["classes"] = sorted(filter(None, labels)) or None
        outputs = request.outputs
        perhaps_several = len(outputs) > 1 or [str(o).casefold() for o in outputs] == [EVERY]
        options["output"] = None if perhaps_several else next(iter(outputs), None)
        model_set = cls(
            [_classifier(entry, options | {"weights": first}) for entry in given],
            [_classifier(entry, options | {"weights": file}) for entry in given for file in more],
        )
        if not perhaps_several or not given:
            return model_set
        from heatproof.models.classifier import all_outputs

        names = distinct_names(all_outputs(model_set.models[0]))
        wanted = wanted_outputs(outputs, names)
        model_set = replace(model_set, outputs=names, wanted=wanted)
        return model_set.for_output(wanted[0]) if wanted and len(wanted) == 1 else model_set

    def for_output(self, name: str) -> "ModelSet":
        from heatproof.models.variants import with_output

        assert self.outputs is not None
        models, trainings = (
            [with_output(one, self.outputs.index(name)) for one in group]
            for group in (self.models, self.trainings)
        )
        return ModelSet(models, trainings)


def _classifier(model: Any, given: dict[str, Any]) -> "Classifier":
    from heatproof.models.classifier import Classifier
    from heatproof.models.load.loading import load_model

    options = {name: value for name, value in given.items() if value is not None}
    if isinstance(model, str | os.PathLike):
        return load_model(str(model), **options)
    loading = [flag.name for flag in flags_of(WeightOptions)]
    if named := [name for name in options if name in loading or isinstance(model, Classifier)]:
        raise UsageError(f"the model is already built; give {some(named)} where you build it.")
    return model if isinstance(model, Classifier) else Classifier(model, **options)
