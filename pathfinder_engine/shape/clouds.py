"""Turns surface points, in nm from a centre, into the cloud of fixed size that SHAPE reads."""

import numpy as np
import torch
from scipy.spatial import KDTree

from pathfinder_engine.core.table import connected_groups
from pathfinder_engine.shape.model import ShapeSpec, thinned

# Farthest-point sampling starts from a random subset this many times the cloud's size.
SAMPLING_POOL = 4


def central_points(parts: list[np.ndarray], link_nm: float) -> np.ndarray:
    """The points that are connected to the innermost point of some part. So a pair may be across a gap."""
    points_nm = np.concatenate(parts)
    cells, cell = np.unique(np.floor(points_nm / (link_nm / 2)), axis=0, return_inverse=True)
    links = np.r_[KDTree(cells).query_pairs(2, output_type="ndarray"), np.arange(len(cells)).repeat(2).reshape(-1, 2)]
    group = connected_groups(*links.T)[1][cell]
    firsts = np.cumsum([0, *map(len, parts[:-1])])
    innermost = firsts + [np.square(part).sum(axis=1).argmin() for part in parts]
    return np.asarray(points_nm[np.isin(group, group[innermost])])


def pool_of(parts: list[np.ndarray], spec: ShapeSpec, rng: np.random.Generator) -> np.ndarray:
    """In units of the radius: the cloud itself if the network has a focus, and otherwise what `thinned` takes."""
    size = spec.points * (1 if spec.focus else SAMPLING_POOL)
    if not parts:
        return np.zeros((size, 3), np.float32)
    points = central_points(parts, spec.connected_within_nm) if spec.connected_within_nm else np.concatenate(parts)
    points = (points / spec.radius_nm).astype(np.float32)
    rows = rng.permutation(len(points))
    if not spec.focus:
        return np.asarray(points[np.r_[rows, np.full(size, rows[0])][:size]])
    if len(points) > size:
        squared = np.einsum("ij,ij->i", points, points)[rows]
        urgency = rng.standard_exponential(len(points), np.float32) * (squared + spec.focus**2)
        rows = rows[np.sort(np.argpartition(urgency, size)[:size])]
    return np.asarray(points[np.resize(rows, size)])


def cloud_of(parts: list[np.ndarray], spec: ShapeSpec, rng: np.random.Generator) -> np.ndarray:
    return thinned(torch.from_numpy(pool_of(parts, spec, rng))[None], spec.points)[0].numpy()
