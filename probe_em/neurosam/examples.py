"""Training clips: a few sections of labelled tissue, with prompts like those that PEC and ASP make of supervoxels."""

from dataclasses import dataclass

import cc3d
import numpy as np
from scipy import ndimage

from pathfinder_engine.core.labels import grow_labels
from pathfinder_engine.learning.augment import degrade, warped_crop
from pathfinder_engine.learning.tissue import Tissue
from probe_em.dasv.prompts import prompt_points

# How many frames a clip has, and how often. Most splits are settled within a section or two.
CLIP_LENGTHS = {2: 0.55, 3: 0.33, 5: 0.12}
OBJECT_FRAMES = 6  # Objects tracked, times the frames that they are tracked into.
PROFILES_PER_FRAME = 4
SMALLEST_PROFILE = 1 / 700  # As a share of the crop.
IGNORED = -1


@dataclass(frozen=True)
class Clip:
    """Targets are 1 on the prompted neurite, 0 off it, and `IGNORED` on its branches that join outside the clip."""

    frames: np.ndarray  # (frame, y, x)
    first_masks: np.ndarray  # (object, y, x)
    tracked: np.ndarray  # (object, frame after the first, y, x)
    points: dict[int, tuple[np.ndarray, np.ndarray]]  # By frame: (prompt, 4, 2) pixels, and (prompt, y, x) targets.


def draw_clip(tissue: Tissue, side: int, rng: np.random.Generator) -> Clip | None:
    """None where the crop happens to hold no neurite."""
    length = int(rng.choice(list(CLIP_LENGTHS), p=list(CLIP_LENGTHS.values())))
    crop = warped_crop(tissue, (length, side, side), rng)
    # Supervoxels reach to the middle of the membrane.
    labels = np.concatenate([grow_labels(section[None], 1 + side // 100) for section in crop.labels])
    neurites = cc3d.connected_components(labels, connectivity=26)
    profiles = _pick_profiles(labels[0], labels[1], max(OBJECT_FRAMES // (length - 1), 2), rng)
    if not profiles:
        return None
    frames = degrade(crop.image, rng)
    points = {
        number: prompts
        for number in range(2)
        if frames[number].any() and (prompts := _point_prompts(labels[number], rng))
    }
    tracked = [_target(labels, neurites == neurites[0][profile][0])[1:] for profile in profiles]
    return Clip(frames, np.array([_as_supervoxel(it, rng) for it in profiles]), np.array(tracked), points)


def _target(labels: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return np.where(wanted, 1, IGNORED * (labels == labels[wanted][0])).astype(np.int8)


def _pick_profiles(section: np.ndarray, following: np.ndarray, most: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Connected profiles, mostly those near the middle that shift or change, which is where segmenters split."""
    parts = cc3d.connected_components(section, connectivity=8)
    areas = np.bincount(parts.ravel())
    margin = len(section) // 8
    central = np.bincount(parts[margin:-margin, margin:-margin].ravel(), minlength=len(areas))
    moved = np.bincount(parts.ravel(), (section != following).ravel())
    weights = (central * (0.15 + moved / np.maximum(areas, 1)) / np.maximum(areas, 1))[1:]
    weights *= areas[1:] >= SMALLEST_PROFILE * section.size
    if not weights.any():
        return []
    numbers = rng.choice(
        len(weights), min(most, int(np.count_nonzero(weights))), replace=False, p=weights / weights.sum()
    )
    return [parts == number + 1 for number in numbers]


def _part_of(profile: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    along = np.tensordot(rng.standard_normal(2), np.indices(profile.shape), 1)
    return np.asarray(profile & (along <= np.quantile(along[profile], rng.uniform(0.15, 0.8))))


def _as_supervoxel(profile: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Where a supervoxel ends, it often holds only part of the neurite, and its border is inexact."""
    mask = _part_of(profile, rng) if rng.random() < 0.35 else profile
    if rng.random() < 0.5:
        blurred = ndimage.gaussian_filter(np.roll(mask, rng.integers(-1, 2, 2), (0, 1)).astype(np.float32), 1)
        mask = blurred > blurred.max() * rng.uniform(0.3, 0.75)
    return mask


def _point_prompts(section: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray] | None:
    """PEC's points, on part of a profile and facing the rest of it, or facing a neighbour across the membrane."""
    points, targets = [], []
    for profile in _pick_profiles(section, section, PROFILES_PER_FRAME, rng):
        own = _part_of(profile, rng) if rng.random() < 0.6 else profile
        other = profile & ~own
        if not other.any() or rng.random() < 0.3:
            beside = section[ndimage.binary_dilation(own, iterations=2) & ~profile]
            other = (section == rng.choice(beside)) & ~profile if len(beside) else ~own
        points.append(prompt_points(own, other, 1, rng)[0])
        targets.append(_target(section, profile))
    return (np.array(points), np.array(targets)) if points else None
