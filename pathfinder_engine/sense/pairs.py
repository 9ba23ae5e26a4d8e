"""The table of evidence about pairs of supervoxels `a < b`. Its rows add up, within a block and across blocks.

`covered_ab / weight_ab` is how much of b the mask prompted from a covers; a weight of zero means nobody asked.
`peak_ab` is the highest such share in any one query.
`faces` is zero for a pair that does not touch, and `gap_nm` then says how far apart they are.
`bridge` is how high a mask stays all the way across that gap.
"""

import numpy as np

from pathfinder_engine.core.table import Table, best_rows, connected_groups, group_pairs, take

_SUMMED = ("faces", "affinity_sum", "covered_ab", "weight_ab", "covered_ba", "weight_ba")
_HIGHEST = ("affinity_max", "peak_ab", "peak_ba", "bridge")
CERTAIN_OVERLAP = 0.8


def pair_rows(source: int, partners: np.ndarray, covered: np.ndarray, weight: np.ndarray) -> Table:
    """One query's answer. The caller fills in the gap and the voxels of the partners that it covers well."""
    forward = source < partners
    return {
        "a": np.minimum(source, partners),
        "b": np.maximum(source, partners),
        "covered_ab": covered * forward,
        "weight_ab": weight * forward,
        "covered_ba": covered * ~forward,
        "weight_ba": weight * ~forward,
        "peak_ab": covered / weight * forward,
        "peak_ba": covered / weight * ~forward,
        "gap_nm": np.full(len(partners), np.inf),
        "bridge": np.zeros(len(partners)),
        "voxel_a": np.zeros((len(partners), 3), np.int64),
        "voxel_b": np.zeros((len(partners), 3), np.int64),
    }


def combine_pairs(tables: list[Table]) -> Table:
    """One row per pair. It keeps the place of its most open contact or, lacking any, of its narrowest gap."""

    def column(name: str, default: float = 0.0) -> np.ndarray:
        return np.concatenate([table.get(name, np.full(len(table["a"]), default)) for table in tables])

    a, b, pair = group_pairs(column("a"), column("b"))
    gap_nm = np.where(column("faces") > 0, 0, column("gap_nm", np.inf))
    place = best_rows(pair, column("affinity_sum") - gap_nm)
    highest = {name: np.zeros(len(a)) for name in _HIGHEST}
    for name, values in highest.items():
        np.maximum.at(values, pair, column(name))
    return {
        "a": a,
        "b": b,
        **{name: np.bincount(pair, column(name)).astype(np.float64) for name in _SUMMED},
        **highest,
        "gap_nm": gap_nm[place],
        **{name: np.concatenate([table[name] for table in tables])[place] for name in ("voxel_a", "voxel_b")},
    }


def overlaps(pairs: Table) -> np.ndarray:
    """(pair, 2): the overlap prompted from a and from b, NaN where that side was not asked."""
    covered, weight = (np.stack([pairs[f"{name}_ab"], pairs[f"{name}_ba"]], 1) for name in ("covered", "weight"))
    return np.asarray(np.divide(covered, weight, out=np.full(covered.shape, np.nan), where=weight > 0))


def informative(pairs: Table) -> Table:
    """The pairs that touch, and those across a gap that no chain of near-certain touching pairs already spans."""
    touching = pairs["faces"] > 0
    certain = touching & (np.fmin.reduce(overlaps(pairs), axis=1) >= CERTAIN_OVERLAP)
    ends = np.concatenate([pairs["a"], pairs["b"]])
    ids, chain = connected_groups(np.r_[ends, pairs["a"][certain]], np.r_[ends, pairs["b"][certain]])
    chain_a, chain_b = np.split(chain[np.searchsorted(ids, ends)], 2)
    return take(pairs, touching | (np.isfinite(pairs["gap_nm"]) & (chain_a != chain_b)))
