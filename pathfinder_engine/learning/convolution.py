"""A 3D convolution with the addition and the ReLU that follow it, which a CPU can then do in one pass over memory."""

import torch
from torch import nn

from pathfinder_engine.core.geometry import Int3


class Convolution(nn.Conv3d):
    """Keeps the size of its input."""

    def __init__(self, inputs: int, outputs: int, kernel: Int3, bias: bool = True) -> None:
        super().__init__(inputs, outputs, kernel, padding=(kernel[0] // 2, kernel[1] // 2, kernel[2] // 2), bias=bias)
        self._packed: dict[torch.dtype, tuple[torch.Tensor, torch.Tensor | None]] | None = None

    def freeze(self) -> None:
        """Promise that the weights are final, so that they can be kept in the layout of oneDNN's kernels."""
        if self.weight.is_cpu and torch.backends.mkldnn.is_available():
            self._packed = {}

    def forward(self, features: torch.Tensor, plus: torch.Tensor | None = None, relu: bool = False) -> torch.Tensor:
        if self._packed is None or torch.is_grad_enabled():
            return finished(super().forward(features), plus, relu)
        # These are the operators that torch.compile emits. Calling them needs no compiler and no minute of compiling.
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else self.weight.dtype
        geometry, kernels = (self.padding, self.stride, self.dilation, self.groups), torch.ops.mkldnn
        if dtype not in self._packed:
            weight = kernels._reorder_convolution_weight(self.weight.to(dtype), *geometry, features.shape)
            self._packed[dtype] = weight, None if self.bias is None else self.bias.to(dtype)
        features, layer = features.to(dtype), (*self._packed[dtype], *geometry)
        if plus is None:
            return kernels._convolution_pointwise(features, *layer, "relu" if relu else "none", [], "")
        then = "relu" if relu else None
        return kernels._convolution_pointwise.binary(features, plus, *layer, "add", 1.0, then, [], "")


def finished(features: torch.Tensor, plus: torch.Tensor | None, relu: bool) -> torch.Tensor:
    features = features if plus is None else features.add_(plus)
    return features.relu_() if relu else features
