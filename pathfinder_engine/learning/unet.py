"""A small residual U-Net for anisotropic EM."""

from functools import reduce
from typing import Self

import numpy as np
import torch
from pydantic import PositiveInt, model_validator
from torch import nn
from torch.nn import functional

from pathfinder_engine.core.geometry import Int3, int3
from pathfinder_engine.core.settings import Settings, Sides
from pathfinder_engine.learning.convolution import Convolution, finished


class UNetSpec(Settings):
    widths: tuple[PositiveInt, ...]
    pools: tuple[Sides, ...]
    flat_levels: int  # This many of the finest levels convolve within sections only.

    @model_validator(mode="after")
    def _levels_are_joined(self) -> Self:
        if not 0 < len(self.pools) == len(self.widths) - 1:
            raise ValueError("there must be one pool between each pair of widths")
        return self

    @property
    def stride(self) -> Int3:
        return int3(np.prod(self.pools, axis=0))


def check_divides(stride: Int3, field_of_view: Int3) -> None:
    if np.mod(field_of_view, stride).any():
        raise ValueError(f"the field of view must be a multiple of {stride}")


class _Layer(nn.Sequential):
    """A convolution, its normalisation and a ReLU."""

    def __init__(self, inputs: int, outputs: int, kernel: Int3) -> None:
        super().__init__(Convolution(inputs, outputs, kernel, bias=False), nn.BatchNorm3d(outputs))

    def forward(self, features: torch.Tensor, plus: torch.Tensor | None = None) -> torch.Tensor:
        convolution, norm = self
        if isinstance(norm, nn.Identity):
            return convolution(features, plus, relu=True)
        return finished(norm(convolution(features)), plus, relu=True)


def _cells(features: torch.Tensor, cell: Int3) -> torch.Tensor:
    """A view, (batch, z, z in its cell, y, y in its cell, x, x in its cell, channel)."""
    sides = (count for side, size in zip(features.shape[2:], cell, strict=True) for count in (side // size, size))
    return features.movedim(1, -1).view(len(features), *sides, -1)


def _pooled(features: torch.Tensor, cell: Int3) -> torch.Tensor:
    """`max_pool3d` also finds where each maximum lay, which only gradients need."""
    if features.requires_grad:
        return functional.max_pool3d(features, cell)
    cells = _cells(features, cell)
    for axis in (2, 3, 4):
        cells = reduce(torch.maximum, cells.unbind(axis))
    return cells.movedim(-1, 1)


def _added_to_each_cell(fine: torch.Tensor, coarse: torch.Tensor, cell: Int3) -> torch.Tensor:
    rows = coarse.movedim(1, -1).repeat(1, 1, 1, 1, cell[2])  # Long runs add faster than single voxels.
    return (
        (_cells(fine, cell).flatten(-2) + rows[:, :, None, :, None]).reshape(fine.movedim(1, -1).shape).movedim(-1, 1)
    )


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, flat: bool) -> None:
        super().__init__()
        self.first = _Layer(inputs, outputs, (1, 3, 3))
        self.second = _Layer(outputs, outputs, (1, 3, 3) if flat else (3, 3, 3))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        features = self.first(features)
        return self.second(features, features)


class UNet(nn.Module):
    """Maps (batch, inputs, z, y, x) to logits of the same size. Sides must divide by the spec's stride."""

    def __init__(self, inputs: int, outputs: int, spec: UNetSpec) -> None:
        super().__init__()
        self.pools = spec.pools
        widths = spec.widths
        self.down = nn.ModuleList(
            _Residual(before, width, level < spec.flat_levels)
            for level, (before, width) in enumerate(zip((inputs, *widths), widths, strict=False))
        )
        self.narrow = nn.ModuleList(Convolution(widths[i + 1], widths[i], (1, 1, 1)) for i in range(len(spec.pools)))
        self.up = nn.ModuleList(_Residual(width, width, flat=False) for width in widths[:-1])
        self.logits = Convolution(widths[0], outputs, (1, 1, 1))
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        features = self.down[0](features.contiguous(memory_format=torch.channels_last_3d))
        skips = []
        for level, pool in enumerate(self.pools):
            skips.append(features)
            features = self.down[level + 1](_pooled(features, pool))
        for level in reversed(range(len(self.pools))):
            features = _added_to_each_cell(skips.pop(), self.narrow[level](features), self.pools[level])
            features = self.up[level](features)
        return self.logits(features).float()
