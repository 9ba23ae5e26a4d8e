"""The supervoxels, neurons and notes round a point, found without looking at the rest of the volume."""

from functools import cached_property, lru_cache

import numpy as np
from scipy.spatial import KDTree

from pathfinder_app.names import Action
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.review.marks import marks_of
from pathfinder_app.storage.edits import Edit, Mark
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.geometry import Float3


class Nearby:
    def __init__(self, base: Dataset) -> None:
        self._base, self._notes = base, lru_cache(3)(_notes_with_tree)

    @cached_property
    def _tree(self) -> KDTree:
        """Over one point of each imported supervoxel in each block that it crosses."""
        return KDTree(self._base.grid.centre_nm(self._base.index.pieces["anchor"]), balanced_tree=False)

    def roots(self, point_nm: Float3, limit: int) -> list[int]:
        """Nearest first."""
        ids = self._base.index.pieces["id"]
        _, rows = self._tree.query(point_nm, k=np.arange(1, min(limit, len(ids)) + 1))
        return list(dict.fromkeys(ids[rows].tolist()))

    def notes(self, ledger: Ledger, point_nm: Float3, limit: int) -> list[tuple[Edit, Mark]]:
        """With the lock held."""
        notes, tree = self._notes(ledger, ledger.marks_revision)
        _, rows = tree.query(point_nm, k=np.arange(1, limit + 1))
        return [notes[row] for row in rows if row < len(notes)]


def _notes_with_tree(ledger: Ledger, _: int) -> tuple[list[tuple[Edit, Mark]], KDTree]:
    notes = list(marks_of(ledger, Action.NOTE))
    return notes, KDTree(np.reshape([mark.point_nm for _, mark in notes], (-1, 3)))


def neurons_among(roots: list[int], ledger: Ledger) -> dict[int, list[int]]:
    """Each neuron's ID, and those of its other supervoxels that are, or are pieces of, these roots."""
    cuts, groups = ledger.cuts, dict[int, list[int]]()
    for root in roots:
        for supervoxel in filter(cuts.exists, cuts.family(root)) if root in cuts.standing else (root,):
            others = groups.setdefault(neuron := ledger.graph.neuron_of(supervoxel), [])
            others += [supervoxel] if supervoxel != neuron else []
    return groups
