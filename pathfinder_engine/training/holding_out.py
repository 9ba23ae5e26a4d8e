"""Parts labelled volumes into neurons to learn from and neurons to be examined on."""

from dataclasses import dataclass, replace

import fastremap
import numpy as np

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.learning.tissue import OTHER, UNKNOWN
from pathfinder_engine.training.lesson import LabelledVolume, Lesson

HELD_OUT_EVERY = 5
FEWEST_NEURONS = 2 * HELD_OUT_EVERY


@dataclass(frozen=True)
class Block:
    image: Volume
    labels: np.ndarray  # As a `Tissue` has them. A neuron has one number in all blocks.
    supervoxels: np.ndarray | None = None  # A project's own.


def lesson_on(blocks: list[Block], lesson: Lesson) -> Lesson:
    def volume(block: Block, array: np.ndarray) -> Volume:
        return Volume.of_array(array, block.image.grid, block.image.box.start)

    given = {number: volume(it, it.supervoxels) for number, it in enumerate(blocks) if it.supervoxels is not None}
    return replace(
        lesson, volumes=[(it.image, volume(it, it.labels)) for it in blocks], supervoxels=given, are_partial=True
    )


def with_dense(blocks: list[Block], volumes: list[LabelledVolume]) -> list[Block]:
    """Add volumes in which every neuron is labelled."""
    blocks = list(blocks)
    for image, labels in volumes:
        numbers = fastremap.renumber(np.array(labels.read()))[0].astype(np.int32)
        taken = max((block.labels.max() for block in blocks), default=0)
        blocks.append(Block(image, np.where(numbers > 0, numbers + taken, 0)))
    return blocks


def hold_out(blocks: list[Block]) -> tuple[list[Block], list[Block]]:
    """Every fifth neuron by size is held out. Training knows nothing of those, not even where they end."""
    count = max(block.labels.max() for block in blocks) + 1
    voxels = np.sum([np.bincount(block.labels[block.labels > 0], minlength=count) for block in blocks], axis=0)
    by_size = np.argsort(-voxels, kind="stable")[: np.count_nonzero(voxels)]
    if len(by_size) < FEWEST_NEURONS:
        raise InputError(f"There are {len(by_size)} neurons to learn from, and at least {FEWEST_NEURONS} are needed.")
    is_held = np.zeros(count, bool)
    is_held[by_size[HELD_OUT_EVERY // 2 :: HELD_OUT_EVERY]] = True

    def hiding(is_hidden: np.ndarray, instead: int) -> list[Block]:
        masks = ((it.labels > 0) & is_hidden[np.maximum(it.labels, 0)] for it in blocks)
        shown = (replace(it, labels=np.where(mask, instead, it.labels)) for it, mask in zip(blocks, masks, strict=True))
        return [block for block in shown if block.labels.max() > 0]

    return hiding(is_held, UNKNOWN), hiding(~is_held, OTHER)
