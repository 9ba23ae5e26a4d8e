"""Resolves the supervoxel IDs of an imported table to those of a project, whose box and cuts may be different."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from pathfinder_app.review.cut_tree import CutTree
from pathfinder_engine.core.cuts import CHILD_IDS
from pathfinder_engine.core.index import SegmentIndex


class IdResolver:
    """A resolved ID is a supervoxel of the source or a child of an active cut, and may have been cut since."""

    def __init__(self, source_index: SegmentIndex, cuts: CutTree) -> None:
        self._index, self.cuts = source_index, cuts
        self._child_ids = np.array([child for cut in cuts.standing.values() for child in cut.children], np.uint64)

    def resolve_ids(self, ids: np.ndarray, source_ids: np.ndarray | None) -> np.ndarray:
        """Return `ids` with 0 for each supervoxel that the project lacks."""
        is_source = self._index.ids[np.searchsorted(self._index.ids, ids).clip(max=len(self._index.ids) - 1)] == ids
        is_child = np.isin(ids, self._child_ids)
        root_ids = np.array([self.cuts.root(child) for child in ids[is_child].tolist()], np.uint64)
        if source_ids is None:
            # A child outside CHILD_IDS may have an ID that the source uses beyond the project's box. A table that also
            # lists its original supervoxel describes the source.
            is_child[is_child.nonzero()] = (ids[is_child] >= CHILD_IDS.start) | ~np.isin(root_ids, ids[is_source])
        else:
            is_child[is_child.nonzero()] = root_ids == source_ids[is_child]
            is_source &= source_ids == ids
        return np.where(is_source | is_child, ids, np.uint64(0))

    def resolve_members(
        self, ids: np.ndarray, source_ids: np.ndarray | None, neuron_labels: np.ndarray
    ) -> tuple[np.ndarray, set[int]]:
        """Resolve IDs whose neurons are known. Return them, and the source supervoxels of the missing cuts.

        The children of a cut that the project lacks resolve to their source supervoxel if they are all in one neuron.
        Otherwise that supervoxel would join different neurons, so they resolve to 0 and the cut is reported as missing.
        """
        resolved_ids = self.resolve_ids(ids, source_ids)
        missing_cut_ids: set[int] = set()
        if source_ids is None:
            return resolved_ids, missing_cut_ids
        rows_by_source = defaultdict(list)
        for row in np.flatnonzero(source_ids != ids).tolist():
            rows_by_source[int(source_ids[row])].append(row)
        for source_id, rows in rows_by_source.items():
            if resolved_ids[rows].all() or source_id not in self._index:
                continue
            if len(set(ids[rows])) > 1 and len(set(neuron_labels[rows])) == 1:
                resolved_ids[rows] = source_id
            else:
                missing_cut_ids.add(source_id)
        return resolved_ids, missing_cut_ids

    def get_current_ids(self, resolved_id: int) -> Iterator[int]:
        """Yield the supervoxel itself or, if it is cut, all its current descendants."""
        if cut := self.cuts.standing.get(resolved_id):
            for child in cut.children:
                yield from self.get_current_ids(child)
        else:
            yield resolved_id
