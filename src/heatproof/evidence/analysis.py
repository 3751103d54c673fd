"""What an analysis is, and what it gives back. Importing this loads no heavy library."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from heatproof.errors import MethodError

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from heatproof.methods.protocol import Method

T = TypeVar("T")


@dataclass(frozen=True)
class NoOptions:
    pass


@dataclass(frozen=True)
class Analysis:
    """One question that an audit answers.

    `work` and `page` name modules, which are imported only once they are needed. `page` defines
    `PAGE`. `work` defines `run`, which gives `Findings`; `plan`, which gives a `Plan`; and
    perhaps `obstacle`, which says why the analysis does not apply. Each of the three is handed
    just what its parameters name: `options`, `scope`, `corpus`, `bench`, `others` (the benches of
    further models), `trainings` (of further weights), `findings` (the labels of several outputs),
    `masks`, `named` (the options that the user gave), or an earlier analysis's key of the summary.
    """

    name: str
    title: str
    work: str
    page: str
    # Its entries in the summary, besides the one under its name.
    more_keys: tuple[str, ...] = ()
    # The help of its command. Without one, it has none and runs whenever there is a model.
    help: str | None = None
    # In place of that: the analysis that it runs with, if there is a model.
    part_of: str | None = None
    # A frozen dataclass whose fields are each an `option`.
    options: type = NoOptions
    # By preset, the defaults that differ in a whole audit.
    presets: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    in_whole_audit: bool = True
    # An option of its own that makes it run, whatever else was asked for.
    implied_by: str | None = None
    models: Literal["none", "one", "several"] = "one"
    # The images that must be read besides the chosen ones.
    reads: Literal["nothing", "training", "everything"] = "training"
    # With several outputs, whether it runs once for all of them, not once for each.
    joint: bool = False
    # Whether its results depend on which class is positive, or an absence.
    uses_task: bool = False

    @property
    def keys(self) -> tuple[str, ...]:
        return (self.name, *self.more_keys)

    def needs(self, step: str) -> list[str]:
        return list(inspect.signature(self._function(step)).parameters)

    def call(self, step: str, offers: Mapping[str, Any]) -> Any:
        return self._function(step)(**{name: offers[name] for name in self.needs(step)})

    def _function(self, step: str) -> Callable[..., Any]:
        return getattr(import_module(self.work), step, lambda: None)


@dataclass(frozen=True)
class Plan:
    """What an analysis is about to do, and its cost in forwards of one image."""

    text: str
    forwards: float
    # What it takes besides.
    seconds: float = 0


@dataclass
class Findings:
    """What an analysis adds to the run folder.

    Pictures are named sets of arrays. Files go by their path in the folder, and are made one at a
    time as they are written; one that gives None is left out.
    """

    summary: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, "pd.DataFrame"] = field(default_factory=dict)
    pictures: dict[str, dict[str, "np.ndarray"]] = field(default_factory=dict)
    files: dict[str, Callable[[], bytes | None]] = field(default_factory=dict)
    not_run: list[dict[str, str]] = field(default_factory=list)
    # Said at once, since the user may not want to wait for the rest.
    alarm: str | None = None

    def add_album(
        self, name: str, analysis: str, ids: Sequence[str], entry: Callable[[int], Any]
    ) -> None:
        from heatproof.store.albums import album

        self.tables[name], files = album(name, analysis, ids, entry)
        self.files |= files

    def omit(self, analysis: str, reason: str) -> None:
        if (entry := {"analysis": analysis, "reason": reason}) not in self.not_run:
            self.not_run.append(entry)

    def each_method(
        self, analysis: str, methods: Sequence["Method"], work: Callable[["Method"], T]
    ) -> dict["Method", T]:
        """`work` for each method. One that cannot serve the model is listed; all is an error."""
        results, reasons = {}, []
        for method in methods:
            try:
                results[method] = work(method)
            except MethodError as error:
                for member in method.members:
                    reasons.append(f"{member.name}: {error}")
                    self.omit(analysis, reasons[-1])
        if not results:
            raise MethodError(reasons[0])
        return results
