"""Training examples from traced neurons, whose skeletons and radii give them a surface.

A plausible example is one neuron round a node. An implausible one adds a second, turned at random and laid against
the first; it either passes by or ends there.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pathfinder_engine.core.swc import Tracing
from pathfinder_engine.shape.model import ShapeSpec

NODE_SPACING_NM = 60.0
# Tracings give a radius of zero to what is too thin to measure.
RADII_NM = (35.0, 600.0)
CUT_SHARE = 0.4
MOST_POINTS_PER_CLOUD = 3


@dataclass(frozen=True)
class _Tube:
    """Part of a neuron, in nm from a centre. `runs_nm` goes from each node to its parent."""

    nodes_nm: np.ndarray
    runs_nm: np.ndarray
    radii_nm: np.ndarray

    def cut(self, rng: np.random.Generator) -> "_Tube":
        """Ending a little past the centre."""
        kept = self.nodes_nm @ Rotation.random(rng=rng).apply((1, 0, 0)) < rng.uniform(1, 300)
        return _Tube(self.nodes_nm[kept], self.runs_nm[kept], self.radii_nm[kept])

    def wall_nm(self, spec: ShapeSpec, rng: np.random.Generator) -> np.ndarray:
        areas_nm2 = 2 * np.pi * self.radii_nm * np.linalg.norm(self.runs_nm, axis=1) + 1
        count = min(int(areas_nm2.sum() / 1e6 * spec.points_per_um2) + 1, MOST_POINTS_PER_CLOUD * spec.points)
        node = rng.choice(len(areas_nm2), count, p=areas_nm2 / areas_nm2.sum())
        outwards = np.cross(self.runs_nm[node], rng.normal(size=(count, 3))) + rng.normal(0, 1e-3, (count, 3))
        outwards *= (self.radii_nm[node] * rng.normal(1, 0.08, count) / np.linalg.norm(outwards, axis=1))[:, None]
        return np.asarray(self.nodes_nm[node] + self.runs_nm[node] * rng.random((count, 1)) + outwards)


class TubeExamples:
    def __init__(self, tracings: list[Tracing]) -> None:
        self._neurons = [tracing.subdivided(NODE_SPACING_NM) for tracing in tracings]
        self._trees = [KDTree(neuron.nodes_nm[neuron.edges[:, 0]]) for neuron in self._neurons]
        # Long neurons count for more, but not in proportion, or a few would be all that is seen.
        weights = np.sqrt([tree.n for tree in self._trees])
        self._shares = weights / weights.sum()

    def parts(self, plausible: bool, spec: ShapeSpec, rng: np.random.Generator) -> list[np.ndarray]:
        tubes = [self._tube(spec.radius_nm, rng) for _ in range(1 if plausible else 2)]
        if not plausible:
            host, guest = tubes
            sideways = np.cross(host.runs_nm[0], guest.runs_nm[0]) + rng.normal(size=3)
            apart_nm = (host.radii_nm[0] + guest.radii_nm[0]) * rng.uniform(0.6, 1.1)
            shift_nm = sideways / np.linalg.norm(sideways) * apart_nm / 2
            tubes = [
                _Tube(tube.nodes_nm + sign * shift_nm, tube.runs_nm, tube.radii_nm)
                for tube, sign in zip(tubes, (1, -1), strict=True)
            ]
        nodes, radii_nm = KDTree(np.vstack([it.nodes_nm for it in tubes])), np.hstack([it.radii_nm for it in tubes])
        parts = []
        for points_nm in (tube.wall_nm(spec, rng) for tube in tubes):
            distances_nm, nearest = nodes.query(points_nm)
            visible = (distances_nm > 0.75 * radii_nm[nearest]) & (np.linalg.norm(points_nm, axis=1) < spec.radius_nm)
            parts += [points_nm[visible]] if visible.any() else []
        return parts

    def _tube(self, radius_nm: float, rng: np.random.Generator) -> _Tube:
        """Centred on its first node."""
        which = rng.choice(len(self._shares), p=self._shares)
        neuron, tree = self._neurons[which], self._trees[which]
        middle = rng.integers(tree.n)
        child, parent = neuron.edges[[middle, *tree.query_ball_point(tree.data[middle], radius_nm)]].T
        turn, nodes_nm = Rotation.random(rng=rng), neuron.nodes_nm
        tube = _Tube(
            turn.apply(nodes_nm[child] - tree.data[middle]),
            turn.apply(nodes_nm[parent] - nodes_nm[child]),
            np.clip(neuron.radii_nm[child], *RADII_NM),
        )
        return tube.cut(rng) if rng.random() < CUT_SHARE else tube
