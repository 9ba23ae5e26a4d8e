"""What DASV asks of a promptable segmentation model. Images are standardised (y, x); masks are probabilities."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np


class Segmenter(Protocol):
    def masks_from_points(self, images: Sequence[np.ndarray], points_yx: Sequence[np.ndarray]) -> list[np.ndarray]:
        """For each image, and each row of its (prompt, point, 2) positive pixel indices, one mask."""

    def propagate(self, frames: np.ndarray, first_masks: np.ndarray) -> Iterator[np.ndarray]:
        """The (object, y, x) masks on each frame after the first, computed as they are asked for."""
