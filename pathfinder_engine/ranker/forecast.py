"""The order in which the queue would offer merges if every likely one were accepted, for a list that cannot react."""

import heapq
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from pathfinder_engine.core.proposal import expected_gain

# A neuron's merges are ranked again each time it has grown by this factor.
RERANKED_AT = 1.05


def forecast(neurons: np.ndarray, lengths_nm: np.ndarray, probabilities: np.ndarray) -> Iterator[int]:
    """Yields every row once. `neurons` and `lengths_nm` are (merge, 2)."""
    ends, groups = neurons.tolist(), DisjointSet(neurons.ravel().tolist())
    length_nm = dict(zip(neurons.ravel().tolist(), lengths_nm.ravel().tolist(), strict=True))
    ranked_at_nm, waiting = dict(length_nm), defaultdict(set)
    for row, pair in enumerate(ends):
        for neuron in pair:
            waiting[neuron].add(row)
    heap = sorted((-gain, row) for row, gain in enumerate(expected_gain(probabilities, lengths_nm).tolist()))
    while heap:
        row = heapq.heappop(heap)[1]
        a, b = (groups[neuron] for neuron in ends[row])
        if row not in waiting[a]:
            continue
        # The other merges between these two cost nothing once this is answered.
        settled = waiting[a] & waiting[b]
        yield from (row, *sorted(settled - {row}))
        waiting[a] -= settled
        waiting[b] -= settled
        if probabilities[row] < 0.5:
            continue
        total_nm = length_nm[a] + length_nm[b]
        stale = [it for it in (a, b) if total_nm > RERANKED_AT * ranked_at_nm[it]]
        rows, last_nm = [it for neuron in stale for it in waiting[neuron]], max(ranked_at_nm[a], ranked_at_nm[b])
        groups.merge(a, b)
        kept = groups[a]
        waiting[kept] |= waiting.pop(b if kept == a else a)
        length_nm[kept], ranked_at_nm[kept] = total_nm, total_nm if len(stale) == 2 else last_nm
        today_nm = np.reshape([length_nm[groups[neuron]] for it in rows for neuron in ends[it]], (-1, 2))
        for entry in zip((-expected_gain(probabilities[rows], today_nm)).tolist(), rows, strict=True):
            heapq.heappush(heap, entry)
