"""Segments one window: grows an object from each seed in turn, and commits those that hold."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from pathfinder_engine.core.geometry import Box, Int3, int3
from pathfinder_engine.core.settings import FloodSettings
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.ffn.growth import Canvas, Growth, Scene, logit, room_for_view
from pathfinder_engine.ffn.model import Ffn, FfnSpec
from pathfinder_engine.ffn.seeds import edges_of, find_seeds
from pathfinder_engine.ffn.stepping import Job


@dataclass(frozen=True)
class Window:
    box: Box
    labels: np.ndarray  # uint32. Segments that it starts with stay as they are, and new ones are written into it.
    allowed: np.ndarray  # Where the view may be centred.


def flood_window(
    network: Ffn,
    settings: FloodSettings,
    image: Volume,
    affinities: Volume,
    window: Window,
    smallest_voxels: int,
    descending: bool = False,
) -> Job:
    spec = network.spec
    canvas = window.box.grow(np.array(spec.field_of_view) // 2)
    if not settings.to_the_faces:
        canvas = canvas.intersect(image.box)
    inside, labels = window.box.slices_in(canvas), np.zeros(canvas.shape, np.uint32)
    voxels, openness = image.read(canvas), affinities.read(canvas)
    scene = Scene(voxels, openness, np.zeros(canvas.shape, bool), network.device)
    labels[inside] = window.labels
    scene.open[inside] = window.allowed & (window.labels == 0) & room_for_view(spec, canvas.shape)[inside]
    edges = edges_of(voxels[inside], openness[:, *inside]) | ~window.allowed
    seeds = find_seeds(spec, edges) + np.subtract(window.box.start, canvas.start)
    yield from _Flood(spec, settings, scene, labels, smallest_voxels).from_seeds(seeds[:: -1 if descending else 1])
    window.labels[...] = labels[inside]


@dataclass
class _Flood:
    """Several objects may grow at once. One that meets an older one is put off until that has been committed."""

    spec: FfnSpec
    settings: FloodSettings
    scene: Scene
    labels: np.ndarray
    smallest_voxels: int
    _seeds: deque[Int3] = field(default_factory=deque)
    _put_off_by: dict[Growth, list[Int3]] = field(default_factory=dict)  # The growing objects, oldest first.
    _spare_canvases: list[Canvas] = field(default_factory=list)
    _last_label: int = 0

    def from_seeds(self, seeds: np.ndarray) -> Job:
        self._seeds.extend(map(int3, seeds))
        self._last_label = int(self.labels.max())
        while self._seeds or self._put_off_by:
            while self._seeds and len(self._put_off_by) < self.settings.objects_per_window:
                self._start(self._seeds.popleft())
            ready: list[Growth] = []
            for growth in list(self._put_off_by):
                if not growth.advance():
                    self._commit(growth)
                    self._seeds.extendleft(reversed(self._retire(growth)))
                elif older := next((it for it in ready if it.holds(growth.centre) or it.holds(growth.seed)), None):
                    self._put_off_by[older] += [growth.seed, *self._retire(growth)]
                else:
                    ready.append(growth)
            if ready:
                yield ready

    def _start(self, seed: Int3) -> None:
        margins = zip(seed, self.settings.seed_clearance, strict=True)
        clearance = tuple(slice(max(at - margin, 0), at + margin + 1) for at, margin in margins)
        if self.scene.open[seed] and not self.labels[clearance].any():
            canvas = self._spare_canvases.pop() if self._spare_canvases else self.scene.blank_canvas()
            self._put_off_by[Growth(self.spec, self.scene, seed, canvas, self.settings.bias_above_share)] = []

    def _commit(self, growth: Growth) -> None:
        if not (growth.steps and growth.holds(growth.seed)):
            return
        extent = growth.extent
        mask = growth.canvas.at_least(logit(self.settings.segment_threshold), extent) & (self.labels[extent] == 0)
        if np.count_nonzero(mask) >= self.smallest_voxels:
            self._last_label += 1
            self.labels[extent][mask] = self._last_label
            self.scene.open[extent][mask] = False

    def _retire(self, growth: Growth) -> list[Int3]:
        growth.canvas.clear(growth.extent)
        self._spare_canvases.append(growth.canvas)
        return self._put_off_by.pop(growth)
