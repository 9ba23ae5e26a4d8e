"""Trains the semantic model on tissue whose labels are class numbers, with 0 for unknown."""

import numpy as np
import torch
from torch.nn import functional

from pathfinder_engine.core.geometry import Box
from pathfinder_engine.core.table import rows_by_key
from pathfinder_engine.learning.augment import degrade
from pathfinder_engine.learning.loop import BatchLoss, TrainingRun
from pathfinder_engine.learning.tissue import Tissue
from pathfinder_engine.semantic.model import Semantic


def semantic_loss(network: Semantic, tissues: list[Tissue], run: TrainingRun) -> BatchLoss:
    """Crops are centred on each class equally often, and rare classes weigh more within them."""
    places: dict[int, list[tuple[Tissue, np.ndarray]]] = {}
    voxels = np.ones(len(network.spec.classes))
    for tissue in tissues:
        for number, own in rows_by_key(tissue.labels.ravel()).items():
            if number:
                places.setdefault(number, []).append((tissue, own))
                voxels[number - 1] += len(own)
    weights = torch.from_numpy(voxels**-0.3).float().to(run.device)
    # Crops stay inside the tissue, so that the network meets padding only at their edges.
    shape = np.min([network.spec.crop, *(tissue.labels.shape for tissue in tissues)], axis=0)

    def example(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        holders = places[rng.choice(list(places))]
        tissue, own = holders[rng.integers(len(holders))]
        centre, whole = np.unravel_index(rng.choice(own), tissue.labels.shape), Box.of_shape(tissue.labels.shape)
        crop = Box.of_shape(shape, np.clip(centre - shape // 2, 0, whole.shape - shape)).slices_in(whole)
        flips = tuple(np.flatnonzero(rng.random(3) < 0.5).tolist())
        return degrade(np.flip(tissue.image[crop], flips), rng), np.flip(tissue.labels[crop], flips)

    def batch_loss(rng: np.random.Generator) -> torch.Tensor:
        images, classes = map(np.stack, zip(*(example(rng) for _ in range(run.batch_size)), strict=True))
        targets = torch.from_numpy(classes).long().to(run.device) - 1
        return functional.cross_entropy(network(images), targets, weights, ignore_index=-1)

    return batch_loss
