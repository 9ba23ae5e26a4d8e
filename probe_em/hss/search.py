"""Finds the supervoxels round a skeleton tip, touching the neuron or across a gap, and says how each one lies."""

from collections.abc import Callable, Container
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pathfinder_engine.core.geometry import Box, Grid
from pathfinder_engine.core.labels import renumber
from pathfinder_engine.core.table import best_rows
from pathfinder_engine.core.volume import Volume
from probe_em.settings import SearchSettings

# In choosing where a candidate meets the neuron, distance from the neuron counts this much more than from the tip.
GAP_COST = 3
# A supervoxel's bulk near a point is its volume, weighted by a Gaussian of this deviation.
BULK_SPREAD_NM = 180.0


@dataclass(frozen=True)
class Tip:
    supervoxel: int
    point_nm: np.ndarray


@dataclass(frozen=True)
class Candidate:
    supervoxel: int
    point_nm: np.ndarray  # Its voxel that best faces the tip.
    parent: int  # The neuron's supervoxel nearest to that,
    parent_nm: np.ndarray  # and its nearest voxel.
    gap_nm: float  # Zero where the two touch.
    volume_nm3: float
    ahead: float  # The cosine between the tip's direction and the way to the middle of its bulk near `point_nm`.


@dataclass(frozen=True)
class Site:
    """One tip and what lies round it."""

    tip: Tip
    direction: np.ndarray  # The unit vector from the neuron's bulk out through the tip.
    bulk_nm3: float  # The neuron's, near the tip.
    own: list[int]  # The neuron's supervoxels nearby. Together they are the prompt.
    candidates: list[Candidate]  # Nearest first.


SiteFinder = Callable[[Tip, Container[int], Container[int]], Site]


def search_at(
    labels: Volume,
    volumes_nm3: Callable[[np.ndarray], np.ndarray],
    settings: SearchSettings,
    tip: Tip,
    neuron: Container[int],
    ruled_out: Container[int],
) -> Site:
    """With its first three arguments bound, a `SiteFinder`."""
    grid = labels.grid
    box = Box.around(grid.voxel_at(tip.point_nm), (1, 1, 1)).grow(grid.voxels_spanning(settings.radius_nm))
    numbers, ids = renumber(labels.read(box))
    sizes_nm3 = np.r_[0, volumes_nm3(ids[1:])]
    is_own, is_out = (np.array([it in group for it in ids.tolist()]) for group in (neuron, ruled_out))
    if not is_own.any():
        return Site(tip, np.zeros(3), 0.0, [], [])
    is_free = ~is_own & ~is_out & (ids != 0) & (sizes_nm3 >= settings.smallest_volume_nm3)
    # Positions are in nm from the tip.
    axes_nm = [
        (np.arange(box.start[it], box.stop[it]) + 0.5) * grid.voxel_size_nm[it] - tip.point_nm[it] for it in range(3)
    ]
    voxels, facing = _meeting_voxels(numbers, is_own, is_free, axes_nm, grid, settings)
    found, parents = numbers[tuple(voxels.T)], numbers[tuple(facing.T)]
    points_nm, parents_nm = grid.centre_nm(voxels + box.start), grid.centre_nm(facing + box.start)
    gaps_nm = np.linalg.norm(np.maximum(np.abs(voxels - facing) - 1, 0) * grid.voxel_size_nm, axis=1)
    row_of = np.where(is_own, 0, -1)
    row_of[found] = 1 + np.arange(len(found))
    bulks, middles_nm = _bulks(row_of[numbers], axes_nm, np.vstack([np.zeros(3), points_nm - tip.point_nm]))
    bulks_nm3, ways = bulks * grid.voxel_volume_nm3, middles_nm / (np.linalg.norm(middles_nm, axis=1)[:, None] + 1e-6)
    columns = (ids[found].tolist(), points_nm, ids[parents].tolist(), parents_nm, gaps_nm, sizes_nm3[found])
    candidates = [Candidate(*row) for row in zip(*columns, ways[1:] @ -ways[0], strict=True)]
    return Site(tip, -ways[0], bulks_nm3[0], ids[is_own].tolist(), candidates)


def _meeting_voxels(
    numbers: np.ndarray,
    is_own: np.ndarray,
    is_free: np.ndarray,
    axes_nm: list[np.ndarray],
    grid: Grid,
    settings: SearchSettings,
) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's voxel that best faces the tip, nearest first, and the neuron's voxel nearest to it."""
    from_own_nm, nearest = ndimage.distance_transform_edt(~is_own[numbers], grid.voxel_size_nm, return_indices=True)
    from_tip_nm = np.sqrt(sum(np.square(along) for along in np.ix_(*axes_nm)))
    in_reach = (from_tip_nm <= settings.radius_nm) & (from_own_nm <= settings.widest_gap_nm + max(grid.voxel_size_nm))
    where = np.nonzero(is_free[numbers] & in_reach)
    cost = from_tip_nm[where] + GAP_COST * from_own_nm[where]
    best = best_rows(numbers[where], -cost)
    voxels = np.transpose(where)[best[np.argsort(cost[best], kind="stable")]]
    return voxels, nearest[(slice(None), *voxels.T)].T


def _bulks(rows: np.ndarray, axes_nm: list[np.ndarray], centres_nm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the voxels of each row (-1 for none): their weighted count round that row's centre, and their middle."""
    where = np.nonzero(rows >= 0)
    row, count = rows[where], len(centres_nm)
    offsets_nm = [along[index] - centre[row] for along, index, centre in zip(axes_nm, where, centres_nm.T, strict=True)]
    weights = np.exp(sum(np.square(it) for it in offsets_nm) / (-2 * BULK_SPREAD_NM**2))
    bulks = np.bincount(row, weights, count)
    return bulks, centres_nm + np.transpose([np.bincount(row, weights * it, count) / bulks for it in offsets_nm])
