"""Describes the project's state in the API's terms. Callers hold the workbench's lock."""

import math
from typing import cast

from pathfinder_app.api import replies
from pathfinder_app.names import Action, Decision, Queue
from pathfinder_app.review.checks import Check, answer_to
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.review.marks import neuron_at
from pathfinder_app.review.risks import risks_of
from pathfinder_app.review.trace_review import acceptable_links, dropped_links
from pathfinder_app.review.undoing import get_skipped_edit_ids
from pathfinder_app.server.places import to_xyz
from pathfinder_app.server.services import Services
from pathfinder_app.storage.edits import Edit, Mark
from pathfinder_app.storage.traces import Trace
from pathfinder_engine.core.cuts import Cut
from pathfinder_engine.core.proposal import Kind, Proposal
from pathfinder_engine.suspects.finder import LEAD_WITHIN_NM
from probe_em.tree import Link

MOST_PARTNERS = 4


def shown(services: Services, members: frozenset[int], cuts: tuple[Cut, ...]) -> replies.ShownNeuron:
    ordered, mesh_id = sorted(members), services.meshes.mesh_id(members, cuts)
    return replies.ShownNeuron.model_construct(neuron_id=ordered[0], supervoxels=ordered, mesh_id=mesh_id)


def neuron(services: Services, supervoxel: int, ledger: Ledger | None = None) -> replies.ShownNeuron:
    ledger = ledger or services.workbench.ledger
    members = ledger.members(ledger.cuts.today(supervoxel))
    return shown(services, members, ledger.cuts.behind(members))


def outcome(services: Services, proposal: Proposal) -> replies.Outcome:
    ledger, queues = services.workbench.ledger, services.workbench.queues
    is_check = isinstance(proposal, Check)
    answer = ledger.answer(proposal.key)
    decision = answer_to(proposal.sample, ledger) if isinstance(proposal, Check) else answer and answer.decision
    if not is_check and decision is not Decision.ACCEPT and queues.is_joined(proposal):
        return "joined"
    if not is_check and decision is not Decision.REJECT and queues.is_parted(proposal):
        return "parted"
    if decision in (None, Decision.UNSURE) and queues.is_mended(proposal):
        return "mended"
    return cast(replies.Outcome, str(decision or "open"))


def item(services: Services, proposal: Proposal) -> replies.Item:
    evidence = dict(proposal.evidence)
    trace_id = evidence.pop("trace_id", None)
    return replies.Item(
        key=proposal.key,
        kind=proposal.kind,
        supervoxels=list(proposal.supervoxels),
        points_xyz=[to_xyz(services, point_nm) for point_nm in proposal.points_nm],
        probability=proposal.probability,
        evidence=evidence,
        source=proposal.source,
        status=outcome(services, proposal),
        trace_id=None if trace_id is None else int(trace_id),
    )


def item_detail(services: Services, proposal: Proposal, name: str) -> replies.ItemDetail:
    """A check shows its two supervoxels alone, since their neurons would give the first answer away."""
    workbench, ledger = services.workbench, services.workbench.ledger
    ends, partners, is_check = ledger.neurons.ends(proposal), _partners(services, proposal), isinstance(proposal, Check)
    if not is_check:
        services.desk.blinding.check_lookup(name, [*ends, *(partner for _, partner in partners)])
    sides = [frozenset([end]) if is_check else ledger.members(end) for end in ends]
    joined = sides[0] | sides[1] if len(sides) == 2 else None
    return replies.ItemDetail(
        **dict(item(services, proposal)),
        neurons=[shown(services, members, ledger.cuts.behind(members)) for members in sides],
        partners=[item(services, merge) for merge, _ in partners],
        partner=neuron(services, partners[0][1]) if partners else None,
        joined_mesh_id=services.meshes.mesh_id(joined, ledger.cuts.behind(joined)) if joined else None,
        warnings={} if is_check else risks_of(proposal, workbench),
        holder=services.desk.holder(proposal.key, name),
        revision=ledger.revision,
    )


def _partners(services: Services, ending: Proposal) -> list[tuple[Proposal, int]]:
    """The best open merge to each other neuron at an ending, and a supervoxel of that neuron."""
    if ending.kind in (Kind.MERGE, Kind.MERGER):
        return []
    workbench, ledger = services.workbench, services.workbench.ledger
    leads = workbench.suspects.leads(ledger.members(ledger.neurons.ends(ending)[0]))
    near = (lead for lead in leads if math.dist(lead.point_nm, ending.points_nm[0]) <= LEAD_WITHIN_NM)
    best: dict[int, tuple[Proposal, int]] = {}
    for lead in sorted(near, key=lambda it: -it.probability):
        if merge := workbench.queues.find(lead.key):
            best.setdefault(ledger.graph.neuron_of(lead.partner), (merge, lead.partner))
    return list(best.values())[:MOST_PARTNERS]


def note(services: Services, made: Edit, mark: Mark, ledger: Ledger) -> replies.Note:
    return replies.Note(
        edit_id=made.id,
        author=made.author,
        time=made.time,
        point_xyz=to_xyz(services, mark.point_nm),
        neuron_id=neuron_at(mark, ledger) or None,
        text=mark.text,
        tags=list(mark.tags),
    )


def edit(services: Services, made: Edit) -> replies.Edit:
    ledger = services.workbench.ledger
    point_nm = ledger.point_of(made)
    return replies.Edit(
        edit_id=made.id,
        action=made.action,
        author=made.author,
        time=made.time,
        item=item(services, made.subject) if made.subject else None,
        point_xyz=point_nm and to_xyz(services, point_nm),
        text=made.mark.text if made.mark else None,
        reason=made.reason,
        links=len(made.links),
        severs=len(made.severs),
        pieces=list(made.cut.children) if made.cut else [],
        undoes=made.withdraws[0] if made.action is Action.UNDO else None,
        redoes=made.restores[0] if made.action is Action.REDO else None,
        withdraws=len(made.withdraws),
        skipped_edits=get_skipped_edit_ids(made, ledger),
        undone=made.action not in (Action.UNDO, Action.REDO) and made.id not in ledger.standing,
    )


def progress(services: Services, name: str) -> replies.Progress:
    workbench, ledger = services.workbench, services.workbench.ledger
    last, undone = (ids.get(name) for ids in (ledger.undoable, ledger.redoable))
    waiting = {
        Queue.SUSPECTS: workbench.suspects.count(),
        Queue.UNSURE: workbench.queues.unsure_count(),
        Queue.CHECKS: services.desk.checks.count(name),
    }
    counts = {queue: it.counts() for queue, it in workbench.queues.ranked.items()}
    counts |= {queue: (count, count) for queue, count in waiting.items()}
    return replies.Progress(
        revision=ledger.revision,
        segmentation=services.overlays.name(workbench.dataset),
        precomputed=workbench.run_id is not None,
        has_skeletons=workbench.suspects.has_skeletons,
        queues={queue: replies.Count(open=left, total=total) for queue, (left, total) in counts.items()},
        suitability=replies.Suitability(**vars(workbench.queues.merges.suitability())),
        decisions={decision: ledger.tally[decision] for decision in Decision},
        last_edit=edit(services, ledger.edits[last[-1]]) if last else None,
        last_undone=edit(services, ledger.edits[undone[-1]]) if undone else None,
    )


def trace_summary(stored: Trace) -> replies.TraceSummary:
    return replies.TraceSummary(trace_id=stored.id, **vars(stored))


def trace(services: Services, stored: Trace, links: list[Link]) -> replies.Trace:
    workbench = services.workbench
    dropped, listed = dropped_links(links, workbench.queues), []
    for link in links:
        fields = dict(item(services, link.proposal))
        if link.target in dropped and fields["status"] in ("open", "unsure"):
            fields["status"] = "dropped"
        listed.append(replies.TraceLink(**fields, followed=link.followed, after=link.after))
    reached = {stored.seed, *(supervoxel for link in links for supervoxel in link.pair)}
    return replies.Trace(
        **dict(trace_summary(stored)),
        links=listed,
        acceptable=len(acceptable_links(links, workbench, None)),
        neurons={str(supervoxel): neuron(services, supervoxel) for supervoxel in reached},
        revision=workbench.ledger.revision,
    )
