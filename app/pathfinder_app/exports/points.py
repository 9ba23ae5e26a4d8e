"""The table of imported points."""

from collections.abc import Iterator
from pathlib import Path

from pathfinder_app.exports.snapshot import Snapshot
from pathfinder_app.exports.tables import write_rows
from pathfinder_app.names import Landmark
from pathfinder_app.storage.landmarks import read_landmarks


def write_points(path: Path, snapshot: Snapshot) -> int:
    """Write each imported point in x,y,z voxels, with its supervoxel and neuron. Return the row count."""
    return write_rows(path, ("kind", "x", "y", "z", "supervoxel_id", "neuron_id"), _generate_rows(snapshot))


def _generate_rows(snapshot: Snapshot) -> Iterator[list[object]]:
    dataset = snapshot.dataset
    dataset.require_segmentation()
    for kind in Landmark:
        voxels_zyx = dataset.grid.voxel_at(read_landmarks(snapshot.project.database, kind))
        supervoxel_ids = dataset.segmentation[0].values_at(voxels_zyx).tolist()
        for voxel_zyx, supervoxel_id in zip(voxels_zyx.tolist(), supervoxel_ids, strict=True):
            ids = [supervoxel_id, snapshot.graph.neuron_of(supervoxel_id)] if supervoxel_id else [None, None]
            yield [kind, *voxel_zyx[::-1], *ids]
