"""FFN agglomeration: regrow each of two neighbours on its own, and see whether both become the same object.

For a pair, `shares[i, j]` is how much of segment j the run from segment i recovers, `iou` compares the two runs, and
`deleted[i]` is how many voxels run i took back, for each that it kept. All count within the analysis box.
"""

from dataclasses import dataclass, field

import edt
import numpy as np
import torch
from scipy import ndimage

from pathfinder_engine.core.contacts import find_contacts
from pathfinder_engine.core.geometry import Box, Grid, int3
from pathfinder_engine.core.settings import LEAST_AGREEMENT, AgglomerationSettings, ResegmentationSettings
from pathfinder_engine.core.table import Table
from pathfinder_engine.ffn.growth import Growth, Scene, room_for_view
from pathfinder_engine.ffn.model import FfnSpec
from pathfinder_engine.ffn.stepping import Job


def decision_points(
    numbers: np.ndarray, affinities: np.ndarray, grid: Grid, widest_gap_nm: float, core: tuple[slice, ...]
) -> Table:
    """`find_contacts` after each segment has spread into the background. Without affinities, nearness stands in."""
    distance_nm, nearest = ndimage.distance_transform_edt(numbers == 0, grid.voxel_size_nm, return_indices=True)
    spread = np.where(distance_nm <= widest_gap_nm / 2, numbers[tuple(nearest)], 0)
    if not len(affinities):
        nearness = (255 * np.exp(-distance_nm / min(grid.voxel_size_nm))).astype(np.uint8)
        affinities = np.broadcast_to(nearness, (3, *numbers.shape))
    return find_contacts(spread, affinities, core)


def agree(scores: Table, settings: AgglomerationSettings) -> np.ndarray:
    """The paper's criteria, for one checkpoint."""
    lowest = np.minimum(scores["iou"], scores["shares"].min(axis=(1, 2)))
    steady = scores["deleted"].min(axis=1) < settings.deleted_below
    return np.asarray((steady & (lowest > settings.agreement_above)) | (lowest > settings.certain_above))


def box_around(voxel: np.ndarray, spec: FfnSpec, settings: ResegmentationSettings) -> Box:
    """The analysis box, with room for the view."""
    radius = Grid(spec.voxel_size_nm).voxels_spanning(settings.analysis_radius_nm)
    return Box.around(voxel, spec.field_of_view).grow(radius)


@dataclass
class Trial:
    """One pair, in the arrays of its `box_around`. Other segments are obstacles."""

    spec: FfnSpec
    settings: ResegmentationSettings
    bias_above_share: float | None
    pair: tuple[int, int]
    iou: float = 0.0
    shares: np.ndarray = field(default_factory=lambda: np.zeros((2, 2)))
    deleted: np.ndarray = field(default_factory=lambda: np.ones(2))

    def run(self, image: np.ndarray, affinities: np.ndarray, numbers: np.ndarray, device: torch.device) -> Job:
        analysed = room_for_view(self.spec, numbers.shape)
        segments = [numbers == number for number in self.pair]
        scene = Scene(image, affinities, analysed & ((numbers == 0) | segments[0] | segments[1]), device)
        sizes = [(segment & analysed).sum() or 1 for segment in segments]
        results = np.zeros((2, *numbers.shape), bool)
        for side, segment in enumerate(segments):
            depth_nm = edt.edt(segment, anisotropy=self.spec.voxel_size_nm, black_border=True) * analysed
            for _ in range(self.settings.tries):
                if self.shares[side, side] >= self.settings.recovery or not depth_nm.any():
                    break
                seed = int3(np.unravel_index(depth_nm.argmax(), depth_nm.shape))
                growth = Growth(self.spec, scene, seed, scene.blank_canvas(), self.bias_above_share)
                while growth.advance():
                    yield [growth]
                results[side] = growth.canvas.at_least(0) & analysed
                self.shares[side] = np.divide([np.count_nonzero(results[side] & it) for it in segments], sizes)
                self.deleted[side] = sum(growth.deleted) / (results[side].sum() or 1)
                excluded = Grid(self.spec.voxel_size_nm).voxels_spanning(self.settings.retry_exclusion_nm)
                whole = Box.of_shape(numbers.shape)
                depth_nm[Box.around(seed, (1, 1, 1)).grow(excluded).intersect(whole).slices_in(whole)] = 0
            if self.shares[side].min() < LEAST_AGREEMENT:
                return
        self.iou = np.count_nonzero(results.all(axis=0)) / np.count_nonzero(results.any(axis=0))
