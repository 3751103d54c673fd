"""The arguments of `audit`, sorted into what each part of it needs."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from heatproof.analyses import ANALYSES
from heatproof.data.options import DataOptions
from heatproof.errors import UsageError, some
from heatproof.evidence.analysis import Analysis
from heatproof.evidence.options import Scope, Workers
from heatproof.flags import Flag, flags_of, read_options, recorded, refuse_unknown, several
from heatproof.models.options import Hardware, ModelOptions, WeightOptions


def option_groups() -> list[type]:
    """Every option of `audit` is a field of one of these."""
    shared = [Scope, DataOptions, WeightOptions, ModelOptions, Hardware, Workers]
    return shared + [analysis.options for analysis in ANALYSES]


@dataclass(frozen=True)
class Request:
    """`options` has every analysis's own, by its name."""

    scope: Scope
    options: dict[str, Any]
    data_options: DataOptions
    hardware: Hardware
    workers: Workers
    # The keywords for `load_model` that the user gave.
    model_options: dict[str, Any]
    # The options that the user gave.
    named: frozenset[str]

    @classmethod
    def of(cls, given: dict[str, Any], has_model: bool = True) -> "Request":
        given = {name: value for name, value in given.items() if value is not None}
        refuse_unknown("audit", given, *option_groups())
        if not several(given.get("method")):
            given.pop("method", None)
        of_model = [flag.name for flag in flags_of(WeightOptions, ModelOptions)]
        model_options = {name: given[name] for name in of_model if name in given}
        outputs = several(given.pop("output", None))
        scope = read_options(Scope, given)
        options: dict[str, Any] = {}
        for analysis in ANALYSES:
            defaults = {} if scope.only else analysis.presets.get(scope.preset, {})
            if not has_model:  # No heatmap is made, and a method would load torch.
                defaults = {**defaults, "method": ()}
            options[analysis.name] = read_options(analysis.options, {**defaults, **given})
        return cls(
            scope,
            options,
            read_options(
                DataOptions, given | ({"output": outputs[0]} if len(outputs) == 1 else {})
            ),
            read_options(Hardware, given),
            read_options(Workers, given),
            model_options,
            frozenset(given),
        )

    @property
    def outputs(self) -> list[Any]:
        return several(self.model_options.get("output"))

    @property
    def free(self) -> set[str]:
        """The settings that a folder with results takes other values of."""
        return {
            flag.name for flag in flags_of(DataOptions, *self.options.values()) if not flag.binds
        }

    def values(self, analysis: Analysis | None = None) -> list[tuple[Flag, Any]]:
        """Each option of one analysis, or of all, and its value."""
        every = [self.options[analysis.name]] if analysis else self.options.values()
        return [(flag, getattr(own, flag.name)) for own in every for flag in flags_of(own)]

    def classes_named(self) -> list[Any]:
        """What the options call classes."""
        values = [*self.values(), *((f, getattr(self.scope, f.name)) for f in flags_of(Scope))]
        return [name for flag, value in values if flag.names_classes for name in several(value)]

    def data_settings(self, options: DataOptions) -> dict[str, Any]:
        """`options` are the request's own, with what the model adds to them."""
        task = self._task_settings()
        return {k: v for k, v in recorded(self.scope).items() if k not in task} | recorded(options)

    def analysis_settings(self, analysis: Analysis) -> dict[str, Any]:
        own = recorded(self.options[analysis.name])
        own |= self._task_settings() if analysis.uses_task else {}
        if analysis.models == "none":  # It takes every image under any preset.
            return own
        return own and {"preset": self.scope.preset, **own}

    def _task_settings(self) -> dict[str, Any]:
        return {f.name: getattr(self.scope, f.name) for f in flags_of(Scope) if f.names_classes}

    def analyses(self, models: int) -> list[Analysis]:
        only = self.scope.only
        commands = {analysis.name: analysis for analysis in ANALYSES if analysis.help}
        if unknown := [name for name in only if name not in commands]:
            raise UsageError(f"unknown analysis {unknown[0]!r}; use some of {', '.join(commands)}.")
        if not models and (needy := [name for name in only if commands[name].models != "none"]):
            or_file = " or --predictions" if needy == ["evaluate"] else ""
            raise UsageError(f"{min(needy)} needs a model; give --model{or_file}.")
        wanted = [
            analysis
            for analysis in ANALYSES
            if self._is_asked_for(analysis) and (models or analysis.models == "none")
        ]
        if models > 1 and not any(analysis.models == "several" for analysis in wanted):
            able = some(f"`{a.name}`" for a in ANALYSES if a.models == "several")
            raise UsageError(
                f"only {able} takes several models. Run each on its own, then `heatproof compare`."
            )
        return wanted

    def _is_asked_for(self, analysis: Analysis) -> bool:
        if analysis.implied_by and getattr(self.options[analysis.name], analysis.implied_by):
            return True
        only = self.scope.only
        if analysis.part_of and only:
            return analysis.part_of in only
        return analysis.name in only or not analysis.help if only else analysis.in_whole_audit


def input_paths(data: Any, request: Request) -> list[Path]:
    """All that the command was given and that names a file or a folder."""
    groups = (request.scope, request.data_options, *request.options.values())
    values = [data, *request.model_options.values()]
    values += [getattr(group, flag.name) for group in groups for flag in flags_of(group)]
    listed = (several(value) if isinstance(value, list | tuple) else [value] for value in values)
    texts = (one for own in listed for one in own if isinstance(one, str | Path))
    return list(map(Path, filter(os.path.exists, map(os.path.expanduser, texts))))
