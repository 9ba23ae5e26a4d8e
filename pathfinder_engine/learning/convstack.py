"""The residual stack of 3 x 3 x 3 convolutions that the FFN and the semantic model are made of."""

import torch
from pydantic import PositiveInt
from torch import nn
from torch.nn import functional

from pathfinder_engine.core.settings import Settings
from pathfinder_engine.learning.convolution import Convolution


class ConvStackSpec(Settings):
    features: PositiveInt
    blocks: PositiveInt  # After the stem, which has two convolutions as each block does.
    layer_norm: bool = False

    @property
    def reach(self) -> int:
        """How many voxels away an output can see."""
        return 2 * (self.blocks + 1)


class _ChannelNorm(nn.LayerNorm):
    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return super().forward(features.movedim(1, -1)).movedim(-1, 1)


class ConvStack(nn.Module):
    """Maps (batch, inputs, z, y, x) to logits of the same size."""

    def __init__(self, inputs: int, outputs: int, spec: ConvStackSpec) -> None:
        super().__init__()
        width = spec.features
        self.firsts = nn.ModuleList(
            Convolution(before, width, (3, 3, 3)) for before in [inputs, *[width] * spec.blocks]
        )
        self.seconds = nn.ModuleList(Convolution(width, width, (3, 3, 3)) for _ in self.firsts)
        self.norms = nn.ModuleList(
            _ChannelNorm(width, eps=1e-6) if spec.layer_norm else nn.Identity() for _ in range(spec.blocks + 2)
        )
        self.logits = Convolution(width, outputs, (1, 1, 1))
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        features = self.firsts[0](features.contiguous(memory_format=torch.channels_last_3d))
        features = self.seconds[0](self.norms[0](features).relu_())
        for block in range(1, len(self.firsts)):
            hidden = self.firsts[block](functional.relu(self.norms[block](features)), relu=True)
            features = self.seconds[block](hidden, features)
        # Rounding this cheap layer would shift every logit one way, and a flood adds that up from step to step.
        with torch.autocast(features.device.type, enabled=False):
            return self.logits(self.norms[-1](features).to(self.logits.weight.dtype).relu())
