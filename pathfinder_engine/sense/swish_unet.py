"""The published SENSE network: a residual U-Net with swish activations and no normalisation."""

import torch
from pydantic import PositiveInt
from torch import nn
from torch.nn import functional

from pathfinder_engine.core.geometry import Int3, int3
from pathfinder_engine.core.settings import Settings


class SwishUNetSpec(Settings):
    level_widths: tuple[PositiveInt, ...]  # Each level halves every side.

    @property
    def stride(self) -> Int3:
        return int3([2 ** len(self.level_widths)] * 3)


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        first, second = nn.Conv3d(inputs, outputs, 3, padding=1), nn.Conv3d(outputs, outputs, 3, padding=1)
        self.residual = nn.Sequential(nn.SiLU(), first, nn.SiLU(), second)
        self.skip = nn.Identity() if inputs == outputs else nn.Conv3d(inputs, outputs, 1)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if min(features.shape[2:]) > 2:
            return self.residual(features) + self.skip(features)
        # On the CPU, bfloat16 gradients of a kernel that is wider than its input come out wrong (PyTorch 2.13).
        with torch.autocast(features.device.type, enabled=False):
            return self.residual(features.float()) + self.skip(features.float())


class SwishUNet(nn.Module):
    def __init__(self, inputs: int, spec: SwishUNetSpec) -> None:
        super().__init__()
        widths = spec.level_widths
        self.embed = nn.Conv3d(inputs, widths[0], 1)
        self.before_pool = nn.ModuleList(
            nn.Sequential(_Block(before, width), _Block(width, width), _Block(width, width), nn.SiLU())
            for before, width in zip((widths[0], *widths), widths, strict=False)
        )
        self.after_pool = nn.ModuleList(nn.Sequential(nn.SiLU(), _Block(width, width)) for width in widths)
        self.middle = nn.Sequential(_Block(widths[-1], widths[-1]), _Block(widths[-1], widths[-1]))
        rising = widths[::-1]
        self.up = nn.ModuleList(
            nn.Sequential(_Block(below + width, width), nn.Upsample(scale_factor=2), _Block(width, 2 * width))
            for below, width in zip((rising[0], *(2 * width for width in rising)), rising, strict=False)
        )
        self.logits = nn.Sequential(nn.SiLU(), nn.Conv3d(2 * widths[0], 1, 3, padding=1))
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        features, skips = self.embed(features.contiguous(memory_format=torch.channels_last_3d)), []
        for before, after in zip(self.before_pool, self.after_pool, strict=True):
            skips.append(functional.avg_pool3d(before(features).float(), 2))
            features = after(skips[-1])
        features = self.middle(features)
        for level in self.up:
            features = level(torch.cat([features, skips.pop()], dim=1))
        return self.logits(features).float()
