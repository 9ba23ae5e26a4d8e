"""Runs SHAPE on unions of segments, averaging over point samples and rotations."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

from pathfinder_engine.core.settings import ShapeSettings
from pathfinder_engine.core.table import Table
from pathfinder_engine.learning.device import fitting, on_device, within_memory
from pathfinder_engine.shape.clouds import pool_of
from pathfinder_engine.shape.model import ShapeNet
from pathfinder_engine.shape.surface import Surfaces

BYTES_PER_DISTANCE = 12  # Those from the first anchors to all the points take the most memory.


def batch_size(network: ShapeNet, settings: ShapeSettings) -> int:
    return fitting(
        network.device, BYTES_PER_DISTANCE * network.spec.points * network.spec.anchors[0], settings.batch_size
    )


def score_unions(
    network: ShapeNet,
    settings: ShapeSettings,
    surfaces: Surfaces,
    unions: np.ndarray,
    centres_nm: np.ndarray,
    origin_nm: np.ndarray,
) -> Table:
    """Each row of segments' (0 for none) mean `plausibility` round its centre, and its `deviation` by rotation.

    Samples are seeded by the position relative to `origin_nm`, the corner of the tissue, which padding may move.
    """

    def clouds() -> Iterator[np.ndarray]:
        for union, centre_nm in zip(unions.tolist(), centres_nm, strict=True):
            members = sorted({*union} - {0})
            parts = surfaces.around(members, centre_nm, network.spec.radius_nm)
            # A question's own seed makes its answer independent of what else is asked.
            rng = np.random.default_rng((*members, *np.abs(centre_nm - origin_nm).astype(int).tolist()))
            yield from (pool_of(parts, network.spec, rng) for _ in range(settings.samples))

    waiting, batches = clouds(), [np.zeros((0, settings.rotations), np.float32)]
    predict = partial(network.plausibility, rotations=settings.rotations)
    size = batch_size(network, settings)
    while batch := list(itertools.islice(waiting, size)):
        batches.append(within_memory(predict, on_device(np.stack(batch), network.device)).cpu().numpy())
    scores = np.concatenate(batches).reshape(len(unions), settings.samples, settings.rotations)
    return {"plausibility": scores.mean(axis=(1, 2)), "deviation": scores.std(axis=2).mean(axis=1)}
