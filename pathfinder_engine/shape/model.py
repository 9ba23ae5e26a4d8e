"""The SHAPE network, after PointNeXt: residual set abstractions over nearest neighbours, then a global head."""

import itertools
from collections import OrderedDict
from functools import reduce
from typing import Self

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt, model_validator
from scipy.spatial.transform import Rotation
from torch import nn

from pathfinder_engine.core.settings import Settings, VoxelSize
from pathfinder_engine.learning.checkpoint import Network
from pathfinder_engine.learning.device import on_device
from pathfinder_engine.learning.replay import run_network

# Per stage, which points become anchors (batch, anchor) and which are their neighbours (batch, anchor, neighbour).
Grouping = list[tuple[torch.Tensor, torch.Tensor]]


class ShapeSpec(Settings):
    voxel_size_nm: VoxelSize
    radius_nm: PositiveFloat
    points: PositiveInt
    anchors: tuple[PositiveInt, ...]
    widths: tuple[PositiveInt, ...]  # The embedding's, then each stage's.
    neighbours: PositiveInt
    head_widths: tuple[PositiveInt, ...] = (128,)
    # As in Google's PointNeXt: stages see offsets and features only relative to their anchors, scaled for each cloud.
    relative: bool = False
    any_rotation: bool = False  # Otherwise clouds turn about z only, since serial sections are not isotropic.
    points_per_um2: PositiveFloat = 700
    # Points are densest within about this share of the radius. Without it they are spread by farthest-point sampling.
    focus: PositiveFloat | None = 0.2
    # Surface that no chain of steps this long joins to the centre is dropped.
    connected_within_nm: PositiveFloat | None = None

    @model_validator(mode="after")
    def _stages_narrow(self) -> Self:
        stages = itertools.pairwise((self.points, *self.anchors))
        if len(self.anchors) != len(self.widths) - 1 or any(max(few, self.neighbours) > many for many, few in stages):
            raise ValueError("each stage needs a width, and no more anchors or neighbours than it is given points")
        return self


def _gather(values: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """values[b, indices[b, ...]] for every b."""
    batch, points, width = values.shape
    firsts = torch.arange(batch, device=values.device).view(-1, *[1] * (indices.ndim - 1)) * points
    return values.reshape(-1, width).index_select(0, (indices + firsts).flatten()).view(*indices.shape, width)


def farthest_points(points: torch.Tensor, count: int) -> torch.Tensor:
    """Indices of `count` points in each cloud, each the farthest from those before it."""
    by_axis = points.transpose(1, 2).contiguous()
    clouds = torch.arange(len(points), device=points.device)
    chosen = torch.zeros((len(points), count), dtype=torch.long, device=points.device)
    nearest = torch.full(points.shape[:2], torch.inf, device=points.device)
    for step in range(1, count):
        offsets = by_axis - points[clouds, chosen[:, step - 1], :, None]
        nearest = torch.minimum(nearest, offsets.mul_(offsets).sum(dim=1))
        chosen[:, step] = nearest.max(dim=1).indices
    return chosen


def thinned(pools: torch.Tensor, count: int) -> torch.Tensor:
    """`count` well-spread points of each pool. A pool is padded with its first point; too few points repeat in turn."""
    if pools.shape[1] == count:
        return pools
    distinct = 1 + (pools != pools[:, :1]).any(dim=2).sum(dim=1, keepdim=True)
    return _gather(pools, farthest_points(pools, count).gather(1, torch.arange(count, device=pools.device) % distinct))


def _nearest(centres: torch.Tensor, points: torch.Tensor, count: int) -> torch.Tensor:
    distances = torch.cdist(centres, points)
    if distances.is_cpu:  # NumPy's selection is vectorised, and PyTorch's is not.
        return torch.from_numpy(np.argpartition(distances.numpy(), count - 1)[..., :count])
    return distances.topk(count, largest=False, sorted=False).indices


class _Normalised(nn.Sequential):
    """A linear layer and batch normalisation over the last axis."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(OrderedDict(linear=nn.Linear(inputs, outputs, bias=False), norm=nn.BatchNorm1d(outputs)))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return super().forward(features.flatten(0, -2)).view(*features.shape[:-1], -1)


class _SetAbstraction(nn.Module):
    def __init__(self, inputs: int, outputs: int, relative: bool) -> None:
        super().__init__()
        self.edges = nn.Sequential(_Normalised(inputs + 3, outputs // 2), nn.ReLU(), _Normalised(outputs // 2, outputs))
        self.skip = nn.Linear(inputs + (0 if relative else 3), outputs)

    def forward(self, offsets: torch.Tensor, neighbours: torch.Tensor, anchors: torch.Tensor) -> torch.Tensor:
        edges = self.edges(torch.cat([offsets.to(neighbours.dtype), neighbours], dim=-1))
        is_plain = edges.is_cuda or edges.requires_grad  # A CPU reduces a middle axis slowly.
        pooled = edges.max(dim=2).values if is_plain else reduce(torch.maximum, edges.unbind(2))
        return torch.relu(pooled + self.skip(anchors))


class ShapeNet(Network):
    """Maps (batch, point, 3) clouds to the logit that each is free of mergers."""

    kind = "shape"
    spec_type = ShapeSpec
    spec: ShapeSpec

    def __init__(self, spec: ShapeSpec) -> None:
        super().__init__(spec)
        widths = spec.widths
        self.embed = nn.Linear(3 if spec.relative else 4, widths[0])
        self.stages = nn.ModuleList(_SetAbstraction(*pair, spec.relative) for pair in itertools.pairwise(widths))
        self.head = nn.Sequential()
        for pair in itertools.pairwise((widths[-1], *spec.head_widths)):
            self.head.extend([_Normalised(*pair), nn.ReLU(), nn.Dropout(0.2)])
        self.head.append(nn.Linear(spec.head_widths[-1], 1))

    @torch.no_grad()
    def group(self, points: torch.Tensor) -> Grouping:
        """Sampling and neighbours, which no rotation changes."""
        grouping: Grouping = []
        with torch.autocast(points.device.type, enabled=False):
            for count in self.spec.anchors:
                if grouping:  # Any prefix of a farthest-point order is itself one.
                    anchors = torch.arange(count, device=points.device).expand(len(points), -1)
                else:
                    anchors = farthest_points(points, count)
                centres = _gather(points, anchors)
                grouping.append((anchors, _nearest(centres, points, self.spec.neighbours)))
                points = centres
        return grouping

    def forward(self, points: torch.Tensor, grouping: Grouping) -> torch.Tensor:
        relative = self.spec.relative
        features = self.embed(points if relative else torch.cat([points, points.norm(dim=-1, keepdim=True)], dim=-1))
        for depth, (stage, (anchors, neighbours)) in enumerate(zip(self.stages, grouping, strict=True)):
            centres, own, around = _gather(points, anchors), _gather(features, anchors), _gather(features, neighbours)
            offsets = _gather(points, neighbours) - centres[:, :, None]
            if relative:
                longest = offsets.norm(dim=-1, keepdim=True).amax(dim=(1, 2), keepdim=True)
                offsets, around = offsets / longest.clamp(min=1e-6), around - own[:, :, None]
            else:
                offsets, own = offsets * 12 / 2**depth, torch.cat([centres.to(own.dtype), own], dim=-1)
            features, points = stage(offsets, around, own), centres
        return self.head(features.max(dim=1).values)[:, 0].float()

    def turns(self, angles: np.ndarray, rng: np.random.Generator) -> torch.Tensor:
        """Rotations by these angles about z or, if the network allows it, at random about any axis."""
        about_z = Rotation.from_rotvec(np.outer(angles, (1, 0, 0)))
        turns = Rotation.random(len(angles), rng) if self.spec.any_rotation else about_z
        return on_device(turns.as_matrix().astype(np.float32), self.device)

    def plausibility(self, pools: torch.Tensor, rotations: int) -> torch.Tensor:
        """(cloud, rotation) probabilities. Every cloud gets the same rotations, whatever its batch."""
        turns = self.turns(np.arange(rotations) * (2 * np.pi / rotations), np.random.default_rng(0))
        return run_network(self.logits_by_turn, pools, turns.expand(len(pools), -1, -1, -1)).sigmoid()

    def logits_by_turn(self, pools: torch.Tensor, turns: torch.Tensor) -> torch.Tensor:
        grouping = self.group(points := thinned(pools, self.spec.points))
        return torch.stack([self(turned(points, turn), grouping) for turn in turns.unbind(1)], dim=1)


def turned(points: torch.Tensor, turns: torch.Tensor) -> torch.Tensor:
    """In float32, under autocast too."""
    return (points[:, :, None] * turns[:, None]).sum(dim=-1)
