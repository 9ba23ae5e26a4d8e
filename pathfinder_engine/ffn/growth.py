"""One object growing from its seed. Its scene and its canvas stay on the network's device.

Voxels here are indices into a `Scene`'s arrays.
"""

import math
import operator
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch

from pathfinder_engine.core.geometry import Int3, int3
from pathfinder_engine.ffn.model import FfnSpec
from pathfinder_engine.learning.device import on_device

Region = tuple[slice, ...]


def logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


SEED_LOGIT = logit(0.95)


@dataclass(frozen=True)
class Canvas:
    logits: torch.Tensor  # NaN marks what no step has seen.
    held: np.ndarray  # Where they reach the move threshold. It is on the host, so choosing a move waits for nothing.

    def at_least(self, least_logit: float, region: Region = ()) -> np.ndarray:
        return (self.logits[region] >= least_logit).cpu().numpy()

    def clear(self, region: Region) -> None:
        self.logits[region], self.held[region] = torch.nan, False


class Scene:
    def __init__(self, image: np.ndarray, affinities: np.ndarray, is_open: np.ndarray, device: torch.device) -> None:
        self.image, self.affinities = on_device(image, device), on_device(affinities, device)
        self.open = is_open  # Where a step may be centred. It is false wherever the view would leave the arrays.

    def blank_canvas(self) -> Canvas:
        return Canvas(torch.full(self.open.shape, torch.nan, device=self.image.device), np.zeros(self.open.shape, bool))


def room_for_view(spec: FfnSpec, shape: Iterable[int]) -> np.ndarray:
    """The voxels of an array on which the whole field of view can be centred."""
    room = np.zeros(int3(shape), bool)
    sides = zip(room.shape, spec.field_of_view, strict=True)
    room[tuple(slice(view // 2, max(side - (view - 1) // 2, 0)) for side, view in sides)] = True
    return room


class Growth:
    """Give it a `Step` for as long as `advance` is true."""

    def __init__(self, spec: FfnSpec, scene: Scene, seed: Int3, canvas: Canvas, bias_above_share: float | None) -> None:
        self.spec, self.scene, self.seed, self.canvas = spec, scene, seed, canvas
        self.centre = seed
        self.queue = deque([seed])
        self.steps: list[Int3] = []
        self.deleted: list[int] = []  # By step.
        self.bias_above_share = bias_above_share
        self._visited: set[Int3] = set()
        canvas.logits[seed], canvas.held[seed] = SEED_LOGIT, logit(spec.move_threshold) <= SEED_LOGIT

    def holds(self, voxel: Int3) -> bool:
        return bool(self.canvas.held[voxel])

    def advance(self) -> bool:
        """Move to the next place worth a step. An object that has lost its own seed stops."""
        while self.queue and self.holds(self.seed):
            self.centre = self.queue.popleft()
            if self.scene.open[self.centre] and self.holds(self.centre) and self._cell() not in self._visited:
                return True
        return False

    @property
    def view(self) -> Region:
        return self._covering(self.centre, self.centre)

    @property
    def extent(self) -> Region:
        """Everything that any step has written."""
        centres = [self.seed, *self.steps]
        return self._covering(np.min(centres, axis=0), np.max(centres, axis=0))

    def in_view(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        view = self.view
        return self.scene.image[view], self.scene.affinities[:, *view], self.canvas.logits[view]

    def update(self, logits: torch.Tensor, held: np.ndarray, deleted: int, moves: Iterable[Iterable[int]]) -> None:
        """Take a step's view, and the offsets from its centre that are worth a step, best first."""
        view = self.view
        self.canvas.logits[view], self.canvas.held[view] = logits, held
        self.deleted.append(deleted)
        self.steps.append(self.centre)
        self._visited.add(self._cell())
        self.queue.extend(int3(map(operator.add, self.centre, offset)) for offset in moves)

    def _covering(self, lowest: Iterable[int], highest: Iterable[int]) -> Region:
        bounds = zip(lowest, highest, self.spec.field_of_view, strict=True)
        return tuple(slice(low - side // 2, high - side // 2 + side) for low, high, side in bounds)

    def _cell(self) -> Int3:
        axes = zip(self.centre, self.seed, self.spec.deltas, strict=True)
        return int3((here - origin + delta // 2) // delta for here, origin, delta in axes)
