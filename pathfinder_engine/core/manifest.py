"""What an imported dataset says of itself. Reading it needs no volume library."""

from pydantic import BaseModel

from pathfinder_engine.core.geometry import Box, Float3, Grid, Int3, float3

MANIFEST_FILE = "manifest.json"
# The pyramid ends when a whole level is about one screen tile.
COARSEST_SIDE = 128


class Level(BaseModel, frozen=True):
    voxel_size_nm: Float3
    start: Int3
    stop: Int3

    @property
    def grid(self) -> Grid:
        return Grid(self.voxel_size_nm)

    @property
    def box(self) -> Box:
        return Box(self.start, self.stop)

    @property
    def chunk_shape(self) -> Int3:
        depth_nm, _, width_nm = self.voxel_size_nm
        return (16, 128, 128) if depth_nm >= 4 * width_nm else (32, 64, 64)


class Manifest(BaseModel, frozen=True):
    version: str  # Names this import's voxels, in URLs that browsers cache for ever.
    levels: tuple[Level, ...]
    image_dtype: str
    display_range: tuple[float, float]
    supervoxels: int  # Zero when there is no segmentation.
    segmented_by: str | None = None  # For supervoxels that precompute made, the key of everything that went into them.


def plan_pyramid(grid: Grid, box: Box) -> tuple[Level, ...]:
    """Halve the finest axes, level by level, so that voxels tend towards cubes."""
    levels = [Level(voxel_size_nm=grid.voxel_size_nm, start=box.start, stop=box.stop)]
    while max(box.shape) > COARSEST_SIDE:
        finest = min(grid.voxel_size_nm)
        coarser = Grid(float3(2 * size if size < 1.5 * finest else size for size in grid.voxel_size_nm))
        box, grid = coarser.cover(box, grid), coarser
        levels.append(Level(voxel_size_nm=grid.voxel_size_nm, start=box.start, stop=box.stop))
    return tuple(levels)
