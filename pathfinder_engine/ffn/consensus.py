"""Oversegmentation consensus: two voxels stay together only if every segmentation has them together."""

from collections.abc import Sequence
from functools import reduce

import fastremap
import numpy as np

from pathfinder_engine.core.labels import without_small


def consensus(segmentations: Sequence[np.ndarray], smallest_voxels: int) -> np.ndarray:
    """The first segmentation's background stays background; a later one's only splits. Small pieces are dropped."""

    def split(labels: np.ndarray, other: np.ndarray) -> np.ndarray:
        pairs = np.where(labels > 0, labels.astype(np.uint64) << np.uint64(32) | other, np.uint64(0))
        return without_small(fastremap.renumber(pairs, in_place=True)[0].astype(np.uint32), smallest_voxels)

    return reduce(split, segmentations)
