"""Describes each candidate pair by numbers that do not depend on which of the two comes first."""

from collections.abc import Collection

import numpy as np

from pathfinder_engine.core.index import SegmentIndex
from pathfinder_engine.core.morphology import Morphology
from pathfinder_engine.core.table import Table

FEATURE_COUNT = 24
# Each is NaN where its stage was not asked.
_ANSWERS = {"sense": ("overlap", "peak"), "shape": ("shape",), "dasv": ("dasv",)}


def geometry(pairs: Table, index: SegmentIndex, voxel_volume_nm3: float, morphology: Morphology) -> Table:
    """(pair, 2) columns for sides a and b: volume, cable, and distance from the place to the nearest tip."""

    def tip_distances_nm(side: str) -> list[float]:
        return [
            np.linalg.norm(morphology.tips_nm(supervoxel) - point_nm, axis=1).min(initial=5000)
            for supervoxel, point_nm in zip(pairs[side].tolist(), pairs["point_nm"], strict=True)
        ]

    return {
        "volume_nm3": np.stack([index.voxels[index.rows(pairs[side])] * voxel_volume_nm3 for side in "ab"], axis=1),
        "cable_nm": np.stack([morphology.cables_nm(pairs[side]) for side in "ab"], axis=1),
        "tip_distance_nm": np.stack([tip_distances_nm(side) for side in "ab"], axis=1),
    }


def without(pairs: Table, ignored: Collection[str]) -> Table:
    """The same pairs as if these stages had not run."""
    blanks = {name: np.nan for stage in ignored for name in _ANSWERS[stage]}
    blanks |= dict.fromkeys(("weight_ab", "weight_ba", "bridge") if "sense" in ignored else (), 0.0)
    return pairs | {name: np.full_like(pairs[name], blank) for name, blank in blanks.items() if name in pairs}


def _logit(probability: np.ndarray) -> np.ndarray:
    return np.asarray(np.log((probability + 0.005) / (1.005 - probability)))


def features(pairs: Table) -> np.ndarray:
    """(pair, FEATURE_COUNT). Where a column has two sides, the smaller supervoxel's comes first."""
    smaller_first = np.argsort(pairs["volume_nm3"], axis=1)

    def sides(values: np.ndarray) -> np.ndarray:
        return np.take_along_axis(values, smaller_first, axis=1).T

    def both_ways(overlap: np.ndarray) -> np.ndarray:
        """A side that was not asked borrows the other's answer; the weights tell the ranker so."""
        return np.where(np.isnan(overlap), np.nan_to_num(_logit(overlap[:, ::-1])), _logit(overlap))

    asked, sense = ~np.isnan(pairs["overlap"]), both_ways(pairs["overlap"])
    dasv = pairs.get("dasv", np.full(len(asked), np.nan))
    faces = pairs["faces"]
    columns = [
        *sides(sense),
        sense.min(axis=1),
        *sides(np.log1p(np.stack([pairs["weight_ab"], pairs["weight_ba"]], axis=1))),
        asked.sum(axis=1),
        faces > 0,
        np.log1p(faces),
        _logit(pairs["affinity"]),
        _logit(pairs["affinity_max"]),
        np.log1p(pairs["gap_nm"] / 30),
        np.nan_to_num(_logit(pairs["shape"])),
        *sides(np.log(np.minimum(pairs["volume_nm3"], 1e9) / 1e6)),
        *sides(np.log1p(np.minimum(pairs["cable_nm"], 5000) / 100)),
        *sides(np.log1p(np.minimum(pairs["tip_distance_nm"], 1000) / 50)),
        *sides(both_ways(pairs["peak"])),
        pairs["bridge"] * (faces == 0),
        np.isnan(pairs["shape"]),
        np.isnan(dasv),
        np.nan_to_num(2 * dasv - 1),
    ]
    return np.stack(columns, axis=1).astype(np.float32)
