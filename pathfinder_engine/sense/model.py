"""The SENSE network: extends a prompt to the mask of its neuron in the whole field of view.

The published one is a large U-Net on the image. Ours is a light head that also reads the trunk's cached affinities.
"""

from functools import cached_property
from typing import Self

import numpy as np
import torch
from pydantic import PositiveInt, model_validator

from pathfinder_engine.core.settings import Probability, Settings, Sides, VoxelSize
from pathfinder_engine.learning.checkpoint import Network
from pathfinder_engine.learning.replay import run_network
from pathfinder_engine.learning.trunk import OFFSETS, network_input
from pathfinder_engine.learning.unet import UNet, UNetSpec, check_divides
from pathfinder_engine.sense.swish_unet import SwishUNet, SwishUNetSpec

# Less weighted volume than this says nothing about a supervoxel.
LEAST_WEIGHT = 0.5
# The deviation of the weighting, as a share of the field of view.
CENTRE_SPREAD = 0.2


class SenseSpec(Settings):
    voxel_size_nm: VoxelSize
    field_of_view: Sides
    unet: UNetSpec | SwishUNetSpec
    reads_trunk: bool = True
    # The prompt is the segment within this sphere, as probabilities. Without one, it is the whole mask in view.
    prompt_radius_voxels: PositiveInt | None = None
    # Overlap counts the voxels above this. Without it, overlap is the mean probability, weighted towards the centre.
    mask_threshold: Probability | None = None

    @model_validator(mode="after")
    def _fits_the_view(self) -> Self:
        check_divides(self.unet.stride, self.field_of_view)
        return self


class Sense(Network):
    kind = "sense"
    spec_type = SenseSpec
    spec: SenseSpec

    def __init__(self, spec: SenseSpec) -> None:
        super().__init__(spec)
        inputs = 2 + len(OFFSETS) * spec.reads_trunk
        self.unet = UNet(inputs, 1, spec.unet) if isinstance(spec.unet, UNetSpec) else SwishUNet(inputs, spec.unet)
        # Where the network is told of the segment.
        prompted = self._squared_distances((1, 1, 1)) <= (spec.prompt_radius_voxels or np.inf) ** 2
        self.prompted = torch.nn.Buffer(torch.from_numpy(prompted), persistent=False)

    def forward(self, image: torch.Tensor, affinities: torch.Tensor, segment: torch.Tensor) -> torch.Tensor:
        """Logits, from a (batch, z, y, x) image and mask of the segment."""
        return self.logits(self.scene(image, affinities), segment)

    def scene(self, image: torch.Tensor, affinities: torch.Tensor) -> torch.Tensor:
        """The input with its channels last and the prompt left blank. Made once for a block, it serves every query."""
        return network_input(image, affinities, torch.zeros_like(image)).movedim(1, -1)

    def logits(self, scenes: torch.Tensor, segment: torch.Tensor) -> torch.Tensor:
        """Writes the prompts into `scenes`."""
        is_local = self.spec.prompt_radius_voxels
        scenes[..., -1] = torch.where(self.prompted, 0.05 + 0.9 * segment, 0.5) if is_local else 2.0 * segment
        return self.unet(scenes.movedim(-1, 1))[:, 0]

    def masks(self, scenes: torch.Tensor, segment: torch.Tensor) -> torch.Tensor:
        probabilities, threshold = run_network(self.logits, scenes, segment).sigmoid(), self.spec.mask_threshold
        return (probabilities > threshold).float() if threshold else probabilities

    def coverage(self, numbers: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The labels in view, the mask's weighted sum over each, and each one's weighted volume in view."""
        flat = numbers.ravel()
        weight, covered = np.bincount(flat, self._weights), np.bincount(flat, self._weights * mask.ravel())
        seen = 1 + np.flatnonzero(weight[1:] >= LEAST_WEIGHT)
        return seen, covered[seen], weight[seen]

    @cached_property
    def _weights(self) -> np.ndarray:
        spread = np.inf if self.spec.mask_threshold else CENTRE_SPREAD
        return np.exp(-self._squared_distances(self.spec.field_of_view) / (2 * spread**2)).ravel()

    def _squared_distances(self, units: Sides) -> np.ndarray:
        sides = self.spec.field_of_view
        axes = zip(np.indices(sides, sparse=True), sides, units, strict=True)
        return np.asarray(sum(np.square((along - side // 2) / unit) for along, side, unit in axes))
