"""Trains the trunk on dense affinities."""

import numpy as np
import torch
from torch.nn import functional

from pathfinder_engine.learning.augment import degrade, warped_crop, with_myelin
from pathfinder_engine.learning.loading import BatchLoader
from pathfinder_engine.learning.loop import BatchLoss, TrainingRun
from pathfinder_engine.learning.tissue import UNKNOWN, Tissue, pick_by_size
from pathfinder_engine.learning.trunk import OFFSETS, Trunk

CPU_CROP_SHAPE, GPU_CROP_SHAPE = (12, 80, 80), (16, 96, 96)
BOUNDARY_WEIGHT = 1.5
MYELIN_SHARE = 0.08


def affinity_targets(labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Targets and weights for (batch, z, y, x) labels. An edge that leaves the crop or is not known has no weight."""
    targets = torch.zeros((len(labels), len(OFFSETS), *labels.shape[1:]), device=labels.device)
    weights = torch.zeros_like(targets)
    for channel, offset in enumerate(OFFSETS):
        here = (slice(None), *(slice(0, side - step) for side, step in zip(labels.shape[1:], offset, strict=True)))
        there = (slice(None), *(slice(step, None) for step in offset))
        lower, higher = torch.minimum(labels[here], labels[there]), torch.maximum(labels[here], labels[there])
        joined = (lower == higher) & (lower > 0)
        targets[:, channel][here] = joined.float()
        weights[:, channel][here] = torch.where(joined, 1.0, BOUNDARY_WEIGHT) * ((lower > UNKNOWN) & (higher >= 0))
    return targets, weights


def trunk_loss(trunk: Trunk, tissues: list[Tissue], run: TrainingRun) -> BatchLoss:
    sizes = [tissue.labels.size for tissue in tissues]
    crop_shape = GPU_CROP_SHAPE if run.device.type == "cuda" else CPU_CROP_SHAPE

    def sample_example(rng: np.random.Generator) -> list[np.ndarray]:
        crop = warped_crop(tissues[pick_by_size(sizes, rng)], crop_shape, rng)
        if rng.random() < MYELIN_SHARE:
            crop = with_myelin(crop, 1, rng)
        return [degrade(crop.image, rng), crop.labels]

    loader = BatchLoader(sample_example, run.device)

    def batch_loss(rng: np.random.Generator) -> torch.Tensor:
        images, labels = loader.load_batch(run.batch_size, rng)
        return functional.binary_cross_entropy_with_logits(trunk(images), *affinity_targets(labels))

    return batch_loss
