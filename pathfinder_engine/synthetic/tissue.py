"""Generates a block of tissue: its image, its reference labels, and supervoxels with planted errors."""

from dataclasses import dataclass

import cc3d
import numpy as np

from pathfinder_engine.core.geometry import Int3
from pathfinder_engine.core.labels import components, grow_labels
from pathfinder_engine.synthetic.cells import grow_cells
from pathfinder_engine.synthetic.neurites import grow_neurites
from pathfinder_engine.synthetic.packing import label_voxels, nearest_by_stamping, nearest_by_transform
from pathfinder_engine.synthetic.rendering import cover_with_dust, render
from pathfinder_engine.synthetic.space import GRID, Noise

MERGERS_PER_UM3 = 0.2
SMALLEST_PIECE_VOXELS = 40


@dataclass(frozen=True)
class SyntheticTissue:
    image: np.ndarray
    neurons: np.ndarray  # The reference. Glia and vessels have IDs too; myelin is 0.
    supervoxels: np.ndarray  # The reference with splits and mergers planted, and 0 under dust.
    merged_supervoxels: list[int]
    classes: np.ndarray  # uint8 `TissueClass` values, and 0 for extracellular space.
    dust: np.ndarray  # Where the image is hidden. `neurons` and `classes` carry on beneath.


def generate_tissue(shape: Int3, seed: int = 0, *, whole_cells: bool = False) -> SyntheticTissue:
    """A block on `GRID`. The same arguments give the same voxels.

    Plain tissue is short axons and dendrites. `whole_cells` makes them long, keeps them inside a slab, and adds
    somas, glia, vessels, myelin and dust, all of which a block of at least (48, 256, 256) holds.
    """
    rng = np.random.default_rng(seed)
    noise = Noise(shape, rng, coarse=whole_cells)
    if whole_cells:
        points, dust = grow_cells(shape, rng)
        nearest, inside = nearest_by_stamping(points, noise)
    else:
        points, dust = grow_neurites(GRID.corner_nm(shape), rng), np.zeros(shape, bool)
        nearest, inside = nearest_by_transform(points, noise)
    neurons, classes = label_voxels(points, nearest, inside)
    pieces = _connected_pieces(points["piece"].astype(np.uint32)[nearest], (neurons > 0) & ~dust)
    supervoxels, merged = _plant_mergers(pieces, neurons, rng)
    in_bouton = points["is_bouton"][nearest]
    del nearest, inside, pieces
    image = render(neurons, in_bouton, noise, classes if whole_cells else None)
    cover_with_dust(image, dust, rng)
    return SyntheticTissue(image, neurons, supervoxels, merged, classes, dust)


def _connected_pieces(planted: np.ndarray, visible: np.ndarray) -> np.ndarray:
    return grow_labels(components(planted * visible, SMALLEST_PIECE_VOXELS), 1, visible)


def _plant_mergers(pieces: np.ndarray, neurons: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, list[int]]:
    sizes = np.bincount(pieces.ravel())
    neuron_of = np.zeros(len(sizes), np.uint32)
    neuron_of[pieces] = neurons
    pairs = sorted(
        (int(a), int(b))
        for (a, b), faces in cc3d.contacts(pieces, connectivity=6, surface_area=False).items()
        if faces > 60 and neuron_of[a] != neuron_of[b] and all(4000 < sizes[piece] < 25000 for piece in (a, b))
    )
    wanted = np.ceil(MERGERS_PER_UM3 * pieces.size * GRID.voxel_volume_nm3 / 1e9)
    renamed = np.arange(len(sizes), dtype=np.uint32)
    merged: list[int] = []
    for a, b in rng.permutation(pairs).tolist():
        if len(merged) < wanted and not {renamed[a], renamed[b]} & set(merged):
            renamed[b] = a
            merged.append(a)
    return renamed[pieces], merged
