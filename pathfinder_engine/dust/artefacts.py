"""Masks of what cannot be segmented, from an image of grey levels between 0 and 255."""

import cc3d
import numpy as np
from scipy import ndimage

from pathfinder_engine.core.geometry import Box, Int3
from pathfinder_engine.core.settings import ArtefactSettings
from pathfinder_engine.core.volume import Volume

# One lost section is no obstacle: the networks are trained to cross it.
FEWEST_SECTIONS = 2
# No real tissue is constant over a box of this many voxels.
FEATURELESS_BOX = (3, 15, 15)


def artefact_mask(image: Volume, box: Box, settings: ArtefactSettings) -> np.ndarray:
    """Wide patches that are far too dark or bright for a few sections, and begin and end abruptly.

    A pale cell body is thicker, and myelin fades from one section to the next.
    """
    grid = image.grid
    section_um2 = grid.voxel_size_nm[1] * grid.voxel_size_nm[2] / 1e6
    thickest = grid.voxels_spanning(settings.thickest_nm)[0]
    smoothing, dilation = (grid.voxels_spanning(nm)[1:] for nm in (settings.smoothing_nm, settings.dilation_nm))
    width = 2 * int(np.sqrt(settings.smallest_area_um2 / section_um2)) + max(smoothing) + max(dilation)
    seen = box.grow((thickest + 1, width, width)).intersect(image.box)
    smooth = ndimage.uniform_filter(image.read(seen), (1, *smoothing))
    extreme = (smooth < settings.darker_than) | (smooth > settings.brighter_than)
    for section in extreme:
        section[...] = cc3d.dust(section, settings.smallest_area_um2 / section_um2, connectivity=4, binary_image=True)
    if extreme.any():
        patches = cc3d.connected_components(extreme, connectivity=6)
        for patch, region in enumerate(ndimage.find_objects(patches), 1):
            own = patches[region] == patch
            if not (FEWEST_SECTIONS <= len(own) <= thickest and _step_in_z(smooth, region, own) >= settings.least_step):
                extreme[region] &= ~own
        extreme = ndimage.maximum_filter(extreme, (1, *(2 * np.array(dilation) + 1)))
    return np.asarray(extreme[box.slices_in(seen)])


def _step_in_z(smooth: np.ndarray, region: tuple[slice, ...], patch: np.ndarray) -> float:
    """How much a patch differs from its footprint in the sections before and after it, whichever is less."""
    sections, *plane = region
    level, footprint = np.median(smooth[region][patch]), patch.any(axis=0)
    beyond = [section for section in (sections.start - 1, sections.stop) if 0 <= section < len(smooth)]
    return float(min((abs(np.median(smooth[section, *plane][footprint]) - level) for section in beyond), default=0))


def featureless_mask(image: Volume, box: Box) -> np.ndarray:
    """Padding, and regions that were never imaged."""
    seen = box.grow(FEATURELESS_BOX).intersect(image.box)
    levels = image.read(seen).round().astype(np.uint8)
    # A constant box is constant in a subsample too, which rules out most blocks at a 25th of the cost.
    if not _find_constant_boxes(levels[:, ::5, ::5], (3, 2, 2)).any():
        return np.zeros(box.shape, bool)
    flat = _find_constant_boxes(levels, FEATURELESS_BOX)
    return np.asarray(ndimage.maximum_filter(flat, FEATURELESS_BOX)[box.slices_in(seen)])


def _find_constant_boxes(levels: np.ndarray, shape: Int3) -> np.ndarray:
    """Return whether the box of `shape` around each voxel holds a single value."""
    return np.asarray(ndimage.maximum_filter(levels, shape) == ndimage.minimum_filter(levels, shape))
