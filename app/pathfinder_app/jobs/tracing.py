"""Traces a list of seeds, and puts the links into the review queue."""

from dataclasses import replace
from typing import Any

from pathfinder_app.config import Config
from pathfinder_app.jobs.tracer_loading import Tracers
from pathfinder_app.names import BATCH
from pathfinder_app.project import Project
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.storage.traces import TraceStore
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.geometry import Grid
from pathfinder_engine.core.precedence import give_way
from pathfinder_engine.core.progress import Progress
from probe_em.tree import Link, Seed, Step, tree_of


def trace_seeds(
    project: Project,
    ledger: Ledger,
    seeds: list[Seed],
    config: Config,
    device: str,
    training_free: bool,
    keep: bool,
    progress: Progress,
) -> list[dict[str, Any]]:
    """Each trace is stored as it ends. Returns them as `pathfinder trace --json` prints them."""
    dataset, tracers, reports = project.dataset, Tracers(config, device), []
    progress("Tracing\tloading SAM 2", 0, len(seeds))
    for done, seed in enumerate(seeds):
        ledger.catch_up(project)
        seed = replace(seed, supervoxel=ledger.cuts.today(seed.supervoxel, seed.point_nm))
        tracer = tracers.get(ledger.dataset(dataset), training_free)
        steps = []
        for step in tracer.trace(seed, ledger):
            steps.append(step)
            progress(f"Tracing\t{seed.supervoxel}: {step.verified} verified", done + bool(step.ending), len(seeds))
            give_way(dataset.cache)
        if project.reload():
            raise InputError("A precompute has replaced the supervoxels; trace again.")
        trace_id = TraceStore(project.database).add(seed.supervoxel, BATCH, steps) if keep else None
        reports.append({"trace_id": trace_id} | _report(seed, steps, ledger, dataset.grid))
    return reports


def _report(seed: Seed, steps: list[Step], ledger: Ledger, grid: Grid) -> dict[str, Any]:
    links = tree_of(steps)
    reached = [seed.supervoxel, *(link.target for link in links if link.followed)]
    segments = dict.fromkeys(member for first in reached for member in (first, *sorted(ledger.members(first))))
    return {
        "seed": str(seed.supervoxel),
        "segments": list(map(str, segments)),
        "links": [_described(link, grid) for link in links if link.followed],
        "doubtful": [_described(link, grid) for link in links if not link.followed],
        "verified": steps[-1].verified,
        "ending": steps[-1].ending,
    }


def _described(link: Link, grid: Grid) -> dict[str, Any]:
    proposal = link.proposal
    return {
        "a": str(link.pair[0]),
        "b": str(link.pair[1]),
        "score": proposal.probability,
        "points_xyz": grid.voxel_at(proposal.points_nm)[:, ::-1].tolist(),
        "evidence": proposal.evidence,
    }
