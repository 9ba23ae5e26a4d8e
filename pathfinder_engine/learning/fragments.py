"""Oversegments training tissue as an automatic segmenter would, so that later models learn from realistic errors."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pathfinder_engine.core.contacts import find_contacts
from pathfinder_engine.core.labels import count_overlaps
from pathfinder_engine.core.table import Table, best_rows, take
from pathfinder_engine.learning.augment import smooth_noise
from pathfinder_engine.learning.tissue import UNKNOWN
from pathfinder_engine.learning.views import View
from pathfinder_engine.learning.watershed import interior, watershed

SMALLEST_INTERIOR_VOXELS = 300
LEAST_PURITY = 0.6
SWALLOWED_SHARE = 0.08
LARGEST_SWALLOWED_VOXELS = 800


@dataclass(frozen=True)
class FragmentedTissue(View):
    fragments: np.ndarray
    neuron_of: (
        np.ndarray
    )  # By fragment; OTHER for one in none of the known neurons, and 0 for one that cannot be placed.
    voxels_of: np.ndarray
    contacts: Table  # Only those that are known to be true or false.

    @property
    def is_true_contact(self) -> np.ndarray:
        return np.asarray(self.neuron_of[self.contacts["a"]] == self.neuron_of[self.contacts["b"]])


def is_known(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether fragments of these neurons are known to belong together or apart."""
    return np.asarray((first != 0) & (second != 0) & (np.maximum(first, second) > 0))


def fragmented(view: View, rng: np.random.Generator) -> FragmentedTissue:
    fragments = watershed_fragments(view.affinities, rng) if view.supervoxels is None else view.supervoxels
    neuron_of, voxels_of = majority_neurons(fragments, view.labels)
    contacts = find_contacts(fragments, view.affinities, (slice(None),) * 3)
    known = take(contacts, is_known(neuron_of[contacts["a"]], neuron_of[contacts["b"]]))
    return FragmentedTissue(
        view.image, view.labels, view.affinities, view.supervoxels, fragments, neuron_of, voxels_of, known
    )


def watershed_fragments(affinities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Flood from the interiors of neurites. Noise in the seeding cuts some at random and lets others be swallowed."""
    shape = affinities.shape[1:]
    seeded = interior(affinities) > np.clip(205 + 50 * smooth_noise(shape, (4, 10, 10), rng), 90, 250)
    # Seeds never span two zones. Large zones cut long neurites, and small ones break off crumbs.
    zones = 1 + (smooth_noise(shape, (24, 44, 44), rng) > 0).astype(np.uint8)
    zones[smooth_noise(shape, (3, 9, 9), rng) > 1.5] += 2
    fragments = watershed(zones * seeded, affinities)
    fragments = _with_some_swallowed(fragments, affinities, rng)
    for section in np.flatnonzero(rng.random(len(fragments)) < 0.25):  # Other segmenters' borders are less exact.
        fragments[section] = ndimage.shift(fragments[section], rng.integers(-1, 2, 2), order=0, mode="nearest")
    return fragments


def _with_some_swallowed(fragments: np.ndarray, affinities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give some small fragments to a much larger neighbour, which leaves gaps in their own neurites."""
    contacts, voxels = find_contacts(fragments, affinities, (slice(None),) * 3), np.bincount(fragments.ravel())
    small, large = (np.r_[contacts[first], contacts[second]] for first, second in ("ab", "ba"))
    is_prey = (rng.random(len(voxels)) < SWALLOWED_SHARE) & (voxels < LARGEST_SWALLOWED_VOXELS)
    rows = np.flatnonzero(is_prey[small] & (voxels[large] > 4 * voxels[small]))
    rows = rows[best_rows(small[rows], np.tile(contacts["faces"], 2)[rows] * rng.random(len(rows)))]
    owner = np.arange(len(voxels), dtype=fragments.dtype)
    owner[small[rows]] = large[rows]
    return np.asarray(owner[fragments])


def majority_neurons(fragments: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each fragment's neuron, or 0 where none holds most of it, and each fragment's size."""
    voxels_of = np.bincount(fragments.ravel())
    overlaps = count_overlaps(fragments, labels)
    fragment, neuron, overlap = (column[(overlaps[0] > 0) & (overlaps[1] != 0)] for column in overlaps)
    best = best_rows(fragment, overlap)
    pure = overlap[best] >= np.maximum(
        LEAST_PURITY * np.bincount(fragment, overlap)[fragment[best]], 0.25 * voxels_of[fragment[best]]
    )
    neuron_of = np.zeros(len(voxels_of), np.int32)
    neuron_of[fragment[best[pure]]] = neuron[best[pure]]
    return np.where(neuron_of == UNKNOWN, 0, neuron_of), voxels_of


def contact_weights(tissue: FragmentedTissue) -> np.ndarray:
    """How often to train on each contact: mostly those that look open, between fragments that matter."""
    contacts = tissue.contacts
    smaller = np.minimum(tissue.voxels_of[contacts["a"]], tissue.voxels_of[contacts["b"]])
    openness = contacts["affinity_sum"] / contacts["faces"]
    return np.asarray(np.sqrt(np.minimum(smaller, 1500)) * np.clip(openness * 4, 0.05, 1))


def interior_voxels(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random voxels of sizable segments, thinned so that thick ones do not crowd out thin ones."""
    voxels = rng.integers(labels.shape, size=(labels.size // 50, 3))
    found = labels[tuple(voxels.T)]
    sizes = np.bincount(np.maximum(labels, 0).ravel())[np.maximum(found, 0)]
    kept = (found > 0) & (sizes >= SMALLEST_INTERIOR_VOXELS)
    return np.asarray(voxels[kept & (rng.random(len(sizes)) < (SMALLEST_INTERIOR_VOXELS / sizes) ** 0.6)])
