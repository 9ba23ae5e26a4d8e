"""Imported somas, and the neurons that hold them today."""

from collections import Counter

import numpy as np

from pathfinder_app.review.ledger import Ledger
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.geometry import float3


class Somas:
    def __init__(self, ledger: Ledger, base: Dataset, points_nm: np.ndarray) -> None:
        ids = base.segmentation[0].values_at(base.grid.voxel_at(points_nm)).tolist() if len(points_nm) else []
        self.points = [(it, float3(point_nm)) for it, point_nm in zip(ids, points_nm, strict=True) if it]
        self._ledger, self._counted = ledger, (-1, Counter[int]())

    def supervoxels(self) -> list[int]:
        return list(self._by_supervoxel)

    def neurons(self) -> set[int]:
        return {self._ledger.graph.neuron_of(supervoxel) for supervoxel in self._by_supervoxel}

    def count(self, supervoxel: int) -> int:
        """In its neuron."""
        counts = self._by_supervoxel
        return sum(counts[member] for member in counts.keys() & self._ledger.members(supervoxel))

    @property
    def _by_supervoxel(self) -> Counter[int]:
        cuts = self._ledger.cuts
        if self._counted[0] != cuts.revision:
            self._counted = cuts.revision, Counter(cuts.today(*place) for place in self.points)
        return self._counted[1]
