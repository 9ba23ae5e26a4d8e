"""Trains the FFN on its own masks: each batch slot grows one example, a step for each step of the optimiser."""

import itertools

import numpy as np
import torch
from torch.nn import functional

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.geometry import Box, int3
from pathfinder_engine.core.settings import FfnRecipe
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.ffn.growth import Growth, Scene, room_for_view
from pathfinder_engine.ffn.model import Ffn
from pathfinder_engine.ffn.seeds import edges_of, find_seeds
from pathfinder_engine.ffn.stepping import Step
from pathfinder_engine.learning.device import CPU
from pathfinder_engine.learning.loading import get_worker_count, map_in_workers
from pathfinder_engine.learning.loop import BatchLoss, TrainingRun
from pathfinder_engine.learning.tissue import UNKNOWN, pick_by_size
from pathfinder_engine.learning.views import View

INSIDE, OUTSIDE = 0.95, 0.05
# How many deltas an example may move from its seed.
REACH = {"faces": 2, "offsets": 1}
OFFSETS = np.array([offset for offset in itertools.product((-1, 0, 1), repeat=3) if any(offset)])


class _Example:
    def __init__(self, network: Ffn, recipe: FfnRecipe, view: View, seed: np.ndarray, rng: np.random.Generator) -> None:
        spec, self._recipe = network.spec, recipe
        box = Box.around(seed, spec.field_of_view).grow(np.multiply(spec.deltas, REACH[recipe.moves]))
        image, affinities, labels = (
            Volume.of_array(array, network.grid).read(box) for array in (view.image, view.affinities, view.labels)
        )
        centre = int3(seed - box.start)
        # A seed outside every neuron has an empty target, which teaches the network to give it up.
        self.target = (labels == labels[centre]) & (labels > 0)
        self.is_known = labels != UNKNOWN
        is_open = room_for_view(spec, box.shape)
        if recipe.moves == "faces":
            is_open &= self.target
            is_open[centre] = True
        scene = Scene(image, affinities, is_open, CPU)  # One copy for each batch is faster than one for each example.
        self.growth = Growth(spec, scene, centre, scene.blank_canvas(), None)
        if recipe.moves == "offsets":
            self.growth.queue.extend(map(int3, centre + rng.permutation(OFFSETS) * spec.deltas))
        self.growth.advance()

    def goes_on(self, rng: np.random.Generator) -> bool:
        self.growth.queue.rotate(int(rng.integers(6)))  # A short example should not always take the easiest moves.
        return len(self.growth.steps) < self._recipe.most_steps and self.growth.advance()


def ffn_loss(network: Ffn, views: list[View], recipe: FfnRecipe, run: TrainingRun) -> BatchLoss:
    """Examples start at the seeds that inference would use, all equally often."""

    def find_labeled_seeds(view: View, _: np.random.Generator) -> np.ndarray:
        voxels = find_seeds(network.spec, edges_of(view.image, view.affinities))
        return np.asarray(voxels[view.labels[tuple(voxels.T)] >= 0])

    seeds = list(map_in_workers(find_labeled_seeds, views, np.random.default_rng(), get_worker_count(run.device)))
    counts = [len(own) for own in seeds]
    if not sum(counts):
        raise InputError("The training images give the FFN no seeds.")
    examples: list[_Example] = []

    def batch_loss(rng: np.random.Generator) -> torch.Tensor:
        del examples[run.batch_size :]
        while len(examples) < run.batch_size:
            which = pick_by_size(counts, rng)
            examples.append(_Example(network, recipe, views[which], rng.choice(seeds[which]), rng))
        inside = torch.from_numpy(np.stack([example.target[example.growth.view] for example in examples]))
        is_known = torch.from_numpy(np.stack([example.is_known[example.growth.view] for example in examples]))
        step = Step([example.growth for example in examples])
        logits = network(*(batch.to(run.device) for batch in step.inputs))
        step.finish(logits.detach().cpu(), move=recipe.moves == "faces")
        examples[:] = [example for example in examples if example.goes_on(rng)]
        targets = torch.where(inside.to(run.device), INSIDE, OUTSIDE)
        return functional.binary_cross_entropy_with_logits(logits, targets, is_known.to(run.device).float())

    return batch_loss
