"""Scores a project's states, stages, suspects and flags against a reference."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pathfinder_app.config import Config
from pathfinder_app.names import State
from pathfinder_app.project import Project
from pathfinder_app.review.states import neurons_of
from pathfinder_app.storage.runs import Run, latest_run, read_auto_links
from pathfinder_engine.core.graph import SegmentGraph
from pathfinder_engine.core.morphology import summary_of
from pathfinder_engine.core.progress import Progress, silent
from pathfinder_engine.core.proposal import Kind
from pathfinder_engine.core.stages import Segmentations, load_joins
from pathfinder_engine.metrics.mergers import merger_scores
from pathfinder_engine.metrics.plot import check_plot_path, plot_trade_off
from pathfinder_engine.metrics.reference import Comparison, Protocol, read_reference
from pathfinder_engine.metrics.review import candidate_recall
from pathfinder_engine.metrics.skeletons import respace_skeletons
from pathfinder_engine.metrics.stages import stage_scores, trade_offs
from pathfinder_engine.metrics.suspects import suspect_scores
from pathfinder_engine.suspects.finder import SuspectFinder

PLOT_FILE = "trade-off.png"


def evaluate(
    project: Project,
    truth: str,
    protocol: Protocol,
    config: Config,
    plot: Path | None,
    progress: Progress = silent,
    node_spacing_nm: float | None = None,
    tip_erosion_nm: float = 0.0,
) -> dict[str, Any]:
    """Return the report. `node_spacing_nm` and `tip_erosion_nm` are applied to the ground truth skeletons first."""
    dataset, plot = project.dataset, plot or project.folder / PLOT_FILE
    check_plot_path(plot)
    reference = read_reference(truth, dataset, protocol, config, progress)
    if node_spacing_nm or tip_erosion_nm:
        skeletons, indices = respace_skeletons(reference.skeletons, node_spacing_nm, tip_erosion_nm)
        reference = replace(
            reference, skeletons=skeletons, inland=reference.inland[indices], is_seedable=reference.is_seedable[indices]
        )
    run = latest_run(project.database, dataset)
    states = {state.value: neurons_of(project, state) for state in State if run or state is not State.AUTO}
    comparisons = {it: reference.compare(it.segmentation[0], progress) for it in {it for it, _ in states.values()}}
    comparison = comparisons[dataset]
    report: dict[str, Any] = {name: getattr(protocol, name) for name in ("merge_nodes", "only_class", "border_nm")}
    report |= {"node_spacing_nm": node_spacing_nm, "tip_erosion_nm": tip_erosion_nm}
    report["states"] = {state: comparisons[own].score(graph) for state, (own, graph) in states.items()}
    if run and run.morphology:
        report["suspects"] = {}
        for state, (own, graph) in states.items():
            if pieces := [it for it in own.made_by_cuts if it in own.index]:
                run.morphology.add(summary_of(config.skeletons, own, pieces))
            finder = SuspectFinder(own, run.morphology, config.suspects)
            neurons = {graph.members(supervoxel) for supervoxel in own.index.ids.tolist()}
            suspects = [suspect for members in neurons if (suspect := finder.suspect(members))]
            report["suspects"][state] = suspect_scores(comparisons[own], graph, suspects)
        report["mergers"] = merger_scores(comparison, [item for item in run.proposals if item.kind is Kind.MERGER])
    if run:
        merges = [item for item in run.proposals if item.kind is Kind.MERGE]
        kinds = {"touching": [item for item in merges if "gap_nm" not in item.evidence], "all": merges}
        report["recall"] = {
            name: candidate_recall(comparison, [it.supervoxels for it in own]) for name, own in kinds.items()
        }
    if run and (stages := _stages(project, run, comparison, report["states"], progress)):
        plot_trade_off(stages["stages"], stages["trade_off"], project.name, plot)
        report |= stages | {"plot": str(plot)}
    return report


def _stages(
    project: Project, run: Run, comparison: Comparison, states: dict[str, Any], progress: Progress
) -> dict[str, Any] | None:
    """None if the cache, which holds them, has been deleted."""
    if (joins := load_joins(project.dataset, run.source)) is None:
        return None
    segmentations = Segmentations.load(project.dataset)
    stages = {
        name: comparison.truth.compare(mosaic.volume(), progress).score(SegmentGraph())
        for name, mosaic in segmentations.earlier.items()
    }
    stages |= {segmentations.base: states["base"]} | stage_scores(comparison, joins) | {"auto": states["auto"]}
    links = np.array(read_auto_links(project.database), [("a", np.uint64), ("b", np.uint64), ("probability", float)])
    auto = {name: links[name] for name in ("a", "b", "probability")}
    return {"stages": stages, "trade_off": trade_offs(comparison, joins, auto)}
