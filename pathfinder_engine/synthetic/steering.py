"""Steers centre lines towards open space, so that they run for many microns through crowded tissue."""

import numpy as np

from pathfinder_engine.core.geometry import Grid, Int3
from pathfinder_engine.synthetic.neurites import CELL_NM, STEP_NM, Garden, Habit, unit
from pathfinder_engine.synthetic.space import GRID, distances_around

CELLS = Grid((CELL_NM, CELL_NM, CELL_NM))
# Room is tracked up to this distance from a surface.
OPEN_NM = 160.0
# A walk may squeeze this little way into a neighbour before it counts as blocked.
LEAST_ROOM_NM = -15.0
# A block is a slab if its shortest side is less than this share of the next.
SLAB_SHARE = 0.4
LOOK_AHEAD_NM = STEP_NM * np.array([1, 2.5, 4.5])[:, None, None]
# Each candidate heading strays further than the one before, and has to find more room to be chosen.
EXTRA_WANDER = np.linspace(0, 0.9, 32)[:, None]
STRAY_COST_NM = 45 * EXTRA_WANDER[:, 0]
COURSE_PULL = 0.2


class RoomyGarden(Garden):
    """Keeps the room at each cell: the distance to the nearest surface of anything that has settled."""

    def __init__(self, shape: Int3, rng: np.random.Generator) -> None:
        super().__init__(GRID.corner_nm(shape), rng)
        self.room_nm = np.full(self.cells_shape, OPEN_NM, np.float32)
        self.dust = np.zeros(shape, bool)
        self.unsettled: list[tuple[np.ndarray, float]] = []
        self.thin_axis = int(self.extent_nm.argmin())
        self.depth_nm, self.width_nm, _ = np.sort(self.extent_nm).tolist()
        self.is_slab = self.depth_nm < SLAB_SHARE * self.width_nm

    def room_at(self, points_nm: np.ndarray) -> np.ndarray:
        cells = (points_nm / CELL_NM).astype(np.intp).T
        return np.asarray(self.room_nm.take(np.ravel_multi_index(tuple(cells), self.cells_shape, mode="clip")).T)

    def roomiest(self, candidates_nm: np.ndarray) -> np.ndarray:
        return np.asarray(candidates_nm[self.room_at(candidates_nm).argmax()])

    def settle(self) -> None:
        """Make obstacles of the points added so far. Until then a neuron is not in its own way."""
        for at, radius_nm in self.unsettled:
            window, distance_nm = distances_around(at, radius_nm + OPEN_NM, CELLS, self.cells_shape)
            np.minimum(self.room_nm[window], distance_nm - np.float32(radius_nm), out=self.room_nm[window])
        self.unsettled.clear()

    def course(self) -> np.ndarray:
        """A random direction, which in a slab lies nearly in its plane."""
        direction = self.direction()
        if self.is_slab:
            direction[self.thin_axis] *= 0.03
        return unit(direction)

    def occupy(self, at: np.ndarray, radius_nm: float, swell: float, neuron: int) -> float:
        local_nm, room_nm = radius_nm * (1 + swell), float(self.room_at(at))
        if room_nm < OPEN_NM:
            local_nm = min(local_nm, max(room_nm + 60, 0.8 * radius_nm))
        self.unsettled.append((at, local_nm))
        return local_nm

    def splits(self, habit: Habit, at: np.ndarray, heading: np.ndarray) -> bool:
        enters_dust = self._in_dust(at) and not self._in_dust(at - heading * STEP_NM)
        return enters_dust or super().splits(habit, at, heading)

    def _in_dust(self, point_nm: np.ndarray) -> bool:
        return bool(self.dust.take(np.ravel_multi_index(tuple(GRID.voxel_at(point_nm)), self.dust.shape, mode="clip")))

    def turn(
        self, neuron: int, habit: Habit, at: np.ndarray, heading: np.ndarray, course: np.ndarray, radius_nm: float
    ) -> np.ndarray | None:
        strays = self.rng.standard_normal((len(EXTRA_WANDER), 3)) * (habit.wander + EXTRA_WANDER)
        headings = heading + COURSE_PULL * course + strays
        headings /= np.sqrt(np.square(headings).sum(axis=1, keepdims=True))
        ahead_nm = at + LOOK_AHEAD_NM * headings
        room_nm = self.room_at(ahead_nm)
        if self.is_slab:
            to_face_nm = self.depth_nm / 2 - np.abs(ahead_nm[..., self.thin_axis] - self.depth_nm / 2)
            room_nm = np.minimum(room_nm, np.where(to_face_nm > 0, to_face_nm + 30, to_face_nm))
        score = np.minimum(room_nm, min(radius_nm, OPEN_NM)).sum(axis=0) / len(room_nm) - STRAY_COST_NM
        score[(room_nm[0] < LEAST_ROOM_NM) | (headings @ course < -0.3)] = -np.inf
        best = score.argmax()
        return headings[best] if score[best] > -np.inf else None
