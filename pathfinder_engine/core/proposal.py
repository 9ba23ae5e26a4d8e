"""The one type in which every engine speaks to the app."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from pathfinder_engine.core.geometry import Float3

Evidence = dict[str, int | float | str]


class Kind(StrEnum):
    MERGE = "merge"  # Two supervoxels may be one neuron.
    MERGER = "merger"  # One supervoxel may hold two neurons.
    ORPHAN = "orphan"  # A neuron that reaches no face of the volume,
    SINGLE_FACE = "single-face"  # one face,
    MULTI_FACE = "multi-face"  # or several, and still ends inside it.


@dataclass(frozen=True, slots=True)
class Proposal:
    kind: Kind
    supervoxels: tuple[int, ...]
    points_nm: tuple[Float3, ...]  # One for each supervoxel.
    probability: float | None  # None where no model has looked.
    source: str  # The model and config that made it.
    evidence: Evidence = field(default_factory=dict)
    priority: float = 0.0  # The expected gain from reviewing it; only comparable within a kind.
    lengths_nm: tuple[float, ...] = (1000.0, 1000.0)  # For a merge: the neurite in each supervoxel, or 0 for a crumb.

    @property
    def key(self) -> str:
        """Names the question that this asks, so that an answer outlives a rerun."""
        if self.kind is Kind.MERGE:
            return merge_key(*self.supervoxels)
        return place_key("merger" if self.kind is Kind.MERGER else "ending", self.supervoxels[0], self.points_nm[0])


def expected_gain(probability: np.ndarray | float, lengths_nm: np.ndarray) -> np.ndarray:
    """A merge's probability times the µm that it adds: about the shorter of its (..., 2) sides."""
    first, second = lengths_nm[..., 0], lengths_nm[..., 1]
    return np.asarray(probability * first * second / (1000 * (first + second) + 1))


def merge_key(a: int, b: int) -> str:
    return f"merge_{min(a, b)}_{max(a, b)}"


def place_key(question: str, supervoxel: int, point_nm: Float3) -> str:
    return "_".join([question, str(supervoxel), *(f"{nm:.0f}" for nm in point_nm[::-1])])
