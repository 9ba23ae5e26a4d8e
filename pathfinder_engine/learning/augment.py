"""Random crops of tissue, with what labs bring: other voxel sizes, stains and noise, myelin, and faulty sections."""

import edt
import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from pathfinder_engine.core.geometry import Int3
from pathfinder_engine.learning.tissue import Tissue

# Faults are drawn anew for each run of this many sections.
SECTIONS_TOGETHER = 12
ELASTIC_CELL, ELASTIC_VOXELS = 24, 2.0
SHEATH_VOXELS = (2.0, 9.0)


def smooth_noise(shape: tuple[int, ...], cell: tuple[int, int, int], rng: np.random.Generator) -> np.ndarray:
    coarse = torch.from_numpy(rng.standard_normal(np.floor_divide(shape, cell) + 2, np.float32))
    return functional.interpolate(coarse[None, None], shape, mode="trilinear")[0, 0].numpy()


def warped_crop(tissue: Tissue, shape: Int3, rng: np.random.Generator) -> Tissue:
    """A crop that is flipped, often turned, stretched and bent within the section, and sometimes misaligned."""
    depth, height, width = tissue.labels.shape
    first, *centre = _busy_place(tissue.labels, shape, rng)
    sections = np.minimum(np.arange(first, first + shape[0]), depth - 1)[:: rng.choice((1, -1))]
    offsets = np.moveaxis(np.indices(shape[1:]), 0, -1) - np.array(shape[1:]) // 2
    positions_yx = offsets @ _turn(rng.integers(4) * np.pi / 2) * (1, rng.choice((1, -1)))
    if rng.random() < 0.6:
        stretch = np.exp(rng.uniform(-0.25, 0.25) + rng.uniform(-0.1, 0.1, 2))
        bend = [smooth_noise((1, *shape[1:]), (1, ELASTIC_CELL, ELASTIC_CELL), rng)[0] for _ in "yx"]
        positions_yx = positions_yx * stretch @ _turn(rng.uniform(0, 2 * np.pi)) + ELASTIC_VOXELS * np.stack(bend, -1)
    positions_yx = positions_yx + (centre + _misalignment(shape[0], rng))[:, None, None]
    grid = torch.from_numpy(((positions_yx + 0.5) / (height, width) * 2 - 1)[..., ::-1].astype(np.float32))

    def sample(array: np.ndarray, mode: str) -> np.ndarray:
        planes = torch.from_numpy(array[sections]).float()[:, None]
        return functional.grid_sample(planes, grid, mode, "reflection", align_corners=False)[:, 0].numpy()

    supervoxels = None if tissue.supervoxels is None else sample(tissue.supervoxels, "nearest").astype(np.uint32)
    return Tissue(sample(tissue.image, "bicubic"), sample(tissue.labels, "nearest").astype(np.int32), supervoxels)


def _busy_place(labels: np.ndarray, shape: Int3, rng: np.random.Generator) -> np.ndarray:
    """A first section and a centre. Of two, the one with more neurons: a thick dendrite's inside teaches little."""
    sides = np.array(labels.shape)
    half = np.minimum(np.array(shape[1:]) * 2 // 5, sides[1:] // 2)
    places = rng.integers((0, *half), (max(sides[0] - shape[0], 0) + 1, *(sides[1:] - half + 1)), (2, 3))

    def neurons_at(place: np.ndarray) -> int:
        low, high = place[1:] - half, place[1:] + half
        return len(np.unique(labels[min(place[0] + shape[0] // 2, sides[0] - 1), low[0] : high[0], low[1] : high[1]]))

    return np.asarray(max(places, key=neurons_at))


def _turn(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def _misalignment(sections: int, rng: np.random.Generator) -> np.ndarray:
    """(section, 2): single sections slip, and the rest of the stack steps aside."""
    shifts = np.zeros((sections, 2))
    for slipped in np.flatnonzero(rng.random(sections) < 0.25 / SECTIONS_TOGETHER):
        shifts[slipped : slipped + rng.choice((1, sections))] += rng.integers(-4, 5, 2)
    return shifts


def with_myelin(tissue: Tissue, sheaths: int, rng: np.random.Generator) -> Tissue:
    """Paint dark sheaths round some neurons, over their neighbours. Labelled volumes hold too few real ones."""
    image, labels = tissue.image.copy(), tissue.labels.copy()
    drawn = labels[tuple(rng.integers(labels.shape, size=(sheaths, 3)).T)]
    for neuron in np.unique(drawn[drawn > 0]):
        distance = edt.edt(labels != neuron, anisotropy=(1.7, 1, 1))
        thickness = rng.uniform(*SHEATH_VOXELS) * (1 + 0.2 * smooth_noise(labels.shape, (4, 12, 12), rng))
        inner = rng.uniform(0.3, 1.5)
        cover = np.clip(np.minimum(distance - inner, thickness + inner - distance) + 0.5, 0, 1) * (distance > 0)
        layers = rng.uniform(0, 0.4) * np.sin(distance * rng.uniform(1, 2.5))
        sheath = rng.uniform(-3.2, -1.6) + layers + 0.25 * smooth_noise(labels.shape, (1, 4, 4), rng) + 0.1 * image
        image += (cover * (sheath - image)).astype(np.float32)
        labels[(distance > 0) & (distance < thickness + inner)] = 0
    return Tissue(image, labels, tissue.supervoxels)


def degrade(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    runs = np.array_split(image, max(len(image) // SECTIONS_TOGETHER, 1))
    return np.concatenate([_with_faults(_restained(_refocused(run, rng), rng), rng) for run in runs], dtype=np.float32)


def _refocused(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As if resampled from coarser pixels or thicker sections, or imaged more sharply."""
    choice = rng.random()
    if choice < 0.1:
        return np.asarray(ndimage.gaussian_filter(image, rng.uniform(0.4, 1.0), axes=(1, 2)))
    if choice < 0.16:
        thick = functional.interpolate(torch.from_numpy(image.T.copy()), int(len(image) / rng.uniform(1.3, 2)) + 1)
        return functional.interpolate(thick, len(image), mode="linear").numpy().T
    if choice < 0.28:
        return np.asarray(image + rng.uniform(0.3, 1.2) * (image - ndimage.gaussian_filter(image, 1, axes=(1, 2))))
    return image


def _restained(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    sections = (len(image), 1, 1)
    image = image + rng.normal(0, 0.06) * (np.square(image) - 1)
    image = image * np.exp(rng.normal(-0.03, 0.16) + rng.normal(0, 0.08, sections))
    image += rng.normal(0, 0.2) + rng.normal(0, 0.1, sections)
    if rng.random() < 0.3:
        image += rng.uniform(0, 0.4) * smooth_noise(image.shape, (2, 60, 60), rng)
    if rng.random() < 0.25:
        image += rng.uniform(0, 0.45) * rng.standard_normal(image.shape, np.float32)
    return image


def _with_faults(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sometimes a section is blurred, one or two are lost, or dust hides part of one."""
    blurred, lost, dusty = rng.integers(len(image), size=3)
    if rng.random() < 0.2:
        image[blurred] = ndimage.gaussian_filter(image[blurred], rng.uniform(0.5, 2.5))
    if rng.random() < 0.08:
        image[lost : lost + rng.choice((1, 1, 2))] = 0
    if rng.random() < 0.08:
        image[dusty][smooth_noise((1, *image.shape[1:]), (1, 30, 30), rng)[0] > 0.7] = rng.choice((-4, -3, 2))
    return image
