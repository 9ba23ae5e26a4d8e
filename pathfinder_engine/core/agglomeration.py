"""Average-linkage agglomeration over pair probabilities."""

import heapq
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from pathfinder_engine.core.table import Table


@dataclass
class _Bundle:
    """All the pairs between two groups."""

    weighted_probability: float
    weight: float
    best: tuple[float, int]  # The most probable pair's probability and row.

    def absorb(self, other: "_Bundle") -> None:
        self.weighted_probability += other.weighted_probability
        self.weight += other.weight
        self.best = max(self.best, other.best)


def agglomerate(pairs: Table, join_above: float, stakes: Mapping[int, float] | None = None) -> list[tuple[int, float]]:
    """Join the two groups of highest mean probability until none is above the threshold.

    `pairs` has `a`, `b`, `probability` and `weight`. Improbable pairs matter: they hold apart two neurons
    that one mistaken pair would join. The `stakes` of a group's members add up, and the root of the smaller group's
    weighs against each join, so that two large ones need more than one pair.
    Returns, for each join, the row of its best pair and the mean.
    """
    bundles: dict[int, dict[int, _Bundle]] = defaultdict(dict)
    at_stake = defaultdict(float, stakes or {})

    def entry(a: int, b: int) -> tuple[float, int, int]:
        return -bundles[a][b].weighted_probability / (bundles[a][b].weight + min(at_stake[a], at_stake[b]) ** 0.5), a, b

    heap = []
    rows = zip(*(pairs[column].tolist() for column in ("a", "b", "probability", "weight")), strict=True)
    for row, (a, b, probability, weight) in enumerate(rows):
        bundles[a][b] = bundles[b][a] = _Bundle(probability * weight, weight, (probability, row))
        heap.append(entry(a, b))
    heapq.heapify(heap)
    joins = []
    while heap and -heap[0][0] > join_above:
        negated, a, b = heapq.heappop(heap)
        if b not in bundles[a]:
            continue
        if (today := entry(a, b))[0] != negated:
            heapq.heappush(heap, today)
            continue
        kept, gone = (a, b) if len(bundles[a]) >= len(bundles[b]) else (b, a)
        joins.append((bundles[kept].pop(gone).best[1], -negated))
        at_stake[kept] += at_stake[gone]
        for other, bundle in bundles.pop(gone).items():
            if other == kept:
                continue
            del bundles[other][gone]
            if other in bundles[kept]:
                bundle.absorb(bundles[kept][other])
            bundles[kept][other] = bundles[other][kept] = bundle
            heapq.heappush(heap, entry(kept, other))
    return joins
