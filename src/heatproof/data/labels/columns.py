"""Which columns of a label file hold what. Where several could, the user chooses."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from heatproof.data.images import image_suffix
from heatproof.data.labels.gaps import GAPS, is_uncertain, settle_doubts
from heatproof.data.labels.outputs import SEPARATOR, answer, output_label
from heatproof.data.labels.tables import Table, column_key
from heatproof.data.options import DataOptions
from heatproof.data.splits import names_a_split, said_role

_LABELS = frozenset(
    {"label", "labels", "labelname", "class", "classes", "classname", "category", "target"}
    | {"diagnosis", "dx", "findinglabels", "medium"}
)
_SPLITS = frozenset({"split", "subset", "set", "partition", "datasplit"})
_GROUPS = frozenset(
    noun + kind
    for noun in ("patient", "subject", "participant", "group")
    for kind in ("", "id", "no", "number")
)
_MOST_SPLITS = 12
NONE = "none"

LabelReader = Callable[[list[str]], str | None]


@dataclass(frozen=True)
class Columns:
    """`label` reads a row's label; it is None where the folders' names must give them."""

    image: int
    label: LabelReader | None
    split: int | None
    group: int | None
    extra: list[tuple[str, int]]
    notes: list[str]
    # "image", "label", "split" or "group", for each column that is one of them.
    roles: dict[int, str]
    # The files of the channels after the first, and the model's numeric inputs.
    more_images: tuple[int, ...] = ()
    inputs: tuple[int, ...] = ()


@dataclass(frozen=True)
class Sheet:
    """A label file as it was read. `split` is the one that the file's name gives."""

    table: Table
    columns: Columns
    split: str | None


def free_columns(table: Table, options: DataOptions) -> list[int]:
    """Those that could name the images."""
    stated = (options.label_column, options.split_column, options.output, *options.inputs)
    taken = table.matching({*_LABELS, *_SPLITS, *(column_key(name) for name in stated if name)})
    return [column for column in range(len(table.header)) if column not in taken]


def placing_columns(table: Table, options: DataOptions) -> list[int]:
    """Those that may name a folder above an image's own."""
    stated = (options.group, options.split_column)
    return table.matching({*_GROUPS, *_SPLITS, *(column_key(name) for name in stated if name)})


def choose_columns(table: Table, options: DataOptions) -> Columns:
    flags = {
        "--image-column": next(iter(options.image_columns), None),
        "--label-column": options.label_column,
        "--split-column": options.split_column,
        "--group": options.group,
    }
    chosen: dict[str, int | None] = {
        flag: None if name == NONE and flag != "--image-column" else table.named(name, flag)
        for flag, name in flags.items()
        if name is not None
    }
    extra = [(name, table.named(name, "--columns")) for name in options.columns]
    more = tuple(table.named(name, "--image-column") for name in options.image_columns[1:])
    inputs = tuple(table.named(name, "--inputs") for name in options.inputs)
    image = chosen.pop("--image-column", None)
    if table.images is not None:
        image = table.images
    if image is None:
        image = table.image_column(
            "Choose with --image-column, and give --images if they lie in another folder."
        )

    def by_name(flag: str, keys: frozenset[str], what: str) -> int | None:
        if flag not in chosen:
            taken = (image, *more, *inputs, *chosen.values())
            free = [each for each in table.matching(keys) if each not in taken]
            chosen[flag] = table.only(free, what, f"Choose with {flag}, or give it 'none'.")
        return chosen[flag]

    split = by_name("--split-column", _SPLITS, "splits")
    if split is None and options.split_column is None:
        others = (image, *more, *inputs, *chosen.values(), *table.matching(_LABELS))
        found_by_cells = [
            at for at in range(len(table.header)) if at not in others and _holds_splits(table, at)
        ]
        remedy = "Choose with --split-column, or give it 'none'."
        split = chosen["--split-column"] = table.only(found_by_cells, "splits", remedy)
    group = by_name("--group", _GROUPS, "patients")
    if group is None and options.group is None:
        group = table.folders
    notes = [] if group is None else [f"Groups come from the column {table.header[group]!r}."]

    label: LabelReader | None = None
    output, column = options.output, None
    if output is not None and options.label_column is None and table.matching({column_key(output)}):
        notes.append(f"Labels come from the column {output!r}.")
        label = _output_reader(table, output, options, notes)
    elif (column := by_name("--label-column", _LABELS, "labels")) is not None:
        notes.append(f"Labels come from the column {table.header[column]!r}.")
        label = _cell_reader(table, column, options, notes)
    elif options.label_column is None and options.label_pattern is None:
        taken = {
            image,
            table.folders,
            split,
            group,
            *more,
            *inputs,
            *(column for _, column in extra),
        }
        left = [
            each
            for each, name in enumerate(table.header)
            if name and each not in taken and any(row[each] for row in table.rows)
        ]
        label = _unnamed_label(table, left, options, notes)
        column = left[0] if len(left) == 1 else None
    found = {column: "label", split: "split", group: "group", image: "image"}
    roles = {at: role for at, role in found.items() if at is not None}
    return Columns(image, label, split, group, extra, notes, roles, more, inputs)


def _holds_splits(table: Table, column: int) -> bool:
    """Whatever its name, as `phase` or `Usage`: its few values name splits of several roles."""
    cells = {row[column] for row in table.rows}
    if len(cells) > _MOST_SPLITS or any("/" in cell or image_suffix(cell) for cell in cells - GAPS):
        return False
    return len({said_role(cell) for cell in cells if names_a_split(cell)}) > 1


def _cell_reader(table: Table, column: int, options: DataOptions, notes: list[str]) -> LabelReader:
    settled: Mapping[str, str | None] = {}
    if options.output or options.blank_labels or options.uncertain_labels:
        settled = settle_doubts(table, column, options, notes)
    return lambda row: settled.get(row[column], row[column]) or None


def _output_reader(
    table: Table, output: str, options: DataOptions, notes: list[str]
) -> LabelReader:
    column = table.named(output, "--output")
    for position, row in enumerate(table.rows):
        if answer(cell := row[column]) is None and cell not in GAPS and not is_uncertain(cell):
            raise table.error(
                f"{cell!r} in column {output!r} is not 0 or 1. Correct it, or if the column holds "
                "classes, give it to --label-column and leave out --output.",
                position,
            )
    read = _cell_reader(table, column, options, notes)
    return lambda row: output_label(output, answer(read(row) or ""))


def _unnamed_label(
    table: Table, left: list[int], options: DataOptions, notes: list[str]
) -> LabelReader | None:
    """The one column that is left, or a 0 or 1 for each class."""
    if not left:
        return None
    if len(left) == 1:
        notes.append(f"Labels come from the column {table.header[left[0]]!r}, the only one left.")
        return _cell_reader(table, left[0], options, notes)
    if not table.has_header or any(answer(row[c]) is None for row in table.rows for c in left):
        raise table.error(
            f"any of {table.names(left)} could hold the labels. Choose with --label-column "
            "('none' for no labels), or with --output for one output of a multi-label model."
        )
    notes.append(f"Labels come from the 1s in the columns {table.names(left)}.")
    return lambda row: SEPARATOR.join(table.header[c] for c in left if answer(row[c])) or None
