"""Renders labelled tissue as EM. Tones are grey levels."""

import edt
import numpy as np
from scipy import ndimage

from pathfinder_engine.core.labels import face_neighbours
from pathfinder_engine.synthetic.classes import TissueClass
from pathfinder_engine.synthetic.space import GRID, Noise

# For each class: its tone, the share of the cytoplasm's grain that it keeps, and the depth that mitochondria
# see in it at most (they need 60 nm, and are commoner up to 200 nm).
LOOKS = {
    TissueClass.AXON: (172, 1.0, 200),
    TissueClass.DENDRITE: (188, 0.9, 130),
    TissueClass.SOMA: (168, 1.1, 61),
    TissueClass.NUCLEUS: (182, 0.7, 0),
    TissueClass.ASTROCYTE: (210, 0.45, 0),
    TissueClass.MICROGLIA: (140, 0.8, 0),
    TissueClass.VESSEL: (220, 0.15, 0),
    TissueClass.MYELINATED_AXON: (186, 0.8, 70),
    TissueClass.MYELIN: (48, 0.4, 0),
}
CYTOPLASM_TONE = 176
VESSEL_WALL_NM, VESSEL_WALL_TONE = 150, 138
DUST_TONES = (3, 12)


def render(neurons: np.ndarray, in_bouton: np.ndarray, noise: Noise, classes: np.ndarray | None = None) -> np.ndarray:
    """The uint8 image. Without `classes`, every cell has the same kind of cytoplasm."""
    rng, membrane = noise.rng, _membrane(neurons, noise)
    depth_nm = edt.edt(neurons, anisotropy=GRID.voxel_size_nm)

    tone = rng.normal(CYTOPLASM_TONE, 8, neurons.max() + 1).astype(np.float32)
    tone[0] = 165
    image = tone[neurons] + 13 * noise.field(13)
    if classes is not None:
        _apply_looks(image, depth_nm, classes)
        _add_class_textures(image, classes, noise)
    mitochondria = (depth_nm > 60) & (noise.field(150) + np.minimum(depth_nm, 200) / 200 > 1.5)
    image[mitochondria] = 80 + 16 * noise.field(10)[mitochondria]
    image -= 210 * _specks(in_bouton & (depth_nm > 30) & ~mitochondria, 0.09, rng)
    image += (85 - image) * np.minimum(membrane, 1.1)
    del membrane, depth_nm
    return _photograph(image, rng)


def cover_with_dust(image: np.ndarray, dust: np.ndarray, rng: np.random.Generator) -> None:
    image[dust] = rng.integers(*DUST_TONES, np.count_nonzero(dust), endpoint=True)


def _membrane(neurons: np.ndarray, noise: Noise) -> np.ndarray:
    """Deliberately soft: networks trained on real EM read thin, sharp, dark lines as organelles."""
    membrane = np.zeros(neurons.shape, np.float32)
    for (low, high), darkness in zip(face_neighbours(), (0.35, 0.8, 0.8), strict=True):
        differs = (neurons[low] != neurons[high]) * np.float32(darkness)
        membrane[low] += differs
        membrane[high] += differs * 0.7
    membrane = np.minimum(membrane, 1) * np.clip(1 + 0.16 * noise.field(120), 0.4, 1.3)
    return np.asarray(ndimage.gaussian_filter(membrane, (0.3, 0.6, 0.6)))


def _specks(allowed: np.ndarray, density: float, rng: np.random.Generator) -> np.ndarray:
    specks = np.empty(allowed.shape, np.float32)
    for z, section in enumerate(allowed):
        specks[z] = ndimage.gaussian_filter((section & (rng.random(section.shape) < density)).astype(np.float32), 0.7)
    return specks


def _apply_looks(image: np.ndarray, depth_nm: np.ndarray, classes: np.ndarray) -> None:
    """Give each class its tone and grain, and limit `depth_nm` to what its mitochondria see."""
    rows = [(CYTOPLASM_TONE, 1.0, 0), *(LOOKS[tissue_class] for tissue_class in TissueClass)]
    tone, grain, deepest_nm = np.array(rows, np.float32).T
    for section, section_depth_nm, section_classes in zip(image, depth_nm, classes, strict=True):
        variation = section - CYTOPLASM_TONE
        section[:] = tone[section_classes] + grain[section_classes] * variation
        wall = (section_classes == TissueClass.VESSEL) & (section_depth_nm < VESSEL_WALL_NM)
        section[wall] = VESSEL_WALL_TONE + 0.8 * variation[wall]
        np.minimum(section_depth_nm, deepest_nm[section_classes], out=section_depth_nm)


def _add_class_textures(image: np.ndarray, classes: np.ndarray, noise: Noise) -> None:
    clumps = noise.field(60)
    soma, nucleus = classes == TissueClass.SOMA, classes == TissueClass.NUCLEUS
    image[soma] -= 42 * np.exp(-np.square(clumps[soma] / 0.22))  # Sheets of reticulum.
    image[nucleus] -= 60 * np.clip(2 * clumps[nucleus] - 1.4, 0, 1)  # Chromatin.
    for z in np.flatnonzero(nucleus.any(axis=(1, 2))):
        image[z][nucleus[z] & ~ndimage.minimum_filter(nucleus[z], 5)] = 105  # The envelope.
    image -= 380 * _specks((classes == TissueClass.ASTROCYTE) & (clumps > 0), 0.035, noise.rng)  # Glycogen.


def _photograph(tissue: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Blur, detector noise, and a gain and an offset for each section."""
    image = rng.normal(0, 4, tissue.shape)
    image += ndimage.gaussian_filter(tissue, (0.2, 0.5, 0.5))
    image *= rng.normal(1, 0.02, (len(image), 1, 1))
    image += rng.normal(0, 2, (len(image), 1, 1))
    return np.clip(image, 1, 255, out=image).astype(np.uint8)
