"""Tables are dictionaries of arrays whose first axis is the row."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

Table = dict[str, np.ndarray]


def concatenate(tables: Iterable[Table]) -> Table:
    parts = list(tables)
    return {column: np.concatenate([part[column] for part in parts]) for column in parts[0]}


def take(table: Table, rows: np.ndarray) -> Table:
    return {column: values[rows] for column, values in table.items()}


def group_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct (first, second) pairs in sorted order, as two columns, and each row's index among them."""
    first_values, first_index = np.unique(first, return_inverse=True)
    second_values, second_index = np.unique(second, return_inverse=True)
    width = max(len(second_values), 1)
    keys, group = np.unique(first_index * width + second_index, return_inverse=True)
    return first_values[keys // width], second_values[keys % width], group


def best_rows(group: np.ndarray, score: np.ndarray) -> np.ndarray:
    """The highest-scoring row of each group, in the order of the groups."""
    order = np.lexsort((-score.astype(np.float64), group))
    return order[np.unique(group[order], return_index=True)[1]]


def main_values(keys: np.ndarray, values: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """By key, from 0 to `size`, the value of its heaviest row; 0 for a key without rows."""
    main, best = np.zeros(size, values.dtype), best_rows(keys, weights)
    main[keys[best]] = values[best]
    return main


def connected_groups(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ends of some links in sorted order, and the number of each one's connected group."""
    ids, ends = np.unique(np.stack([first, second]), return_inverse=True)
    links = coo_array((np.ones(len(first)), tuple(ends)), (len(ids), len(ids)))
    return ids, connected_components(links, directed=False)[1]


def rows_by_key(keys: np.ndarray) -> dict[int, np.ndarray]:
    order = np.argsort(keys, kind="stable")
    values, firsts = np.unique(keys[order], return_index=True)
    return dict(zip(values.tolist(), np.split(order, firsts[1:]), strict=False))
