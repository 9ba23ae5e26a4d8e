"""Trains SENSE to extend a fragment to the whole of its neuron within the field of view."""

from dataclasses import dataclass

import cc3d
import numpy as np
import torch
from torch.nn import functional

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.geometry import Box
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.learning.fragments import contact_weights, fragmented, interior_voxels
from pathfinder_engine.learning.loading import BatchLoader
from pathfinder_engine.learning.loop import BatchLoss, TrainingRun
from pathfinder_engine.learning.tissue import UNKNOWN, pick_by_size
from pathfinder_engine.learning.views import View
from pathfinder_engine.sense.model import Sense

# Fragments cover the membranes that reference labels leave out, so those voxels barely count.
UNLABELLED_WEIGHT = 0.1
TRUE_CONTACT_WEIGHT = 2.5
CENTRE_JITTER = np.array((2, 5, 5))
FAR_SHARE = 0.15  # Of the views, those that lie three times as far off, as when a mask is followed across a gap.


@dataclass(frozen=True)
class Prompts:
    """The queries to train on in one view: a voxel, the segment to prompt with there, and that segment's neuron."""

    view: View
    segments: np.ndarray
    voxels: np.ndarray
    prompted: np.ndarray
    neurons: np.ndarray
    cumulative_weights: np.ndarray

    @classmethod
    def of(cls, view: View, rng: np.random.Generator) -> "Prompts":
        """With the trunk, both sides of the contacts between model-made fragments; without, inside whole neurons."""
        if not len(view.affinities):
            voxels = interior_voxels(view.labels, rng)
            neurons = view.labels[tuple(voxels.T)]
            return cls(view, view.labels, voxels, neurons, neurons, np.arange(1, len(voxels) + 1))
        tissue = fragmented(view, rng)
        voxels, prompted = (np.concatenate([tissue.contacts[name + side] for side in "ab"]) for name in ("voxel_", ""))
        weights = np.tile(contact_weights(tissue) * np.where(tissue.is_true_contact, TRUE_CONTACT_WEIGHT, 1), 2)
        known = tissue.neuron_of[prompted] > 0
        voxels, prompted = voxels[known], prompted[known]
        return cls(view, tissue.fragments, voxels, prompted, tissue.neuron_of[prompted], np.cumsum(weights[known]))

    def example(self, network: Sense, rng: np.random.Generator) -> list[np.ndarray]:
        row = np.searchsorted(self.cumulative_weights, rng.random() * self.cumulative_weights[-1])
        jitter = CENTRE_JITTER * (3 if rng.random() < FAR_SHARE else 1)
        box = Box.around(self.voxels[row] + rng.integers(-jitter, jitter + 1), network.spec.field_of_view)
        image, affinities, segments, labels = (
            Volume.of_array(array, network.grid).read(box)
            for array in (self.view.image, self.view.affinities, self.segments, self.view.labels)
        )
        prompt = segments == self.prompted[row]
        # Where a fragment has strayed into another neuron, the view can only show that one.
        seen = np.bincount(labels[prompt & (labels > 0)], minlength=1)
        target = labels == (seen.argmax() or self.neurons[row])
        branches = cc3d.connected_components(target)
        is_unknowable = (labels == UNKNOWN) | (target & ~np.isin(branches, np.unique(branches[prompt])))
        weights = np.where(labels != 0, np.float32(1), np.float32(UNLABELLED_WEIGHT)) * ~is_unknowable
        return [image, affinities, prompt, target, weights]


def sense_loss(network: Sense, prompts: list[Prompts], run: TrainingRun) -> BatchLoss:
    counts = [len(own.voxels) for own in prompts]
    if not sum(counts):
        raise InputError("The training labels hold no touching fragments to learn from.")

    loader = BatchLoader(lambda rng: prompts[pick_by_size(counts, rng)].example(network, rng), run.device)

    def batch_loss(rng: np.random.Generator) -> torch.Tensor:
        image, affinities, segment, target, weights = loader.load_batch(run.batch_size, rng)
        logits = network(image, affinities, segment)
        wanted, weight, given = (part.float() for part in (target, weights, segment & network.prompted))
        # Dice over what lies beyond the prompt makes a thin continuation count as much as a thick one.
        beyond, predicted = weight * (1 - given), logits.sigmoid()
        shared, total = ((beyond * part).sum((1, 2, 3)) for part in (predicted * wanted, predicted + wanted))
        dice = 1 - ((2 * shared + 10) / (total + 10)).mean()
        return 4 * functional.binary_cross_entropy_with_logits(logits, wanted, weight) + dice

    return batch_loss
