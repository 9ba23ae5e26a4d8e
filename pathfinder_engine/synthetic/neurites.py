"""Grows branching centre lines that steer round one another. Lengths are in nm."""

from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from pathfinder_engine.core.table import Table
from pathfinder_engine.synthetic.classes import TissueClass

STEP_NM = 50.0
CELL_NM = 50.0
TAPER_NM = 600.0
TRIES_PER_STEP = 10


@dataclass(frozen=True)
class Habit:
    """How one kind of neurite or glial process grows."""

    tissue_class: TissueClass
    radius_nm: tuple[float, float]
    per_um2: float  # Neurites for each square micron of the block's mean cross-section.
    wander: float
    branches_per_um: float
    branch_length_nm: tuple[float, float]
    branch_radius_share: float
    swelling: float  # Boutons, as a share of the radius.
    piece_length_nm: float  # The mean distance between planted splits.
    root_radius_share: float = 1.0  # The radius tapers from this share over about `TAPER_NM`.
    trunk_length_nm: float = np.inf  # Each way from where it is planted.


DENDRITE = Habit(TissueClass.DENDRITE, (200, 300), 0.45, 0.05, 0.9, (700, 1600), 0.3, 0.1, 2500)
AXON = Habit(TissueClass.AXON, (55, 85), 15.0, 0.13, 0.15, (1500, 4000), 0.9, 1.1, 1800)


class Garden(ABC):
    """Walks centre lines through a block. Subclasses decide how they keep out of each other's way."""

    def __init__(self, extent_nm: np.ndarray, rng: np.random.Generator) -> None:
        self.extent_nm, self.rng = extent_nm, rng
        self.cells_shape = tuple(np.ceil(extent_nm / CELL_NM).astype(int) + 1)
        self.points: dict[str, list[object]] = defaultdict(list)
        self.pieces = 0

    @abstractmethod
    def occupy(self, at: np.ndarray, radius_nm: float, swell: float, neuron: int) -> float:
        """Take up space at a point, and return the swollen radius that it gets."""

    @abstractmethod
    def turn(
        self, neuron: int, habit: Habit, at: np.ndarray, heading: np.ndarray, course: np.ndarray, radius_nm: float
    ) -> np.ndarray | None:
        """The next heading of a walk that set out along `course`, or None if the way is blocked."""

    def splits(self, habit: Habit, at: np.ndarray, heading: np.ndarray) -> bool:
        return bool(self.rng.random() < STEP_NM / habit.piece_length_nm)

    def count(self, habit: Habit) -> int:
        return int(np.ceil(habit.per_um2 * float(np.prod(self.extent_nm / 1000)) ** (2 / 3)))

    def new_piece(self) -> int:
        self.pieces += 1
        return self.pieces

    def direction(self) -> np.ndarray:
        return unit(self.rng.normal(size=3))

    def add_point(
        self, at: np.ndarray, radius_nm: float, neuron: int, piece: int, tissue_class: int, is_bouton: bool = False
    ) -> None:
        row = {"point_nm": at, "radius_nm": radius_nm, "neuron": neuron, "piece": piece, "is_bouton": is_bouton}
        for column, value in (row | {"class": np.uint8(tissue_class)}).items():
            self.points[column].append(value)

    def table(self) -> Table:
        """Points along every centre line: `point_nm`, `radius_nm`, `neuron`, `piece`, `is_bouton` and `class`."""
        return {column: np.array(values) for column, values in self.points.items()}

    def grow(
        self,
        neuron: int,
        habit: Habit,
        piece: int,
        at: np.ndarray,
        course: np.ndarray,
        radius_nm: float,
        branch_nm: float | None = None,
    ) -> None:
        """Walk a trunk or a branch until the cable runs out, the way is blocked, or it leaves the block."""
        rng, phase, heading = self.rng, self.rng.uniform(0, 2 * np.pi), course
        for step in range(int(min(branch_nm or habit.trunk_length_nm, 2 * self.extent_nm.sum()) / STEP_NM)):
            if (at < 0).any() or (at >= self.extent_nm).any():
                return
            swell = habit.swelling * max(np.sin(phase + step * STEP_NM / 330), 0) ** 4
            taper = 1 + (habit.root_radius_share - 1) * np.exp(-step * STEP_NM / TAPER_NM)
            local_nm = self.occupy(at, radius_nm * taper, swell, neuron)
            self.add_point(at, local_nm, neuron, piece, habit.tissue_class, swell > 0.5)
            if branch_nm is None and rng.random() < habit.branches_per_um * STEP_NM / 1000:
                sideways = unit(np.cross(heading, self.direction()))
                thinner, length = radius_nm * habit.branch_radius_share, rng.uniform(*habit.branch_length_nm)
                self.grow(neuron, habit, piece, at, sideways, thinner, length)
            if self.splits(habit, at, heading):
                piece = self.new_piece()
            if (turned := self.turn(neuron, habit, at, heading, course, radius_nm)) is None:
                return
            at, heading = at + turned * STEP_NM, turned


def unit(vector: np.ndarray) -> np.ndarray:
    return np.asarray(vector / np.linalg.norm(vector))


class _NeuropilGarden(Garden):
    """Neurites keep out of the cells that others have claimed, and end within a few microns."""

    def __init__(self, extent_nm: np.ndarray, rng: np.random.Generator) -> None:
        super().__init__(extent_nm, rng)
        self.owner = np.zeros(self.cells_shape, np.int32)

    def is_free(self, point_nm: np.ndarray, neuron: int) -> bool:
        cell = np.clip(point_nm / CELL_NM, 0, np.subtract(self.owner.shape, 1)).astype(int)
        return self.owner[tuple(cell)] in (0, neuron)

    def occupy(self, at: np.ndarray, radius_nm: float, swell: float, neuron: int) -> float:
        swollen_nm = radius_nm * (1 + swell)
        clearance_nm = swollen_nm + 45
        low = np.maximum((at - clearance_nm) // CELL_NM, 0).astype(int)
        cells = self.owner[tuple(map(slice, low, ((at + clearance_nm) // CELL_NM).astype(int) + 1))]
        offsets = (np.moveaxis(np.indices(cells.shape), 0, -1) + low + 0.5) * CELL_NM - at
        cells[(np.square(offsets).sum(axis=-1) < clearance_nm**2) & (cells == 0)] = neuron
        return swollen_nm

    def turn(
        self, neuron: int, habit: Habit, at: np.ndarray, heading: np.ndarray, course: np.ndarray, radius_nm: float
    ) -> np.ndarray | None:
        for attempt in range(TRIES_PER_STEP):
            turned = unit(heading + self.rng.normal(0, habit.wander + 0.07 * attempt, 3))
            if all(self.is_free(at + turned * STEP_NM * ahead, neuron) for ahead in (1, 3)):
                return turned
        return None

    def plant(self, neuron: int, habit: Habit) -> None:
        starts = self.rng.random((50, 3)) * self.extent_nm
        start = next((point for point in starts if self.is_free(point, neuron)), None)
        if start is not None:
            heading, radius_nm, piece = self.direction(), self.rng.uniform(*habit.radius_nm), self.new_piece()
            for sign in (1, -1):
                self.grow(neuron, habit, piece, start, sign * heading, radius_nm)


def grow_neurites(extent_nm: np.ndarray, rng: np.random.Generator) -> Table:
    """The points of plain neuropil, as in `Garden.table`."""
    garden = _NeuropilGarden(extent_nm, rng)
    habits = [habit for habit in (DENDRITE, AXON) for _ in range(garden.count(habit))]
    for neuron, habit in enumerate(habits, 1):
        garden.plant(neuron, habit)
    return garden.table()
