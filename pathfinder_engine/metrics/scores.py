"""Expected run length and error counts on reference skeletons, and variation of information on voxels."""

from dataclasses import dataclass

import numpy as np

from pathfinder_engine.core.table import Table, group_pairs

SPLIT_NODES = 5


@dataclass(frozen=True)
class ReferenceSkeletons:
    nodes_nm: np.ndarray
    neurons: np.ndarray  # By node.
    edges: np.ndarray

    def only(self, kept: np.ndarray) -> "ReferenceSkeletons":
        """These nodes, and the edges between them."""
        edges = (np.cumsum(kept) - 1)[self.edges[kept[self.edges].all(axis=1)]]
        return ReferenceSkeletons(self.nodes_nm[kept], self.neurons[kept], edges)


def node_overlaps(reference: ReferenceSkeletons, segments: np.ndarray) -> Table:
    """How many nodes each segment has of each reference neuron. `segments` is by node, with 0 for none."""
    covered = segments != 0
    segment, neuron, pair = group_pairs(segments[covered], reference.neurons[covered])
    return {"segment": segment, "neuron": neuron, "nodes": np.bincount(pair)}


def skeleton_scores(
    reference: ReferenceSkeletons, segments: np.ndarray, merge_nodes: int, inland: np.ndarray | None = None
) -> dict[str, float]:
    """A segment with `merge_nodes` nodes or more of each of two neurons is a merger, and none of its cable counts.

    If `inland` marks the nodes away from the volume's faces, a segment that has none of them is not a split.
    """
    overlaps = node_overlaps(reference, segments)
    counted = True if inland is None else np.isin(overlaps["segment"], segments[inland])
    holders, neurons_held = np.unique(overlaps["segment"][overlaps["nodes"] >= merge_nodes], return_counts=True)
    pieces_of = overlaps["neuron"][(overlaps["nodes"] >= SPLIT_NODES) & counted]
    starts, ends = reference.edges.T
    lengths_nm = np.linalg.norm(reference.nodes_nm[starts] - reference.nodes_nm[ends], axis=1)
    segment, neuron = segments[starts], reference.neurons[starts]
    correct = (segment == segments[ends]) & (segment != 0) & ~np.isin(segment, holders[neurons_held > 1])
    runs_nm = np.bincount(group_pairs(segment[correct], neuron[correct])[2], lengths_nm[correct])
    wholes_nm = np.bincount(np.unique(neuron, return_inverse=True)[1], lengths_nm)
    return {
        "nerl": float(np.square(runs_nm).sum() / np.square(wholes_nm).sum()),
        "erl_nm": float(np.square(runs_nm).sum() / wholes_nm.sum()),
        "edge_accuracy": float(correct.mean()),
        "splits": len(pieces_of) - len(np.unique(pieces_of)),
        "merges": int(neurons_held.sum()) - len(holders),
        "omitted_nodes": float(np.mean(segments == 0)),
    }


def voxel_scores(segments: np.ndarray, neurons: np.ndarray, voxels: np.ndarray) -> dict[str, float]:
    """VI in bits, from how many `voxels` each segment shares with each reference neuron. Segment 0 is left out."""
    covered = segments != 0

    def entropy(groups: np.ndarray) -> float:
        shares = np.bincount(groups, voxels[covered]) / voxels[covered].sum()
        return float(-(shares * np.log2(shares)).sum())

    joint = entropy(group_pairs(segments[covered], neurons[covered])[2])
    of_segments, of_neurons = (entropy(np.unique(ids[covered], return_inverse=True)[1]) for ids in (segments, neurons))
    return {
        "vi": 2 * joint - of_segments - of_neurons,
        "vi_split": joint - of_neurons,
        "vi_merge": joint - of_segments,
        "omitted_voxels": float(voxels[~covered].sum() / voxels.sum()),
    }
