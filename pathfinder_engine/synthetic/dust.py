"""Dust particles, each of which hides a patch of several consecutive sections."""

from collections.abc import Callable

import numpy as np

from pathfinder_engine.synthetic.space import GRID

PARTICLES_PER_UM3 = 0.01
DIAMETER_NM = (750, 1300)
# How far an outline departs from a circle, as a share of its radius.
ROUGHNESS = 0.14
SECTIONS = (6, 8)
CLEAR_SECTIONS = 10  # Between a particle and the top and bottom faces.


def scatter_dust(dust: np.ndarray, choose: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator) -> None:
    """Mark particles in `dust`, if it has enough sections. `choose` picks one of some candidate centres in nm."""
    if len(dust) < max(SECTIONS) + 2 * CLEAR_SECTIONS:
        return
    y_nm, x_nm = ((np.arange(dust.shape[axis]) + 0.5) * GRID.voxel_size_nm[axis] for axis in (1, 2))
    for _ in range(int(np.ceil(PARTICLES_PER_UM3 * dust.size * GRID.voxel_volume_nm3 / 1e9))):
        sections = int(rng.integers(*SECTIONS, endpoint=True))
        first = int(rng.integers(CLEAR_SECTIONS, len(dust) - CLEAR_SECTIONS - sections, endpoint=True))
        candidates = rng.uniform(0.17, 0.83, (20, 3)) * GRID.corner_nm(dust.shape)
        candidates[:, 0] = (first + sections / 2) * GRID.voxel_size_nm[0]
        _, centre_y, centre_x = choose(candidates)
        offset_nm = (x_nm - centre_x) + 1j * (y_nm[:, None] - centre_y)
        lobes = sum(np.sin(count * np.angle(offset_nm) + rng.uniform(0, 2 * np.pi)) for count in (2, 3, 5)) / 3
        outline = np.abs(offset_nm) < rng.uniform(*DIAMETER_NM) / 2 * (1 + ROUGHNESS * lobes)
        # Particles that touched would hide more than one particle may.
        if not dust[first - 1 : first + sections + 1, outline].any():
            dust[first : first + sections] |= outline
