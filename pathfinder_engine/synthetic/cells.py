"""Lays out tissue with whole cells: vessels and somas first, then dust, then ever thinner processes."""

import itertools
from dataclasses import replace

import numpy as np

from pathfinder_engine.core.geometry import Int3
from pathfinder_engine.core.table import Table
from pathfinder_engine.synthetic.classes import TissueClass
from pathfinder_engine.synthetic.dust import scatter_dust
from pathfinder_engine.synthetic.neurites import AXON, DENDRITE, Habit, unit
from pathfinder_engine.synthetic.packing import SWELL_NM
from pathfinder_engine.synthetic.steering import RoomyGarden

LONG_AXON = replace(AXON, branches_per_um=0.05, trunk_length_nm=14_000)
LONG_DENDRITE = replace(DENDRITE, per_um2=0.22, trunk_length_nm=10_000)
SOMA_DENDRITE = replace(LONG_DENDRITE, root_radius_share=1.6)
SOMA_AXON = replace(LONG_AXON, root_radius_share=2.2)
MYELINATED = Habit(TissueClass.MYELINATED_AXON, (240, 300), 0.09, 0.04, 0, (0, 0), 0, 0, 4000, 0.45, 10_000)
BARE_STRETCH = replace(LONG_AXON, radius_nm=(80, 95), root_radius_share=1.3)
ASTROCYTE = Habit(TissueClass.ASTROCYTE, (70, 110), 0.17, 0.3, 2.2, (500, 1400), 0.6, 0.3, 2500, 1.6, 1800)
MICROGLIA = Habit(TissueClass.MICROGLIA, (130, 180), 0.06, 0.2, 0.9, (600, 1500), 0.65, 0.45, 3000, 1.8, 2200)

SOMA_RADIUS_NM = (1900, 2300)
VESSEL_RADIUS_NM = (1000, 1300)
# In a narrow block, bodies shrink in proportion to its width.
FULL_SIZE_WIDTH_NM = 11_000.0
SOMAS_PER_UM2 = 0.006
VESSELS_PER_UM2 = 0.005
SOMA_LAYER_NM = 8000.0
NUCLEUS_SHARE = 0.64
# Axons are added until no more than this share of the block is out of reach of every surface.
OPEN_SHARE = 0.08


def grow_cells(shape: Int3, rng: np.random.Generator) -> tuple[Table, np.ndarray]:
    """Points as in `Garden.table`, and the dust mask. Somas, nuclei and vessels are a few large spheres each."""
    layout = _Layout(shape, rng)
    garden, face_um2 = layout.garden, layout.face_um2
    for _ in range(int(np.ceil(VESSELS_PER_UM2 * face_um2))):
        layout.add_vessel()
    somas = int(np.ceil(SOMAS_PER_UM2 * face_um2 * max(garden.depth_nm / SOMA_LAYER_NM, 1)))
    roots = [layout.add_soma() for _ in range(somas)]
    scatter_dust(garden.dust, garden.roomiest, rng)
    for neuron, habit, start, course in itertools.chain(*roots):
        garden.grow(neuron, habit, garden.new_piece(), start, course, layout.scale**0.5 * rng.uniform(*habit.radius_nm))
        garden.settle()
    for habits in ((MYELINATED, BARE_STRETCH), (MICROGLIA,) * 2, (LONG_DENDRITE,) * 2, (ASTROCYTE,) * 2):
        for _ in range(garden.count(habits[0])):
            layout.plant(*habits, margin_share=0.15)
    for _ in range(garden.count(LONG_AXON)):
        if (garden.room_nm[:-1:2, :-1:2, :-1:2] > SWELL_NM).mean() < OPEN_SHARE:
            break
        layout.plant(LONG_AXON, LONG_AXON, margin_share=0)
    return garden.table(), garden.dust


class _Layout:
    def __init__(self, shape: Int3, rng: np.random.Generator) -> None:
        self.garden, self.rng = RoomyGarden(shape, rng), rng
        self.face_um2 = float(np.prod(self.garden.extent_nm)) / self.garden.depth_nm / 1e6
        self.scale = min(self.garden.width_nm / FULL_SIZE_WIDTH_NM, 1)
        self.neurons = itertools.count(1)
        self.spheres: list[tuple[np.ndarray, float]] = []

    def candidates(self, count: int, margin_share: float) -> np.ndarray:
        return self.rng.uniform(margin_share, 1 - margin_share, (count, 3)) * self.garden.extent_nm

    def site_for_body(self, radius_nm: float) -> np.ndarray:
        """A place that leaves other bodies clear by this one's radius again, or as nearly as can be."""
        sites, clear_nm = self.candidates(60, 0.15), np.full(60, 2 * radius_nm)
        for centre, other_nm in self.spheres:
            clear_nm = np.minimum(clear_nm, np.linalg.norm(sites - centre, axis=1) - other_nm)
        return np.asarray(sites[clear_nm.argmax()])

    def add_sphere(self, centre: np.ndarray, radius_nm: float, neuron: int, piece: int, tissue_class: int) -> None:
        self.spheres.append((centre, radius_nm))
        self.garden.unsettled.append((centre, radius_nm))
        self.garden.add_point(centre, radius_nm, neuron, piece, tissue_class)
        self.garden.settle()

    def add_vessel(self) -> None:
        """A tube that crosses the block the short way, so that it does not wall off part of a slab."""
        garden, radius_nm = self.garden, self.scale * self.rng.uniform(*VESSEL_RADIUS_NM)
        neuron, piece, centre = next(self.neurons), garden.new_piece(), self.site_for_body(radius_nm)
        along = np.eye(3)[garden.thin_axis] + 0.45 * garden.direction()
        along /= along[garden.thin_axis]
        for depth_nm in np.arange(-radius_nm, garden.depth_nm + radius_nm, radius_nm / 4):
            at = centre + along * (depth_nm - centre[garden.thin_axis])
            self.add_sphere(at, radius_nm, neuron, piece, TissueClass.VESSEL)

    def add_soma(self) -> list[tuple[int, Habit, np.ndarray, np.ndarray]]:
        """Returns the neuron, habit, start and course of each neurite that is to grow from it."""
        garden, radius_nm = self.garden, self.scale * self.rng.uniform(*SOMA_RADIUS_NM)
        neuron, piece, centre = next(self.neurons), garden.new_piece(), self.site_for_body(radius_nm)
        self.add_sphere(centre, radius_nm, neuron, piece, TissueClass.SOMA)
        garden.add_point(centre, NUCLEUS_SHARE * radius_nm, neuron, piece, TissueClass.NUCLEUS)
        inward = unit(garden.extent_nm / 2 - centre)
        first = max((garden.course() for _ in range(4)), key=lambda course: course @ inward)
        across = unit(np.cross(first, np.eye(3)[garden.thin_axis]))
        roots = []
        for habit, angle in ((SOMA_DENDRITE, 0), (SOMA_DENDRITE, 2.2), (SOMA_AXON, -2.0)):
            course = np.cos(angle) * first + np.sin(angle) * across
            self.add_sphere(centre + 0.55 * radius_nm * course, 0.6 * radius_nm, neuron, piece, TissueClass.SOMA)
            roots.append((neuron, habit, centre + (1.15 * radius_nm + 40) * course, course))
        return roots

    def plant(self, forward: Habit, backward: Habit, margin_share: float) -> None:
        """Grow one cell both ways from an open place."""
        garden, neuron = self.garden, next(self.neurons)
        start, course, piece = garden.roomiest(self.candidates(80, margin_share)), garden.course(), garden.new_piece()
        thickness = self.rng.random()
        for habit, sign in ((forward, 1), (backward, -1)):
            radius_nm = float(np.interp(thickness, (0, 1), habit.radius_nm))
            garden.grow(neuron, habit, piece, start, sign * course, radius_nm)
        garden.settle()
