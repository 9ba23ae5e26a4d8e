"""Matches decisions on tips to current tips. A cut, or its undo, gives a tip a new supervoxel ID and skeleton."""

import math
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from pathfinder_app.review.ledger import Ledger
from pathfinder_engine.core.geometry import Float3, float3
from pathfinder_engine.core.morphology import Morphology
from pathfinder_engine.core.proposal import place_key

# How far a tip may move between two skeletons of the same neurite and keep its decision.
MAX_TIP_SHIFT_NM = 400.0


class DecidedTip(NamedTuple):
    supervoxel: int  # The current one.
    point_nm: Float3
    cut_points_nm: list[Float3]  # Of the cuts that made the supervoxel.


def get_decided_tips(ledger: Ledger, supervoxels: frozenset[int]) -> list[DecidedTip]:
    """Return the tips of the current `supervoxels` that have an active decision."""
    decided_tips = []
    for root in ledger.tip_keys.keys() & ledger.neurons.roots(supervoxels):
        for answer in filter(None, map(ledger.answer, ledger.tip_keys[root])):
            if answer.subject and (supervoxel := ledger.neurons.ends(answer.subject)[0]) in supervoxels:
                cut_points_nm = [cut.seam_nm for cut in ledger.cuts.behind(frozenset([supervoxel]))]
                decided_tips.append(DecidedTip(supervoxel, answer.subject.points_nm[0], cut_points_nm))
    return decided_tips


def match_tip_keys(morphology: Morphology, decided_tips: Iterable[DecidedTip]) -> set[str]:
    """Return the proposal key of the tip in `morphology` that is nearest to each of `decided_tips`.

    A tip that is nearer to a cut than to the decision is a new one, which nobody has reviewed, and is not matched.
    """
    keys = set()
    for supervoxel, point_nm, cut_points_nm in decided_tips:
        tips_nm = map(float3, morphology.tips_nm(supervoxel))
        if tip_nm := min(tips_nm, key=partial(math.dist, point_nm), default=None):
            max_shift_nm = min([MAX_TIP_SHIFT_NM, *(math.dist(tip_nm, it) for it in cut_points_nm)])
            if math.dist(tip_nm, point_nm) <= max_shift_nm:
                keys.add(place_key("ending", supervoxel, tip_nm))
    return keys
