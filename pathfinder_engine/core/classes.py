"""Classes that a user supplies: a table of segments, or a volume of class numbers. Numbers count from 1."""

import re
from collections.abc import Sequence

import numpy as np

from pathfinder_engine.core.errors import InputError


def is_table(source: str) -> bool:
    return re.search(r"\.((csv|tsv|txt)(\.(gz|bz2|zst))?|parquet|pq|feather|arrow)$", source.lower()) is not None


def class_number(name: str, names: Sequence[str]) -> int:
    spelt = [known.casefold().replace(" ", "_") for known in (name.strip(), *names)]
    if spelt[0] not in spelt[1:]:
        raise InputError(f"{name[:40]!r} is not one of the config's classes.names ({', '.join(names)}).")
    return spelt.index(spelt[0], 1)


def check_classes(classes: np.ndarray, names: Sequence[str], source: str) -> None:
    if classes.min() < 0 or classes.max() > len(names):
        stray = classes.max() if classes.max() > len(names) else classes.min()
        raise InputError(f"{source} holds the class {stray}, but the config's classes.names lists {len(names)}.")


def read_class_table(source: str, names: Sequence[str]) -> dict[int, int]:
    """Return each segment's class number, from the columns `id` (or `supervoxel_id`, `neuron_id`) and `class`."""
    # pyarrow is slow to import, and most runs have no class table.
    from pathfinder_engine.core.tabular import id_columns
    from pathfinder_engine.core.tabular.formats import read_table
    from pathfinder_engine.core.tabular.values import parse_ids

    id_pattern = "|".join([id_columns.SUPERVOXEL_COLUMN, id_columns.SEGMENT_COLUMN, id_columns.NEURON_COLUMN])

    def select_columns(header: list[str]) -> list[str]:
        id_column = id_columns.find_id_column(header, source, id_pattern) if "class" in header else None
        return [id_column, "class"] if id_column else []

    if (table := read_table(source, select_columns)) is None:
        raise InputError(f"{source} needs a header with the columns `id` and `class`.")
    ids = parse_ids(table, table.columns.column_names[0])
    class_names, name_indices = table.get_categories("class")
    class_numbers = np.zeros(len(class_names), int)
    for index, name in enumerate(class_names):
        try:
            class_numbers[index] = class_number(name, names) if name else 0
        except InputError as error:
            raise table.create_error(int((name_indices == index).argmax()), str(error)) from error
    classes = class_numbers[name_indices]
    is_listed = (ids != 0) & (classes != 0)
    table, ids, classes = table.filter_rows(is_listed), ids[is_listed], classes[is_listed]
    if not len(table):
        raise InputError(f"{source} gives no segment a class.")
    table.check_unique_values(ids, classes, "Segment {} is given two classes.")
    return dict(zip(ids.tolist(), classes.tolist(), strict=True))
