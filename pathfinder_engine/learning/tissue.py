"""Labelled tissue for training, held in memory on a model's grid."""

from dataclasses import dataclass

import fastremap
import numpy as np

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.geometry import Grid
from pathfinder_engine.core.model_input import ModelInput
from pathfinder_engine.core.volume import Volume

SMALLEST_SIDE = 8
# Where only some neurons are known: tissue that is none of them, and tissue that may be any.
OTHER, UNKNOWN = -1, -2


@dataclass(frozen=True)
class Tissue:
    image: np.ndarray  # Standardised float32.
    labels: np.ndarray  # int32 neurons (or classes), numbered from 1; 0 is outside every neuron. Or OTHER or UNKNOWN.
    supervoxels: np.ndarray | None = None  # A project's own, numbered from 1, to learn from in place of made-up ones.


def tissues_on_grid(
    image: Volume, labels: Volume, grid: Grid, are_classes: bool = False, are_partial: bool = False
) -> list[Tissue]:
    """Resample a labelled volume, without padding or inverted contrast. An isotropic one is cut along each axis.

    Classes and partial labels are already numbered as a `Tissue` has them.
    """
    if (image.box.shape, image.grid) != (labels.box.shape, labels.grid):
        raise InputError("Each training image and its labels must have the same shape and voxel size.")
    raw, neurons = image.read(), np.array(labels.read())
    if not (are_classes or are_partial):
        neurons = fastremap.renumber(neurons)[0]
    neurons = neurons.astype(np.int32)
    if not are_partial and np.count_nonzero(fastremap.unique(neurons)) < 2:
        raise InputError(f"Training labels must hold at least two {'classes' if are_classes else 'neurons'}.")
    tissues = []
    for axis in range(3 if image.grid.is_isotropic else 1):
        model_input = ModelInput([Volume.of_array(raw, image.grid).rolled(axis)])
        model_input.require_tissue()
        standardised = model_input.get_standardized_image(grid)
        if min(standardised.box.shape) < SMALLEST_SIDE:
            raise InputError(f"A training volume must span {SMALLEST_SIDE} model voxels along every axis.")
        turned_labels = model_input.resample_labels(Volume.of_array(neurons, image.grid).rolled(axis), grid)
        imaged_labels = model_input.region.clear_margins(turned_labels).read(standardised.box)
        tissues.append(Tissue(np.ascontiguousarray(standardised.read()), np.ascontiguousarray(imaged_labels)))
    return tissues


def pick_by_size(sizes: list[int], rng: np.random.Generator) -> int:
    return int(rng.choice(len(sizes), p=np.divide(sizes, sum(sizes))))
