"""Detects inverted contrast, in which membranes are bright and cytoplasm is dark.

Membranes are the thin lines of a section. On a line the Hessian is anisotropic, and its trace is positive if the line
is dark, so the two correlate positively in normal contrast and negatively in inverted contrast. The histogram does not
tell them apart: its skewness has opposite signs in mouse cortex and in fly medulla.
"""

import numpy as np
from scipy import ndimage

from pathfinder_engine.core.padding import ImagedRegion, sample_patches
from pathfinder_engine.core.volume import Volume

MEMBRANE_SIGMA_NM = 17.0
PATCH_COUNT = 128
MIN_PATCH_PIXEL_COUNT = 100
# Real tissue scores about 0.1 to 0.2, with a standard deviation of about 0.075 for 1 µm² of sections.
MIN_SCORE, SCORE_DEVIATION_UM = 0.01, 0.075


def has_inverted_contrast(image: Volume, region: ImagedRegion) -> bool:
    """Return whether the tissue of `image` has significantly more bright lines than dark ones."""
    pixel_size_nm = np.array(image.grid.voxel_size_nm[1:])
    sigma = np.maximum(MEMBRANE_SIGMA_NM / pixel_size_nm, 0.8)
    scores, pixel_counts = [], []
    for box in sample_patches(image):
        score, pixel_count = _score_patch(image.read(box)[0], region.compute_padding_mask(image.grid, box)[0], sigma)
        if pixel_count:
            scores.append(score)
            pixel_counts.append(pixel_count)
        if len(scores) == PATCH_COUNT:
            break
    if not scores:
        return False
    area_um2 = sum(pixel_counts) * pixel_size_nm.prod() / 1e6
    return bool(np.average(scores, weights=pixel_counts) < -max(MIN_SCORE, 2 * SCORE_DEVIATION_UM / np.sqrt(area_um2)))


def _score_patch(patch: np.ndarray, is_padding: np.ndarray, sigma: np.ndarray) -> tuple[float, int]:
    """Return the correlation of the Hessian's trace and anisotropy, and the number of pixels that it is based on."""
    is_valid = ~ndimage.maximum_filter(is_padding, 2 * np.ceil(3 * sigma).astype(int) + 1)
    if is_valid.sum() < MIN_PATCH_PIXEL_COUNT or patch[is_valid].min() == patch[is_valid].max():
        return 0.0, 0
    # Centered ranks make the score independent of gamma and of histogram equalization.
    ordered = np.sort(patch[~is_padding])
    ranks = ((ordered.searchsorted(patch) + ordered.searchsorted(patch, "right")) / len(ordered) - 1) * ~is_padding
    yy, xx, xy = (
        (ndimage.gaussian_filter(ranks, sigma, order) * np.prod(sigma**order))[is_valid]
        for order in ((2, 0), (0, 2), (1, 1))
    )
    covariance = np.cov(yy + xx, np.hypot(yy - xx, 2 * xy))
    return float(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1] + 1e-20)), int(is_valid.sum())
