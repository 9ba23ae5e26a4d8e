"""What a click means: a supervoxel, and a point inside it."""

from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np

from pathfinder_app.review.ledger import Ledger
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.errors import NotFoundError
from pathfinder_engine.core.geometry import Float3, float3
from pathfinder_engine.core.labels import nearest_voxel_where

# A mesh lies on its voxels' faces, and is simplified.
MESH_SLACK_NM = 120.0


class Click(NamedTuple):
    point_nm: Float3
    neuron: int | None = None  # For a click on a mesh, any supervoxel of its neuron.


class Place(NamedTuple):
    supervoxel: int
    point_nm: Float3


def place_of(click: Click, ledger: Ledger, dataset: Dataset, lock: AbstractContextManager[object]) -> Place:
    if click.neuron is None:
        return Place(dataset.supervoxel_at(click.point_nm), click.point_nm)
    with lock:
        members = ledger.members(ledger.cuts.today(click.neuron))

    def is_member(ids: np.ndarray) -> np.ndarray:
        return np.isin(ids, np.array(list(members & {*np.unique(ids).tolist()}), np.uint64))

    voxel = nearest_voxel_where(dataset.segmentation[0], is_member, np.array(click.point_nm), MESH_SLACK_NM)
    if voxel is None:
        raise NotFoundError("That point is not on the neuron.")
    point_nm = float3(dataset.grid.centre_nm(voxel))
    return Place(dataset.supervoxel_at(point_nm), point_nm)
