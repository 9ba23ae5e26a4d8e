"""Where supervoxels touch, and how strongly the trunk's affinities join them there."""

import numpy as np

from pathfinder_engine.core.labels import face_neighbours
from pathfinder_engine.core.table import Table, best_rows, concatenate, group_pairs


def find_contacts(labels: np.ndarray, affinities: np.ndarray, core: tuple[slice, ...]) -> Table:
    """One row per touching pair `a < b`, over the faces whose lower voxel is in `core`.

    `voxel_a` and `voxel_b` face each other, near the middle of the part of the contact that looks most open.
    """
    in_core = np.zeros(labels.shape, bool)
    in_core[core] = True
    parts = []
    for axis, (low, high) in enumerate(face_neighbours()):
        near, far = labels[low], labels[high]
        where = np.nonzero((near != far) & (near != 0) & (far != 0) & in_core[low])
        parts.append(
            {
                "near": near[where],
                "far": far[where],
                "affinity": affinities[axis][where] / np.float32(255),
                "voxel": np.stack(where, axis=1).astype(np.int32),
                "axis": np.full(len(where[0]), axis, np.int8),
            }
        )
    faces = concatenate(parts)
    a, b, pair = group_pairs(np.minimum(faces["near"], faces["far"]), np.maximum(faces["near"], faces["far"]))
    weight = np.square(faces["affinity"]) + 1e-4
    moments = np.stack([np.bincount(pair, weight * position) for position in faces["voxel"].T], axis=1)
    centroid = moments / np.bincount(pair, weight)[:, None]
    score, best = weight / (2 + np.linalg.norm(faces["voxel"] - centroid[pair], axis=1)), np.zeros(len(a))
    np.maximum.at(best, pair, score)
    tied = np.flatnonzero(score == best[pair])  # Sorting all the faces would take most of the time.
    chosen = tied[best_rows(pair[tied], score[tied])]
    near_voxel = faces["voxel"][chosen].astype(np.int64)
    far_voxel = near_voxel + np.eye(3, dtype=np.int64)[faces["axis"][chosen]]
    a_is_near = (faces["near"][chosen] == a)[:, None]
    strongest = np.zeros(len(a), np.float32)
    np.maximum.at(strongest, pair, faces["affinity"])
    return {
        "a": a,
        "b": b,
        "faces": np.bincount(pair),
        "affinity_sum": np.bincount(pair, faces["affinity"]).astype(np.float64),
        "affinity_max": strongest,
        "voxel_a": np.where(a_is_near, near_voxel, far_voxel),
        "voxel_b": np.where(a_is_near, far_voxel, near_voxel),
    }
