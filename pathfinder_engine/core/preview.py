"""A picture by which to check an import: three sections through the middle, in true proportions, with the overlay."""

import numpy as np
from PIL import Image, ImageDraw

from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.geometry import Box, int3

SIDE_PX, MARGIN_PX = 520, 22
MOST_VOXELS_ACROSS = 512
OPACITY = 0.3


def preview_of(dataset: Dataset) -> Image.Image:
    sizes_nm, whole = np.array(dataset.grid.voxel_size_nm), dataset.box
    side_nm = min(MOST_VOXELS_ACROSS * sizes_nm.min(), max(sizes_nm * whole.shape))
    centre = np.add(whole.start, whole.stop) // 2
    picture = Image.new("RGB", (3 * (SIDE_PX + MARGIN_PX) + MARGIN_PX, SIDE_PX + 2 * MARGIN_PX), "#14171c")
    for across, name in enumerate("zyx"):
        shape = np.where(np.arange(3) == across, 1, np.ceil(side_nm / sizes_nm))
        box = Box.around(centre, int3(shape)).intersect(whole)
        height, width = np.delete(box.shape * sizes_nm, across) * SIDE_PX / (shape * sizes_nm).max()
        section = Image.fromarray(_overlaid(dataset, box).squeeze(across))
        left = MARGIN_PX + across * (SIDE_PX + MARGIN_PX)
        picture.paste(section.resize((int(width) + 1, int(height) + 1), Image.Resampling.NEAREST), (left, MARGIN_PX))
        down, right = (other for other in "zyx" if other != name)
        ImageDraw.Draw(picture).text(
            (left, 4), f"{name} = {centre[across]}    {right} to the right, {down} down", "white", font_size=13
        )
    return picture


def _overlaid(dataset: Dataset, box: Box) -> np.ndarray:
    low, high = dataset.manifest.display_range
    colours = np.clip((dataset.image[0].read(box) - np.float32(low)) * (255 / (high - low)), 0, 255)[..., None].repeat(
        3, -1
    )
    if dataset.manifest.supervoxels:
        labels = dataset.segmentation[0].read(box)
        hashed = (labels * np.uint64(0x9E3779B97F4A7C15))[..., None].view(np.uint8)[..., -3:]
        colours += OPACITY * (hashed - colours) * (labels > 0)[..., None]
    return colours.astype(np.uint8)
