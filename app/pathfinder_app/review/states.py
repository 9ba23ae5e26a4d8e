"""The three groupings of a project's supervoxels. The proofread one may also cut them."""

from dataclasses import replace

from pathfinder_app.names import State
from pathfinder_app.project import Project
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.review.queues import Queues
from pathfinder_app.storage.outside import read_outside_proposals
from pathfinder_app.storage.runs import latest_run, latest_run_id, read_auto_links
from pathfinder_app.storage.traces import TraceStore
from pathfinder_app.storage.versions import Versions
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.graph import SegmentGraph
from pathfinder_engine.core.proposal import Proposal

NOT_PRECOMPUTED = "This project has not been precomputed; run `pathfinder precompute` first."


def ledger_at(project: Project, version: str | None) -> Ledger:
    return Ledger.of(project, None if version is None else Versions(project.database).named(version).revision)


def stored_queues(project: Project, ledger: Ledger) -> Queues:
    """What a precompute, an import and batch traces have proposed."""
    database, run = project.database, latest_run(project.database, project.dataset)
    later_proposals = [*read_outside_proposals(database), *TraceStore(database).queued_links()]
    return Queues(
        ledger, [*(run.proposals if run else ()), *_resolve_unknown_children(project, ledger, later_proposals)]
    )


def _resolve_unknown_children(project: Project, ledger: Ledger, proposals: list[Proposal]) -> list[Proposal]:
    """Replace each child of a cut that `ledger`, which may be an earlier state, lacks with its source supervoxel."""
    named_ids = {supervoxel for proposal in proposals for supervoxel in proposal.supervoxels}
    unknown_ids = {it for it in named_ids - ledger.cuts.made_by.keys() if it not in project.dataset.index}
    if not unknown_ids:
        return proposals
    cuts = Ledger.of(project).cuts
    source_ids = {it: cuts.root(it) for it in unknown_ids}
    return [replace(it, supervoxels=tuple(source_ids.get(end, end) for end in it.supervoxels)) for it in proposals]


def neurons_of(project: Project, state: State, version: str | None = None) -> tuple[Dataset, SegmentGraph]:
    if state is State.PROOFREAD:
        ledger = ledger_at(project, version)
        return ledger.dataset(project.dataset), ledger.graph
    if state is State.BASE:
        return project.dataset, SegmentGraph()
    if latest_run_id(project.database) is None:
        raise InputError(NOT_PRECOMPUTED)
    return project.dataset, SegmentGraph((a, b) for a, b, _ in read_auto_links(project.database))
