"""The FFN: maps the image round a point, and an object's mask so far, to the mask's new logits.

The published one is a convstack on the image. Ours is a small U-Net that also reads the trunk's affinities.
"""

from typing import Self

import torch
from pydantic import model_validator

from pathfinder_engine.core.settings import Probability, Settings, Sides, VoxelSize
from pathfinder_engine.learning.checkpoint import Network
from pathfinder_engine.learning.convstack import ConvStack, ConvStackSpec
from pathfinder_engine.learning.replay import run_network
from pathfinder_engine.learning.trunk import OFFSETS, network_input
from pathfinder_engine.learning.unet import UNet, UNetSpec, check_divides


class FfnSpec(Settings):
    voxel_size_nm: VoxelSize
    field_of_view: Sides
    deltas: Sides
    body: ConvStackSpec | UNetSpec
    reads_trunk: bool = False
    additive: bool = False  # The output is added to the mask's logits, and does not replace them.
    pad: Probability  # Stands in for voxels that no step has seen.
    move_threshold: Probability
    seed_spacing: Sides
    # The mean and deviation by which an 8-bit image is scaled. Without them it is standardised by section.
    grey_levels: tuple[float, float] | None = None

    @model_validator(mode="after")
    def _fits_the_view(self) -> Self:
        if any(2 * delta >= side for delta, side in zip(self.deltas, self.field_of_view, strict=True)):
            raise ValueError("each delta must be under half of the field of view")
        if isinstance(self.body, UNetSpec):
            check_divides(self.body.stride, self.field_of_view)
        return self


class Ffn(Network):
    kind = "ffn"
    spec_type = FfnSpec
    spec: FfnSpec

    def __init__(self, spec: FfnSpec) -> None:
        super().__init__(spec)
        inputs = 2 + len(OFFSETS) * spec.reads_trunk
        self.body = UNet(inputs, 1, spec.body) if isinstance(spec.body, UNetSpec) else ConvStack(inputs, 1, spec.body)

    def forward(self, image: torch.Tensor, affinities: torch.Tensor, mask_logits: torch.Tensor) -> torch.Tensor:
        logits = self.body(network_input(image, affinities, mask_logits))[:, 0]
        return logits + mask_logits if self.spec.additive else logits

    def predict(
        self, image: torch.Tensor, affinities: torch.Tensor, mask_logits: torch.Tensor, float32: bool
    ) -> torch.Tensor:
        return run_network(self.forward, image, affinities, mask_logits, half=not float32)
