"""Training tissue as new tissue would reach a model: warped, degraded, and seen through the trunk."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pathfinder_engine.core.geometry import Int3, int3
from pathfinder_engine.core.progress import Progress
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.learning.augment import degrade, warped_crop, with_myelin
from pathfinder_engine.learning.loading import map_in_workers
from pathfinder_engine.learning.tissue import Tissue
from pathfinder_engine.learning.trunk import OFFSETS, WINDOW, Trunk

LARGEST_VIEW = (72, 208, 208)
MYELIN_SHARE = 0.4  # Of the views of that size.


@dataclass(frozen=True)
class View:
    image: np.ndarray
    labels: np.ndarray
    affinities: np.ndarray  # With no channels for a model that does not read the trunk.
    supervoxels: np.ndarray | None


def degraded_views(
    tissues: list[Tissue],
    trunk: Trunk | None,
    views: int,
    rng: np.random.Generator,
    progress: Progress,
    worker_count: int = 0,
) -> Iterator[View]:
    """Random blocks of each tissue, as many as would cover it `views` times.

    The trunk has been fitted to this tissue. Degrading it brings the affinities closer to those of new tissue.
    """
    blocks = []
    for tissue in tissues:
        shape = int3(np.minimum(tissue.labels.shape, LARGEST_VIEW))
        blocks += [(tissue, shape)] * round(views * tissue.labels.size / np.prod(shape))
    for done, block in enumerate(map_in_workers(_augment_block, blocks, rng, worker_count)):
        progress("Preparing the training tissue", done, len(blocks))
        yield view_of(block, trunk)
    progress("Preparing the training tissue", 1, 1)


def _augment_block(source: tuple[Tissue, Int3], rng: np.random.Generator) -> Tissue:
    """Warp and degrade a random block of the given z,y,x shape."""
    tissue, shape = source
    block = warped_crop(tissue, shape, rng)
    if rng.random() < MYELIN_SHARE * np.prod(shape) / np.prod(LARGEST_VIEW):
        block = with_myelin(block, 2, rng)
    return replace(block, image=degrade(block.image, rng))


def view_of(tissue: Tissue, trunk: Trunk | None) -> View:
    affinities = np.empty((len(OFFSETS) if trunk else 0, *tissue.image.shape), np.uint8)
    if trunk:
        volume = Volume.of_array(tissue.image, trunk.grid)
        for tile in volume.box.tiles(volume.box.even_tile_shape(WINDOW)):
            affinities[(..., *tile.slices_in(volume.box))] = trunk.affinities(volume, tile)
    return View(tissue.image, tissue.labels, affinities, tissue.supervoxels)
