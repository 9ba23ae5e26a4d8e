"""Probe-EM's metric. A supervoxel belongs to the neuron that holds most of it, and weighs its reference nodes."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from pathfinder_engine.metrics.reference import Comparison
from pathfinder_engine.metrics.review import Oracle


@dataclass(frozen=True)
class Task:
    """A neuron to be traced from one of its supervoxels."""

    seed: int
    missing: frozenset[int]


class TraceScorer:
    def __init__(self, comparison: Comparison) -> None:
        self.oracle = Oracle(comparison)
        self._nodes = Counter(comparison.node_supervoxels.tolist())
        self._seed_nodes = Counter(comparison.node_supervoxels[comparison.truth.is_seedable].tolist())

    def tasks(self, most_supervoxels: int) -> list[Task]:
        """Each neuron is seeded where it has most nodes. Those with most nodes left to find come first."""
        seeded = ((max(own, key=self._seed_nodes.__getitem__), own) for own in self.oracle.neurons())
        tasks = [
            Task(seed, frozenset(own) - {seed})
            for seed, own in seeded
            if self._seed_nodes[seed] and len(own) <= most_supervoxels
        ]
        return sorted(
            (it for it in tasks if self._weight(it.missing)), key=lambda it: (-self._weight(it.missing), -it.seed)
        )

    def score(self, task: Task, traced: Iterable[int]) -> dict[str, float]:
        """The seed does not count. Precision is 1 if nothing was traced."""
        found = {*traced} - {task.seed}
        right, everything = self._weight(found & task.missing), self._weight(found)
        recall, precision = right / self._weight(task.missing), right / everything if everything else 1.0
        f1 = 2 * recall * precision / (recall + precision) if right else 0.0
        return {"recall": recall, "precision": precision, "f1": f1}

    def _weight(self, supervoxels: Iterable[int]) -> int:
        return sum(self._nodes[supervoxel] for supervoxel in supervoxels)
