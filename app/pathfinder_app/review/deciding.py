"""Edits that answer an item or join neurons. Each is a `make` for `Workbench.commit`, once its arguments are bound."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from pathfinder_app.names import Action, Decision, Reason, Risk
from pathfinder_app.review.ranked import Ranked
from pathfinder_app.review.risks import risks_of
from pathfinder_app.review.states import NOT_PRECOMPUTED
from pathfinder_app.review.workbench import Request, Workbench
from pathfinder_app.storage.edits import Edit, Tie
from pathfinder_app.storage.runs import AutoLink, read_auto_links
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.errors import ConflictError, InputError
from pathfinder_engine.core.proposal import Kind, Proposal, merge_key


def decide(item: Proposal, decision: Decision, reason: Reason | None, workbench: Workbench, request: Request) -> Edit:
    queues, answer = workbench.queues, workbench.ledger.answer(item.key)
    if reason and (item.kind in (Kind.MERGE, Kind.MERGER) or decision is not Decision.REJECT):
        raise InputError("A reason goes only with the rejection of a split suspect.")
    if queues.is_joined(item):
        raise ConflictError("These two are already one neuron.")
    if queues.is_mended(item):
        raise ConflictError("This supervoxel has been cut here already.")
    overrules = decision is Decision.ACCEPT and Risk.REJECTED in request.acknowledged and queues.is_parted(item)
    if answer and not overrules and (answer.decision is not Decision.UNSURE or decision is Decision.UNSURE):
        raise ConflictError(f"This item already has the answer “{answer.decision}”; undo that to change it.")
    workbench.check_unchanged(workbench.ledger.neurons.ends(item), request)
    if queues.is_parted(item) and not overrules:
        raise ConflictError("A rejection or a split keeps these two neurons apart; undo that, or confirm the merge.")
    if decision is Decision.ACCEPT and item.kind is Kind.MERGE:
        return _joining(item, workbench, request)
    return Edit(Action(decision), request.author, item, reason=reason)


def merge(item: Proposal, workbench: Workbench, request: Request) -> Edit:
    """Join any two supervoxels. This overrules a rejection for as long as it stands."""
    answer = workbench.ledger.answer(item.key)
    if answer and answer.decision is Decision.ACCEPT and workbench.queues.is_joined(item):
        return answer
    workbench.check_unchanged(workbench.ledger.neurons.ends(item), request)
    return _joining(item, workbench, request)


def _joining(item: Proposal, workbench: Workbench, request: Request) -> Edit:
    risks = risks_of(item, workbench)
    for risk, sentence in risks.items():
        if risk not in request.acknowledged:
            raise ConflictError(f"{sentence} To merge anyway, acknowledge “{risk}”.")
    return Edit(Action.ACCEPT, request.author, item, (Tie.of(item),), risks=tuple(risks))


def automatic_links(workbench: Workbench, least_probability: float, crumbs_only: bool = False) -> list[Tie]:
    """The automatic result's joins from a probability up, each with the mean probability that made it."""
    if workbench.run_id is None:
        raise InputError(NOT_PRECOMPUTED)
    wanted = (link for link in read_auto_links(workbench.project.database) if link[2] >= least_probability)
    links = list(ties_of(wanted, workbench.queues.merges, workbench.project.dataset))
    return _attaching_crumbs(links, workbench) if crumbs_only else links


def ties_of(links: Iterable[AutoLink], merges: Ranked, dataset: Dataset) -> Iterator[Tie]:
    for a, b, probability in links:
        if (rank := merges.rank_of.get(merge_key(a, b))) is None:
            yield Tie((a, b), (dataset.anchor_nm(a), dataset.anchor_nm(b)), probability)
        else:
            yield replace(Tie.of(merges.proposals[rank]), probability=probability)


def _attaching_crumbs(links: list[Tie], workbench: Workbench) -> list[Tie]:
    """Like two somas, two neurons that are more than crumbs are never joined."""
    with workbench.lock:
        neurons, is_crumb = workbench.ledger.neurons, workbench.queues.merges.is_crumb
        larger = {neurons.graph.neuron_of(end) for link in links for end in neurons.ends(link) if not is_crumb(end)}
        return neurons.permitted(links, larger)


def permitted(links: Iterable[Tie], workbench: Workbench) -> list[Tie]:
    with workbench.lock:
        return workbench.ledger.neurons.permitted(links, workbench.somas.neurons())


def adopt(links: list[Tie], workbench: Workbench, request: Request) -> Edit:
    if not (links := permitted(links, workbench)):
        raise ConflictError("The automatic result has no new merge at that probability.")
    return Edit(Action.ADOPT, request.author, links=tuple(links))
