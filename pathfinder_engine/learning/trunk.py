"""The image trunk: the one network that looks at the whole image. Later stages read its cached affinities.

Affinity channel `c` at voxel `v` is the probability that `v` and `v + OFFSETS[c]` lie in one neuron.
It is cached as uint8, with 255 for certainty.
"""

from typing import Literal

import numpy as np
import torch

from pathfinder_engine.core.geometry import Box, int3
from pathfinder_engine.core.settings import Settings, VoxelSize
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.learning.checkpoint import Network
from pathfinder_engine.learning.device import mixed_precision, on_device, within_memory
from pathfinder_engine.learning.unet import UNet, UNetSpec

OFFSETS = ((1, 0, 0), (0, 1, 0), (0, 0, 1), (2, 0, 0), (0, 4, 0), (0, 0, 4))
# Windows are fixed in space, so that an affinity does not depend on the block size of the run.
WINDOW = (48, 192, 192)
HALO = (4, 16, 16)


class TrunkSpec(Settings):
    voxel_size_nm: VoxelSize
    normalisation: Literal["section"] = "section"
    unet: UNetSpec


class Trunk(Network):
    kind = "trunk"
    spec_type = TrunkSpec
    spec: TrunkSpec

    def __init__(self, spec: TrunkSpec) -> None:
        super().__init__(spec)
        self.unet = UNet(1, len(OFFSETS), spec.unet)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.unet(image[:, None])

    @torch.inference_mode()
    def affinities(self, image: Volume, window: Box) -> np.ndarray:
        """Affinities in `window` of a standardised image on this model's grid."""
        seen = window.grow(HALO).intersect(image.box)
        padding = int3(-np.array(seen.shape) % self.spec.unet.stride)
        voxels = np.pad(image.read(seen), [(0, extra) for extra in padding], mode="symmetric")

        def predict(batch: torch.Tensor) -> torch.Tensor:
            with mixed_precision(self.device):
                logits = self(batch)[(..., *window.slices_in(seen))]
            return logits.sigmoid().mul_(255).round_().to(torch.uint8).contiguous()

        return within_memory(predict, on_device(voxels[None], self.device))[0].cpu().numpy()


def network_input(image: torch.Tensor, affinities: torch.Tensor, prompt: torch.Tensor) -> torch.Tensor:
    """What a prompted network reads. `affinities` is uint8 (batch, channel, z, y, x), and may have no channels."""
    return torch.cat((image[:, None], affinities.div(127.5).sub_(1), prompt[:, None]), dim=1)
