"""SHAPE queries on demand, for tracing. Surfaces are sampled on the spot, so they need no precompute."""

from dataclasses import dataclass

import fastremap
import numpy as np

from pathfinder_engine.core.geometry import Box
from pathfinder_engine.core.settings import ShapeSettings
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.shape.model import ShapeNet
from pathfinder_engine.shape.scoring import score_unions
from pathfinder_engine.shape.surface import Surfaces, sample_faces


@dataclass(frozen=True)
class ShapeProbe:
    network: ShapeNet
    settings: ShapeSettings
    labels: Volume  # On the network's grid.

    def __call__(self, supervoxel: int, candidates: list[int], centres_nm: np.ndarray) -> np.ndarray:
        """How plausible a supervoxel looks together with each candidate, round its centre."""
        grid, spec = self.labels.grid, self.network.spec
        voxels = grid.voxel_at(centres_nm)
        box = Box.of_shape(np.ptp(voxels, axis=0) + 1, voxels.min(axis=0))
        box = box.grow(grid.voxels_spanning(spec.radius_nm)).intersect(self.labels.box)
        numbers = {supervoxel: 1} | {candidate: number for number, candidate in enumerate(candidates, 2)}
        parts = fastremap.remap(fastremap.mask_except(self.labels.read(box), list(numbers)), numbers | {0: 0})
        faces = sample_faces(parts.astype(np.uint16), box, grid, spec.points_per_um2, np.random.default_rng(0))
        unions = np.array([(1, numbers[candidate]) for candidate in candidates])
        surfaces, origin_nm = Surfaces(faces), grid.corner_nm(self.labels.box.start)
        return score_unions(self.network, self.settings, surfaces, unions, centres_nm, origin_nm)["plausibility"]
