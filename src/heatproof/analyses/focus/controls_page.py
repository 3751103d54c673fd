"""The two tests of a method that do not rest on mosaics: faithfulness and localisation."""

from functools import partial

import numpy as np

from heatproof.analyses.focus.results import Faithfulness, Localisation, PairedLead
from heatproof.analyses.focus.verdict import collapses
from heatproof.report import charts
from heatproof.report.blocks import Beside, Block, Chart, Heading, Text, table
from heatproof.report.words import MISSING, estimate, known, listed, number, percent, whole

_MEASURES = {"inside": "Share inside", "pointing": "Pointing game", "auprc": "Pixel AUPRC"}
_BY_ROAD = " Removed pixels were filled in from their neighbours (ROAD)."
_BRITTLE = (
    " But this model loses its prediction once any part of the image is removed, so the test "
    "says little about the methods."
)


def _lead(lead: PairedLead | None) -> str:
    return estimate(vars(lead), "lead", style="signed") if lead else MISSING


def _beating(leads: dict[str, PairedLead], control: str) -> str:
    ahead = [name for name, lead in leads.items() if known(lead.low) and lead.low > 0]
    rest = [name for name in leads if name not in ahead]
    if not ahead:
        return f"No method is clearly better than {control}."
    behind = f"; {listed(rest)} {'is' if len(rest) == 1 else 'are'} not" if rest else ""
    return f"Clearly better than {control}: {listed(ahead)}{behind}."


def faithfulness(control: Faithfulness, *methods: Faithfulness) -> list[Block]:
    road = control.removal == "road"

    def chart(kind: str, x: str, caption: str) -> Chart:
        shares = np.linspace(0, 1, len(control.deletion_curve))
        curves = {e.method: (shares, getattr(e, f"{kind}_curve")) for e in (control, *methods)}
        random = control.method, curves.pop(control.method)
        draw = partial(charts.lines, curves, x, "Probability of the prediction", control=random)
        return Chart(kind, kind.capitalize(), caption, draw)

    rows = (
        [
            entry.method,
            whole(entry.images),
            number(entry.deletion),
            number(entry.insertion),
            "control" if entry.control else _lead(entry.gap),
        ]
        for entry in [*methods, control]
    )
    note = "The lead is in insertion area less deletion area, paired on the same images."
    if len({entry.images for entry in [*methods, control]}) > 1:
        note += " Each curve is of its method's own images, so compare methods by their leads."
    return [
        Heading("Do the hottest pixels carry the prediction?"),
        Text(
            f"{'Removing' if road else 'Blurring'} the hottest pixels first should destroy the "
            "prediction quickly, and restoring them first should bring it back quickly. "
            + _beating({entry.method: entry.gap for entry in methods}, "a random map")
            + (_BY_ROAD if road else "")
            + (_BRITTLE if collapses(control.deletion_curve) else "")
        ),
        Beside(
            [
                chart("deletion", "Share of the pixels removed", "A lower curve is better."),
                chart("insertion", "Share of the pixels restored", "A higher curve is better."),
            ]
        ),
        table(
            ["Method", "Images", "Deletion area", "Insertion area", "Lead over random"], rows, note
        ),
    ]


def localisation(control: Localisation, *methods: Localisation) -> list[Block]:
    rows = (
        [e.method, whole(e.images), *(number(getattr(e, name).mean) for name in _MEASURES)]
        for e in [*methods, control]
    )
    leads = ([e.method, *(_lead(getattr(e, name)) for name in _MEASURES)] for e in methods)
    charted = []
    for entry in methods:
        charted.append((entry.method, vars(entry.auprc)))
        charted += [(f"{entry.method}, {lag.class_} alone", vars(lag)) for lag in entry.lagging]
    draw = partial(charts.intervals, charted, "lead", "Difference in pixel AUPRC", 0)
    note = (
        "The pointing game is won where the hottest pixel lies on the mask. Pixel AUPRC is 1 if "
        "every pixel of the mask is hotter than every other."
    )
    caption = "Paired on the same images. A line that crosses 0 is no clear lead."
    return [
        Heading("Do the maps lie on the masks?"),
        Text(
            f"The masks cover {percent(control.mask_share)} of an image on average. The control "
            "is the average mask of the other images, which never looks at the image itself. "
            + _beating({entry.method: entry.auprc for entry in methods}, "that, by pixel AUPRC")
        ),
        Beside(
            [
                table(["Method", "Images", *_MEASURES.values()], rows, note),
                Chart("localisation", "Lead over the average mask", caption, draw),
            ]
        ),
        table(["Lead over the average mask", *_MEASURES.values()], leads),
        *_by_size(control, *methods),
    ]


def _by_size(control: Localisation, *methods: Localisation) -> list[Block]:
    if not (sizes := control.sizes):
        return []
    leads = {(e.method, part.size): part for e in methods for part in e.sizes}
    rows = ([e.method, *(_lead(leads.get((e.method, s.size))) for s in sizes)] for e in methods)
    columns = [f"{s.size.capitalize()} ({percent(s.mask_share, 1)})" for s in sizes]
    note = (
        "Thirds of the masks, with their mean share of the image. A map that is coarser than a "
        "finding can miss it though the model does not."
    )
    return [table(["Lead in pixel AUPRC, by the finding's size", *columns], rows, note)]
