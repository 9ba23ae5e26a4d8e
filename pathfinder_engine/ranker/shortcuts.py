"""Candidates that step over a small supervoxel, so that one decision joins the two larger ones on either side of it."""

import itertools

import numpy as np

from pathfinder_engine.core.table import Table, best_rows, group_pairs, rows_by_key, take

LARGEST_STEP_NM3 = 1e7
LEAST_PROBABILITY = 0.7
LARGER_BY = 2
MOST_NEIGHBOURS = 6


def shortcuts(candidates: Table) -> Table:
    """Pairs that are no candidates yet: `a`, `b`, their points, their `probability`, and the supervoxel `via`."""
    volumes_nm3 = candidates["volume_nm3"]
    smaller, larger = np.sort(volumes_nm3, axis=1).T
    is_step = (candidates["probability"] > LEAST_PROBABILITY) & (smaller < LARGEST_STEP_NM3)
    rows = np.flatnonzero(is_step & (larger > LARGER_BY * smaller))
    rows = rows[np.argsort(-larger[rows], kind="stable")]
    far = volumes_nm3[rows].argmax(axis=1)
    ids, points_nm = (np.stack([candidates[name.format(it)] for it in "ab"]) for name in ("{}", "point_{}_nm"))
    steps, ends, end_nm = ids[1 - far, rows], ids[far, rows], points_nm[far, rows]
    both = (itertools.combinations(own[:MOST_NEIGHBOURS], 2) for own in rows_by_key(steps).values())
    sides = np.array(list(itertools.chain.from_iterable(both)), int).reshape(-1, 2)
    first, second = np.take_along_axis(sides, ends[sides].argsort(axis=1), axis=1).T
    found = {
        "a": ends[first],
        "b": ends[second],
        "point_a_nm": end_nm[first],
        "point_b_nm": end_nm[second],
        "probability": candidates["probability"][rows[first]] * candidates["probability"][rows[second]],
        "via": steps[first],
    }
    pair = group_pairs(*(np.r_[found[side], candidates[side]] for side in "ab"))[2]
    own, known = np.split(pair, [len(first)])
    best = best_rows(own, found["probability"])
    return take(found, best[~np.isin(own[best], known)])
