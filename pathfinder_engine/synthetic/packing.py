"""Shares out a block's voxels among centre-line points, and labels them by neuron and class."""

import itertools

import cc3d
import edt
import numpy as np
from scipy import ndimage

from pathfinder_engine.core.table import Table, best_rows
from pathfinder_engine.synthetic.classes import TissueClass
from pathfinder_engine.synthetic.space import GRID, Noise, distances_around

CALIBRES_NM = (0, 100, 180, np.inf)
# Space further than this from every neurite's surface stays extracellular.
SWELL_NM = 130.0
RIPPLE_NM, RIPPLE_SCALE_NM = 14, 90
# A centre line keeps this much round it however crowded it is, so that no neighbour cuts it.
CORE_NM = 42.0
ASTROCYTE_REACH_NM = 380.0
SHEATH_NM = 95.0


def nearest_by_transform(points: Table, noise: Noise) -> tuple[np.ndarray, np.ndarray]:
    """For each voxel, the centre-line point whose surface is nearest, and whether it is near enough to own it."""
    shape = noise.shape
    nearest, beyond_nm = np.zeros(shape, np.int32), np.full(shape, np.inf, np.float32)
    voxels = GRID.voxel_at(points["point_nm"])
    for thinnest, thickest in itertools.pairwise(CALIBRES_NM):
        rows = np.flatnonzero((points["radius_nm"] >= thinnest) & (points["radius_nm"] < thickest))
        if not len(rows):
            continue
        marks = np.full(shape, -1, np.int32)
        marks[tuple(voxels[rows].T)] = rows
        distance_nm, where = ndimage.distance_transform_edt(marks < 0, GRID.voxel_size_nm, return_indices=True)
        found = marks[tuple(where)]
        gap_nm = distance_nm - points["radius_nm"][found] + RIPPLE_NM * noise.field(RIPPLE_SCALE_NM)
        nearest, beyond_nm = np.where(gap_nm < beyond_nm, found, nearest), np.minimum(gap_nm, beyond_nm)
    return nearest, beyond_nm < SWELL_NM


def nearest_by_stamping(points: Table, noise: Noise) -> tuple[np.ndarray, np.ndarray]:
    """As `nearest_by_transform`, but visits only each point's surroundings, and allows any radius or position."""
    nearest, beyond_nm = np.zeros(noise.shape, np.int32), np.full(noise.shape, SWELL_NM, np.float32)
    ripples_nm = [RIPPLE_NM * noise.field(RIPPLE_SCALE_NM) for _ in range(3)]
    columns = (points[column].tolist() for column in ("radius_nm", "neuron", "class"))
    for row, (radius_nm, neuron, tissue_class) in enumerate(zip(*columns, strict=True)):
        is_astrocyte = tissue_class == TissueClass.ASTROCYTE
        reach_nm = radius_nm + (ASTROCYTE_REACH_NM if is_astrocyte else SWELL_NM + RIPPLE_NM)
        window, distance_nm = distances_around(points["point_nm"][row], reach_nm, GRID, noise.shape)
        gap_nm = distance_nm - radius_nm
        if is_astrocyte:
            # Astrocytes seep into the clefts between their neighbours, as sheets.
            np.minimum(gap_nm, 10 + gap_nm * ((SWELL_NM - 10) / ASTROCYTE_REACH_NM), out=gap_nm)
        gap_nm += ripples_nm[neuron % len(ripples_nm)][window]
        np.subtract(gap_nm, 2 * SWELL_NM, out=gap_nm, where=distance_nm < CORE_NM)
        np.copyto(nearest[window], row, where=gap_nm < beyond_nm[window])
        np.minimum(beyond_nm[window], gap_nm, out=beyond_nm[window])
    return nearest, beyond_nm < SWELL_NM


def label_voxels(points: Table, nearest: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The neuron and class volumes. Each neuron is one connected piece."""
    neurons = points["neuron"].astype(np.uint32)[nearest] * inside
    classes = points["class"][nearest]
    sheath = _sheath(points, nearest, neurons, inside & (classes == TissueClass.MYELINATED_AXON))
    neurons[sheath] = 0
    neurons = _without_islands(neurons)
    classes[neurons == 0] = 0
    classes[sheath] = TissueClass.MYELIN
    for row in np.flatnonzero(points["class"] == TissueClass.NUCLEUS):
        radius_nm = points["radius_nm"][row]
        window, distance_nm = distances_around(points["point_nm"][row], radius_nm, GRID, nearest.shape)
        classes[window][(distance_nm < radius_nm) & (neurons[window] == points["neuron"][row])] = TissueClass.NUCLEUS
    return neurons, classes


def _sheath(points: Table, nearest: np.ndarray, neurons: np.ndarray, myelinated: np.ndarray) -> np.ndarray:
    """The outer layer of the myelinated stretches, but never so near a centre line as to cut the axon."""
    if not myelinated.any():
        return myelinated
    sheath = myelinated & (edt.edt(neurons, anisotropy=GRID.voxel_size_nm) < SHEATH_NM)
    offsets_nm = GRID.centre_nm(np.argwhere(sheath)) - points["point_nm"][nearest[sheath]]
    sheath[sheath.nonzero()] = np.linalg.norm(offsets_nm, axis=1) > 1.5 * CORE_NM
    return np.asarray(sheath)


def _without_islands(neurons: np.ndarray) -> np.ndarray:
    parts = cc3d.connected_components(neurons, connectivity=6, out_dtype=np.uint32)
    neuron_of = np.zeros(parts.max() + 1, np.uint32)
    neuron_of[parts] = neurons
    largest = np.zeros(len(neuron_of), bool)
    largest[best_rows(neuron_of, np.bincount(parts.ravel()))] = True
    return np.asarray(neurons * largest[parts])
