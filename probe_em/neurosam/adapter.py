"""A small adapter over Meta's weights: a low-rank update of each linear layer, and the small tensors whole."""

import hashlib
from functools import partial
from typing import Any, Self

import torch
from pydantic import PositiveInt
from torch import nn
from torch.nn import functional

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.settings import Settings
from pathfinder_engine.learning.checkpoint import Network

LARGEST_WHOLE_TENSOR = 20_000
# Whole tensors are stored as changes, scaled so that they move more slowly than the low-rank updates.
CHANGE_SCALE = 0.3


class AdapterSpec(Settings):
    base: str  # The fingerprint of the weights that it adapts.
    rank: PositiveInt
    low_rank: dict[str, tuple[int, int]]  # The shape of each weight that is updated so.
    whole: dict[str, tuple[int, ...]]


def fingerprint(model: Any) -> str:
    """Tells SAM 2's sizes and fine-tuned versions apart, whatever format they came in."""
    telling = (model.vision_encoder.backbone.pos_embed, model.mask_decoder.mask_tokens.weight)
    return hashlib.sha256(b"".join(it.detach().float().cpu().numpy().tobytes() for it in telling)).hexdigest()[:16]


class Adapter(Network):
    kind = "sam2"
    spec_type = AdapterSpec
    spec: AdapterSpec

    def __init__(self, spec: AdapterSpec) -> None:
        super().__init__(spec)
        shapes = spec.low_rank.values()
        self.down = nn.ParameterList(torch.randn(spec.rank, inputs) / inputs**0.5 for _, inputs in shapes)
        self.up = nn.ParameterList(torch.zeros(outputs, spec.rank) for outputs, _ in shapes)
        self.changes = nn.ParameterList(torch.zeros(1, *shape) for shape in spec.whole.values())

    @classmethod
    def untrained(cls, model: Any, rank: int) -> Self:
        shapes = {name: tuple(tensor.shape) for name, tensor in model.named_parameters()}
        linear = {f"{name}.weight" for name, module in model.named_modules() if isinstance(module, nn.Linear)}
        low_rank = {name: shape for name, shape in shapes.items() if name in linear}
        whole = {
            name: shapes[name]
            for name, tensor in model.named_parameters()
            if name not in linear and tensor.numel() <= LARGEST_WHOLE_TENSOR
        }
        return cls(AdapterSpec(base=fingerprint(model), rank=rank, low_rank=low_rank, whole=whole))

    @torch.no_grad()
    def merge_into(self, model: Any) -> None:
        """For inference, at no cost in time."""
        self._prepare(model)
        for name, down, up in zip(self.spec.low_rank, self.down, self.up, strict=True):
            model.get_parameter(name).add_(up @ down)
        for name, change in zip(self.spec.whole, self.changes, strict=True):
            model.get_parameter(name).add_(CHANGE_SCALE * change[0])

    def attach_to(self, model: Any) -> None:
        """For training: the model is frozen, and its outputs depend on this adapter's parameters."""
        self._prepare(model.requires_grad_(False))
        for name, down, up in zip(self.spec.low_rank, self.down, self.up, strict=True):
            layer = model.get_submodule(name.removesuffix(".weight"))
            layer.register_forward_hook(partial(_add_update, down, up))
        for name, change in zip(self.spec.whole, self.changes, strict=True):
            owner, _, tensor = name.rpartition(".")
            nn.utils.parametrize.register_parametrization(model.get_submodule(owner), tensor, _Changed(change))

    def _prepare(self, model: Any) -> None:
        if fingerprint(model) != self.spec.base:
            raise InputError(
                "The SAM 2 adapter was trained over other weights than trace.model. "
                "Set trace.adapter to null, or make one for them with `pathfinder train sam2`."
            )
        # Meta's attention windows of 14 and 7 tokens would be mostly padding at a small input. These tile it.
        for block in model.vision_encoder.backbone.blocks:
            block.window_size = {14: 16, 7: 8}.get(block.window_size, block.window_size)


def _add_update(
    down: torch.Tensor, up: torch.Tensor, _layer: nn.Module, inputs: tuple[torch.Tensor], output: torch.Tensor
) -> torch.Tensor:
    return output + functional.linear(functional.linear(inputs[0], down), up)


class _Changed(nn.Module):
    def __init__(self, change: nn.Parameter) -> None:
        super().__init__()
        self.change = change

    def forward(self, original: torch.Tensor) -> torch.Tensor:
        return original + CHANGE_SCALE * self.change[0]
