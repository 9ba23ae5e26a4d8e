"""How well merger flags, and the cuts proposed at them, find the mergers that a reference shows."""

from collections.abc import Callable, Collection

import numpy as np

from pathfinder_engine.core.proposal import Proposal
from pathfinder_engine.core.table import Table, best_rows, take
from pathfinder_engine.metrics.reference import Comparison
from pathfinder_engine.metrics.scores import node_overlaps

NEAR_NM = 500.0
# A supervoxel is a real merger when its second neuron has this many nodes in it.
MERGER_NODES = 3
PLANTED_NODES = 5  # In each half of a planted one.

# A flag's proposed cut as the voxels that each (side, neuron) holds, or None if it has none.
CutOverlaps = Callable[[Proposal], np.ndarray | None]


def real_mergers(comparison: Comparison) -> set[int]:
    overlaps = node_overlaps(comparison.truth.skeletons, comparison.node_supervoxels)
    holders, neurons = np.unique(overlaps["segment"][overlaps["nodes"] >= MERGER_NODES], return_counts=True)
    return set(holders[neurons > 1].tolist())


def merger_scores(comparison: Comparison, flags: list[Proposal]) -> dict[str, int]:
    """How many supervoxels are `flagged`, are real `mergers`, are both (`real`), and are flagged `at_the_junction`."""
    skeletons, supervoxels = comparison.truth.skeletons, comparison.node_supervoxels
    mergers, flagged = real_mergers(comparison), {flag.supervoxels[0] for flag in flags}

    def has_two_neurons_near(flag: Proposal) -> bool:
        own = np.flatnonzero(supervoxels == np.uint64(flag.supervoxels[0]))
        near = np.linalg.norm(skeletons.nodes_nm[own] - flag.points_nm[0], axis=1) <= NEAR_NM
        return len(np.unique(skeletons.neurons[own[near]])) > 1

    located = {flag.supervoxels[0] for flag in flags if flag.supervoxels[0] in mergers and has_two_neurons_near(flag)}
    counted = {"flagged": flagged, "mergers": mergers, "real": flagged & mergers, "at_the_junction": located}
    return {name: len(members) for name, members in counted.items()}


def cut_scores(flags: list[Proposal], mergers: Collection[int], overlaps_of: CutOverlaps) -> dict[str, int]:
    """A cut is `right` if its sides have different main neurons.

    It is `clean` if, besides, each side holds three quarters of its main neuron's voxels in the supervoxel, and at
    least half of each side is that neuron. `mended` counts the `mergers` that get a clean cut.
    """
    cuts, right, clean = 0, 0, []
    for flag in flags:
        if (voxels := overlaps_of(flag)) is None:
            continue
        cuts, main = cuts + 1, voxels.argmax(axis=1)
        own = voxels[(0, 1), main]
        if own.all() and main[0] != main[1]:
            right += 1
            if (own >= 0.75 * voxels.sum(axis=0)[main]).all() and (own >= 0.5 * voxels.sum(axis=1)).all():
                clean.append(flag.supervoxels[0])
    return {"cuts": cuts, "right": right, "clean": len(clean), "mended": len({*clean} & {*mergers})}


def pairs_to_plant(
    comparison: Comparison, contacts: Table, count: int, rng: np.random.Generator
) -> list[tuple[int, int]]:
    """Touching supervoxels of different neurons, each in one pair at most. Wide contacts are drawn more."""
    overlaps = node_overlaps(comparison.truth.skeletons, comparison.node_supervoxels)
    main = take(overlaps, best_rows(overlaps["segment"], overlaps["nodes"]))
    main = take(main, main["nodes"] >= PLANTED_NODES)
    neuron_of = dict(zip(main["segment"].tolist(), main["neuron"].tolist(), strict=True))
    a, b = contacts["a"], contacts["b"]
    taken, pairs = real_mergers(comparison), []
    for row in np.argsort(rng.standard_exponential(len(a)) / np.sqrt(contacts["faces"])):
        ends = int(a[row]), int(b[row])
        if taken.isdisjoint(ends) and len({neuron_of.get(end) for end in ends} - {None}) == 2:
            taken.update(ends)
            pairs.append(ends)
    return pairs[:count]
