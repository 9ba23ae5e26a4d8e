"""A residual convstack that classifies voxels. Class numbers count from 1, in the order of `spec.classes`."""

import numpy as np
import torch

from pathfinder_engine.core.geometry import Box
from pathfinder_engine.core.settings import Settings, Sides, VoxelSize
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.learning.checkpoint import Network
from pathfinder_engine.learning.convstack import ConvStack, ConvStackSpec
from pathfinder_engine.learning.device import mixed_precision


class SemanticSpec(Settings):
    voxel_size_nm: VoxelSize
    stack: ConvStackSpec
    crop: Sides  # For training.
    classes: tuple[str, ...]


class Semantic(Network):
    kind = "semantic"
    spec_type = SemanticSpec
    spec: SemanticSpec

    def __init__(self, spec: SemanticSpec) -> None:
        super().__init__(spec)
        self.stack = ConvStack(1, len(spec.classes), spec.stack)

    def forward(self, image: np.ndarray) -> torch.Tensor:
        return self.stack(torch.from_numpy(image).to(self.device)[:, None])

    @torch.inference_mode()
    def classify(self, image: Volume, box: Box) -> np.ndarray:
        """uint8 classes in `box` of a standardised image on this model's grid."""
        seen = box.grow(self.spec.stack.reach).intersect(image.box)
        with mixed_precision(self.device):
            logits = self(image.read(seen)[None])[0]
        return (logits[(..., *box.slices_in(seen))].argmax(dim=0) + 1).to(torch.uint8).cpu().numpy()
