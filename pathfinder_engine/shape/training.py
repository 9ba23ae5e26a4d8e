"""Trains SHAPE to tell parts of one neuron from parts of two."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch.nn import functional

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.table import Table, take
from pathfinder_engine.learning.loop import BatchLoss, TrainingRun
from pathfinder_engine.shape.clouds import cloud_of
from pathfinder_engine.shape.model import ShapeNet, ShapeSpec, turned
from pathfinder_engine.shape.surface import Surfaces

# As a share of the radius.
CENTRE_JITTER = 0.08
# Mergers are sought along whole skeletons, so some plausible examples lie away from any contact.
INTERIOR_SHARE = 0.25


class Examples(Protocol):
    def parts(self, plausible: bool, spec: ShapeSpec, rng: np.random.Generator) -> list[np.ndarray]:
        """Surface points of one example, in nm from its centre."""


# Each with its share of the draws.
Sources = list[tuple[Examples, float]]


@dataclass(frozen=True)
class Neighbourhood:
    """Segments of known neurons."""

    surfaces: Surfaces
    siblings: dict[int, list[int]]  # The touching segments of the same neuron.
    interior: Table  # Places inside single segments: `id` and `point_nm`.

    @staticmethod
    def siblings_of(first: np.ndarray, second: np.ndarray) -> dict[int, list[int]]:
        siblings = defaultdict(list)
        for a, b in zip(first.tolist(), second.tolist(), strict=True):
            siblings[a].append(b)
            siblings[b].append(a)
        return dict(siblings)


class PairExamples:
    """`pairs` has `a`, `b`, `point_nm`, `is_true` and the `weight` with which to draw each."""

    def __init__(self, neighbourhood: Neighbourhood, pairs: Table) -> None:
        self._around = neighbourhood
        self._pairs = [take(pairs, pairs["is_true"] == truth) for truth in (False, True)]
        self._cumulative = [np.cumsum(own["weight"]) for own in self._pairs]
        self.count = min(len(own) for own in self._cumulative)

    def parts(self, plausible: bool, spec: ShapeSpec, rng: np.random.Generator) -> list[np.ndarray]:
        """A pair, half of the time grown by further segments of the same neurons."""
        interior, siblings = self._around.interior, self._around.siblings
        if plausible and len(interior["id"]) and rng.random() < INTERIOR_SHARE:
            row = rng.integers(len(interior["id"]))
            members, centre_nm = {int(interior["id"][row])}, interior["point_nm"][row]
        else:
            pairs, cumulative = self._pairs[plausible], self._cumulative[plausible]
            row = np.searchsorted(cumulative, rng.random() * cumulative[-1])
            members, centre_nm = {int(pairs["a"][row]), int(pairs["b"][row])}, pairs["point_nm"][row]
        for _ in range(rng.choice((0, 0, 1, 2))):
            members |= {other for one in members for other in siblings.get(one, ())[:6] if rng.random() < 0.8}
        centre_nm = centre_nm + rng.normal(0, CENTRE_JITTER * spec.radius_nm, 3)
        return self._around.surfaces.around(sorted(members), centre_nm, spec.radius_nm)


def shared_out(examples: Sequence[PairExamples], share: float) -> Sources:
    """Divide a share of the training among those that hold both true and false pairs."""
    total = sum(np.sqrt(own.count) for own in examples)
    return [(own, share * np.sqrt(own.count) / total) for own in examples if own.count and share]


def example_clouds(
    sources: Sources, count: int, spec: ShapeSpec, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Clouds, and whether each is plausible. Half are, whichever source they come from."""
    if not sources:
        raise InputError("The labels hold too few neighbouring fragments to give SHAPE examples.")
    shares, plausible = np.array([share for _, share in sources]), np.arange(count) % 2 == 1
    drawn = zip(rng.choice(len(sources), count, p=shares / shares.sum()), plausible.tolist(), strict=True)
    return np.stack(
        [cloud_of(sources[which][0].parts(label, spec, rng), spec, rng) for which, label in drawn]
    ), plausible


def shape_loss(network: ShapeNet, sources: Sources, run: TrainingRun) -> BatchLoss:
    def batch_loss(rng: np.random.Generator) -> torch.Tensor:
        size = max(run.batch_size, 2)
        clouds, plausible = example_clouds(sources, size, network.spec, rng)
        flips_and_scales = rng.choice((-1, 1), (size, 1, 3)) * rng.uniform(0.9, 1.1, (size, 1, 1))
        points = torch.from_numpy(clouds * flips_and_scales.astype(np.float32)).to(run.device)
        points = turned(points, network.turns(rng.uniform(0, 2 * np.pi, size), rng))
        logits = network(points, network.group(points))
        return functional.binary_cross_entropy_with_logits(logits, torch.from_numpy(plausible).to(logits))

    return batch_loss
