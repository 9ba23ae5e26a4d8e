"""Several SENSE checkpoints, of any resolutions and fields of view: joining their answers, and choosing them."""

from collections.abc import Sequence

import numpy as np

from pathfinder_engine.core.geometry import Grid
from pathfinder_engine.core.table import Table, best_rows, concatenate, connected_groups, group_pairs, take
from pathfinder_engine.sense.pairs import combine_pairs, informative, overlaps


def checkpoint_pairs(tiles: Table, grid: Grid, pooling: str) -> Table:
    """One row for each pair in a checkpoint's tiles, in terms that do not depend on its grid."""
    pairs = informative(combine_pairs([tiles]))
    mean = overlaps(pairs)
    best = np.where(np.isnan(mean), np.nan, np.stack([pairs["peak_ab"], pairs["peak_ba"]], axis=1))
    return {
        **{name: pairs[name] for name in ("a", "b", "faces", "affinity_max", "gap_nm", "weight_ab", "weight_ba")},
        "bridge": pairs["bridge"],
        "peak": best,
        **{f"point_{side}_nm": grid.centre_nm(pairs[f"voxel_{side}"]) for side in "ab"},
        "affinity": pairs["affinity_sum"] / np.maximum(pairs["faces"], 1),
        "overlap": mean if pooling == "mean" else best,
    }


def unasked_pairs(first: Table, second: Table) -> Table:
    """Rows for pairs across a gap that no query reached. Both tables have `id` and `point_nm`."""
    swapped, zeros = first["id"] > second["id"], np.zeros(len(first["id"]))
    return {
        **dict.fromkeys(("faces", "affinity", "affinity_max", "bridge", "weight_ab", "weight_ba"), zeros),
        "a": np.minimum(first["id"], second["id"]),
        "b": np.maximum(first["id"], second["id"]),
        "point_a_nm": np.where(swapped[:, None], second["point_nm"], first["point_nm"]),
        "point_b_nm": np.where(swapped[:, None], first["point_nm"], second["point_nm"]),
        "gap_nm": np.linalg.norm(first["point_nm"] - second["point_nm"], axis=1),
        **{name: np.full((len(zeros), 2), np.nan) for name in ("overlap", "peak")},
    }


def union_of(tables: Sequence[Table]) -> Table:
    """Each pair once, with the highest overlaps and true flags of any table, and the rest from the surest."""
    rows = concatenate(tables)
    pair = group_pairs(rows["a"], rows["b"])[2]
    pairs = take(rows, best_rows(pair, np.nan_to_num(rows["overlap"]).sum(axis=1)))
    np.fmax.at(pairs["overlap"], pair, rows["overlap"])
    for name in [name for name, values in rows.items() if values.dtype == bool]:
        np.logical_or.at(pairs[name], pair, rows[name])
    return pairs


def select_checkpoints(true_pairs: Sequence[Table], most: int) -> list[tuple[int, int]]:
    """Add, each time, the checkpoint whose true pairs leave the fewest connected components, while any helps.

    Returns each chosen one's index, and how many components the choice so far has removed.
    """

    def removed(indices: list[int]) -> int:
        pairs = concatenate(true_pairs[index] for index in indices)
        ids, group = connected_groups(pairs["a"], pairs["b"])
        return len(ids) - len(np.unique(group))

    chosen: dict[int, int] = {}
    while len(chosen) < most:
        gains = [removed([*chosen, index]) for index in range(len(true_pairs))]
        if chosen and max(gains) <= max(chosen.values()):
            break
        chosen[int(np.argmax(gains))] = max(gains)
    return list(chosen.items())
