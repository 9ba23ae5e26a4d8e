"""Geometric prompt sampling: the points from which PEC prompts one profile towards another."""

import numpy as np
from scipy import ndimage


def _depth(profile: np.ndarray) -> np.ndarray:
    return np.asarray(ndimage.distance_transform_edt(np.pad(profile, 1))[1:-1, 1:-1])


def centre_point(own: np.ndarray) -> np.ndarray:
    """(1, 1, 2): the deepest pixel alone, as the one prompt."""
    return np.array([[np.unravel_index(_depth(own).argmax(), own.shape)]])


def prompt_points(
    own: np.ndarray, other: np.ndarray, trials: int, rng: np.random.Generator, margin_px: float | None = None
) -> np.ndarray:
    """(trial, 4, 2) pixels inside `own`: its anchor, one rear point far from `other`, and two probes near it.

    They are deeper than `margin_px`. If it is None or no pixel is so deep, they have at least half the maximum depth.
    """
    depth = _depth(own)
    safe = np.argwhere(depth > margin_px if margin_px and depth.max() > margin_px else depth >= depth.max() / 2)
    safe = safe[np.argsort(ndimage.distance_transform_edt(~other)[tuple(safe.T)], kind="stable")]
    anchor = np.unravel_index(depth.argmax(), depth.shape)
    rear, front = safe[-max(len(safe) // 20, 1) :], safe[: max(len(safe) // 10, 3)]
    return np.array([[anchor, rng.choice(rear), *rng.choice(front, 2, replace=len(front) < 2)] for _ in range(trials)])
