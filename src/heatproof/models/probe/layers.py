"""Choosing the layers that CAMs read, and proving that they carry the evidence."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from heatproof.data.preprocessing import InputSpec
from heatproof.errors import UsageError, nearest
from heatproof.models.probe.following import TwoPlacesError
from heatproof.models.probe.placements import Placement
from heatproof.models.probe.probing import Probe
from heatproof.models.probe.readings import Doubt, Reading, Source
from heatproof.models.run.engine import Engine
from heatproof.models.run.grids import Grid
from heatproof.models.run.tracing import Layer

_MOST_RETREATS = 12
_DRAWS = 12


def choose_layers(engine: Engine, spec: InputSpec, names: Sequence[str]) -> Reading:
    """The layers called `names`, or else the last of each branch.

    There are none if there is no grid, or if a CAM of them would be wrong.
    """
    key = (spec, tuple(names))
    if key in engine.probes.found:
        return engine.probes.found[key]
    survey = _Survey(engine, spec)
    reading = survey.prove(survey.named(names) if names else survey.usual())
    # Whoever names a layer asks for the part of the evidence that it holds.
    if reading.doubts and not names:
        reading = reading.refused()
    # With a head of zeros every map is empty, and the choice is not worth remembering.
    if survey.live:
        engine.probes.found[key] = reading
    return reading


def reading_at(engine: Engine, spec: InputSpec, reading: Reading) -> Reading:
    """The same choice for inputs of `spec`; no layers if one has no grid there."""
    if spec == reading.spec or not reading.sources:
        return reading
    layers = tuple(source.layer for source in reading.sources)
    if (spec, layers) not in engine.probes.found:
        found = Reading(spec)
        if set(layers) <= engine.trace(spec).grids.keys():
            found = _Survey(engine, spec).prove(layers)
        engine.probes.found[spec, layers] = found
    return engine.probes.found[spec, layers]


class _Survey:
    def __init__(self, engine: Engine, spec: InputSpec) -> None:
        self._engine, self._spec, self._trace = engine, spec, engine.trace(spec)
        self._probe = Probe(engine, spec, self._trace.grids)
        self._features = self._probe.around(gates=False)
        self._placed: dict[Layer, tuple[Grid, list[Placement] | Doubt]] = {}
        self._flows: dict[frozenset[Layer], tuple[set[Layer], set[Layer]]] = {}
        self.live = self._flow([])[0]

    def usual(self) -> list[Layer]:
        """The last layer, then the last of what goes around it, until nothing does."""
        chosen: list[Layer] = []
        while not chosen or self._probe.open_around(chosen):
            live, spent = self._flow(chosen)
            if chosen and not self._probe.open_around([*chosen, *spent]):
                break
            around = self._probe.around([*chosen, *spent], gates=False) - self._probe.after(chosen)
            options = [layer for layer in self._trace.candidates if layer in around]
            if not options:
                break
            chosen.append(self._last_in_place(options, live))
        return chosen

    def named(self, names: Sequence[str]) -> list[Layer]:
        chosen: list[Layer] = []
        for name in names:
            calls: list[Layer] = []
            # A backbone that is called on several views is read in each.
            for call in reversed(self._live_calls(name)):
                if not calls or call in self._probe.around(calls):
                    calls.append(call)
            chosen += calls
        return list(dict.fromkeys(chosen))

    def prove(self, layers: Sequence[Layer]) -> Reading:
        probe, connected = self._probe, self._probe.around()
        if not layers or not set(layers) <= connected:
            return Reading(self._spec)
        sources, doubts = [], {}
        for layer in (layer for layer in self._trace.grids if layer in layers):
            grid, placed = self._place(layer)
            if isinstance(placed, Doubt):
                doubts[placed] = layer[0]
                plain = Placement.plain(grid.cells, self._spec.size)
                placed = [plain] * grid.copies
            if layer not in self._features:
                doubts[Doubt.IS_GATE] = layer[0]
            behind = layer not in probe.around([other for other in layers if other != layer])
            sources.append(Source(layer, grid, tuple(placed), behind))
        live, spent = self._flow(layers) if probe.open_around(layers) else (set(), set())
        live = live - probe.after(layers)
        features = [layer for layer in self._trace.candidates if layer in self._features]
        missed = [layer for layer in features if layer in live]
        # A gate that later features are computed from has left its mark on those.
        unmarked = self.live - probe.before([*layers, *self.live.intersection(features)])
        gated = Doubt.IS_GATE not in doubts and (
            any(layer in unmarked for layer in self._trace.candidates)
            or any(self._is_pooled_by_attention(source) for source in sources)
        )
        if missed:
            doubts[Doubt.MISSES_LAYER] = missed[-1][0]
        elif probe.leaks_around([*layers, *spent]):
            doubts[Doubt.BYPASSED] = ""
        reading = Reading(self._spec, tuple(sources), tuple(doubts.items()), gated)
        return reading.refused() if doubts.keys() & {Doubt.TWO_PLACES, Doubt.NO_PLACE} else reading

    def _is_pooled_by_attention(self, source: Source) -> bool:
        """Not if later layers have features: an early layer is named for its own CAM."""
        later = self._probe.after([source.layer]) & self._features & self.live
        is_last = not later.intersection(self._trace.candidates) - {source.layer}
        # A class token's attention is left to the CAMs, as is usual for transformers.
        plain = is_last and not source.grid.prefix
        return plain and self._probe.attends_after(source.layer, source.grid)

    def _last_in_place(self, options: list[Layer], live: Collection[Layer]) -> Layer:
        """Where views that do not line up are summed, they are read before that."""
        first = layer = self._last(options, live)
        for _ in range(_MOST_RETREATS):
            if self._place(layer)[1] is not Doubt.TWO_PLACES:
                return layer
            if not (options := options[: options.index(layer)]):
                break
            layer = self._last(options, live)
        return first

    def _last(self, options: list[Layer], live: Collection[Layer]) -> Layer:
        last = next((layer for layer in reversed(options) if layer in live), options[-1])
        earlier = self._probe.before([last])
        branch = [layer for layer in options if layer in earlier]
        middle = (len(branch) + len(options) - 1 - options.index(last)) // 2
        # Class-attention blocks, as in XCiT, leave the patches as the layer before gave them.
        late = branch[max((len(branch) + 1) // 2, middle if middle < len(branch) else 0) :]
        plain = [layer for layer in late if layer in live and not self._trace.grids[layer].prefix]
        return (plain or [last])[-1]

    def _flow(self, stops: Collection[Layer]) -> tuple[set[Layer], set[Layer]]:
        if frozenset(stops) not in self._flows:
            self._flows[frozenset(stops)] = self._probe.gradients(stops)
        return self._flows[frozenset(stops)]

    def _place(self, layer: Layer) -> tuple[Grid, list[Placement] | Doubt]:
        if layer not in self._placed:
            grid = self._grid(layer)
            try:
                self._placed[layer] = grid, self._steady_placements(layer, grid)
            except TwoPlacesError:
                self._placed[layer] = grid, Doubt.TWO_PLACES
        return self._placed[layer]

    def _steady_placements(self, layer: Layer, grid: Grid) -> list[Placement] | Doubt:
        found = self._probe.placements(layer, grid)
        if found is None:
            return Doubt.NO_PLACE
        # The model may choose its crop by the image, or flip it at random.
        trials = [] if all(one.is_plain for one in found) else [(1, 0)]
        if self._trace.draws:
            trials += [(0, seed) for seed in range(1, _DRAWS)]
        for image, seed in trials:
            again = Probe(self._engine, self._spec, [layer], image, seed).placements(layer, grid)
            if not (again and all(map(Placement.agrees_with, found, again))):
                return Doubt.NO_PLACE
        return found

    def _grid(self, layer: Layer) -> Grid:
        grid = self._trace.grids[layer]
        # A wider input tells channels from columns, unless the model has a fixed size.
        if layer in self._trace.cubes:
            with suppress(UsageError):
                wider = self._engine.trace(self._spec.stretched(2)).grids.get(layer, grid)
                grid = replace(grid, layout=wider.layout)
        return grid

    def _live_calls(self, name: str) -> list[Layer]:
        module = self._engine.module
        modules = dict(module.named_modules(remove_duplicate=False))
        own_names = {id(layer): own for own, layer in module.named_modules()}
        # The user may have read the name off the model in its wrappers.
        bare = name.removeprefix("module.").removeprefix("_orig_mod.").removeprefix("module.")
        own_name = own_names.get(id(modules.get(name, modules.get(bare))))
        calls = [layer for layer in self._trace.grids if layer[0] == own_name]
        if live := [layer for layer in calls if layer in self.live]:
            return live
        if own_name is None:
            fault = f"the model has no layer {name!r}"
        elif calls:
            fault = f"no gradient reaches the grid of layer {name!r}"
        else:
            fault = f"layer {name!r} gives no spatial grid"
        usable = sorted({own for own, _ in self.live})
        if not usable:
            raise UsageError(f"{fault}, and no other layer is usable; leave --layer out.")
        raise UsageError(
            f"{fault}; the nearest usable layers are {nearest(name, usable)}. "
            "Leave --layer out to have one chosen."
        )
