"""What verification says of one candidate, and what it looked at."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from pathfinder_engine.core.geometry import Float3
from pathfinder_engine.core.proposal import Evidence


class Outcome(IntEnum):
    REJECTED = 0
    DOUBTFUL = 1  # Offered for review, and not followed.
    ACCEPTED = 2


@dataclass(frozen=True)
class Panel:
    """One section of the evidence. Arrays are (y, x)."""

    caption: str
    image: np.ndarray
    own: np.ndarray
    candidate: np.ndarray
    mask: np.ndarray  # What the model answered or, on a prompted frame, was given.
    points_yx: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    score: float  # From 0 to 1.
    evidence: Evidence
    panels: tuple[Panel, ...] = ()

    @property
    def strength(self) -> tuple[Outcome, float]:
        return self.outcome, self.score


@dataclass(frozen=True)
class Finding:
    parent: int  # The neuron's supervoxel that the candidate meets.
    target: int
    points_nm: tuple[Float3, ...]  # One in each.
    verdict: Verdict
