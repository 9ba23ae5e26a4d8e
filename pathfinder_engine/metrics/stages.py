"""The paper's table and figure: scores after each stage, and the trade of splits for merges along each threshold."""

import numpy as np

from pathfinder_engine.core.graph import SegmentGraph
from pathfinder_engine.core.stages import JOINING_STAGES
from pathfinder_engine.core.table import Table
from pathfinder_engine.metrics.reference import Comparison

THRESHOLDS = (0.1, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)

Scores = dict[str, float]


def _graph(joins: Table, joined: np.ndarray) -> SegmentGraph:
    return SegmentGraph(zip(joins["a"][joined].tolist(), joins["b"][joined].tolist(), strict=True))


def stage_scores(comparison: Comparison, joins: Table) -> dict[str, Scores]:
    return {stage: comparison.score(_graph(joins, joins[stage])) for stage in JOINING_STAGES if stage in joins}


def trade_offs(comparison: Comparison, joins: Table, auto: Table) -> dict[str, list[Scores]]:
    """For each stage that has a threshold, the splits and merges at several. `auto` has `a`, `b` and `probability`."""
    agglomerated = joins.get("FFN agglomeration", False)

    def point(threshold: float, graph: SegmentGraph) -> Scores:
        scores = comparison.skeleton_score(graph)
        return {"threshold": threshold} | {name: scores[name] for name in ("splits", "merges", "nerl")}

    by_shape = np.where(joins["SENSE"], joins["shape"], 0)
    made_from = auto["probability"].min(initial=1).round(1)
    return {
        "SENSE": [point(it, _graph(joins, agglomerated | (joins["sense"] >= it))) for it in THRESHOLDS],
        "SHAPE pairs": [point(it, _graph(joins, agglomerated | (by_shape >= it))) for it in THRESHOLDS],
        "auto": [point(it, _graph(auto, auto["probability"] >= it)) for it in THRESHOLDS if it >= made_from],
    }
