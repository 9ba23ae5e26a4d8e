"""Which neurons people have finished, and what is known of the supervoxels round them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pathfinder_app.names import Action, Decision, Status
from pathfinder_app.review.marks import statuses
from pathfinder_app.review.queues import Queues
from pathfinder_app.review.ranked import Ranked
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.proposal import Kind

UNFINISHED_FROM = 0.3  # A neuron with so probable a merge still to answer is not finished,
UNKNOWN_FROM = 0.1  # and from this, the other supervoxel may be part of it.
TOLERATED_SHARE = 0.05  # A supervoxel whose flag parts off less still teaches more than it misleads.


@dataclass(frozen=True)
class Proofread:
    neurons: list[frozenset[int]]
    unknown: set[int]  # Supervoxels that may belong to one of them, or that may hold two neurons.

    @classmethod
    def of(cls, queues: Queues, dataset: Dataset) -> "Proofread":
        """Those marked complete, and those without a status whose merges people have all decided."""
        ledger, merges, neurons = queues.ledger, queues.merges, queues.ledger.neurons
        neuron_of = ledger.graph.neuron_of
        answered = (own[-1].subject for own in ledger.answers.values())
        finished = {neuron_of(end) for it in answered if it and it.kind is Kind.MERGE for end in neurons.ends(it)}
        for (edit_id, _), link in neurons.links.items():
            is_adopted = ledger.edits[edit_id].action is Action.ADOPT
            finished -= {neuron_of(link[0])} if is_adopted and all(map(merges.own_length_nm, link)) else set()
        unsettled = list(_unsettled(queues, merges))
        for rank, ends in unsettled:
            if merges.probabilities[rank] >= UNFINISHED_FROM and merges.lengths_nm[rank].all():
                finished -= {*map(neuron_of, ends)}
        for neuron, (edit, mark) in statuses(ledger).items():
            if mark.text != Status.COMPLETE:
                finished.discard(neuron)
            elif not neurons.changed_since(neuron, edit.id):
                finished.add(neuron)

        unknown = set()
        for rank, (flagged,) in _unsettled(queues, queues.mergers):
            stray_um3 = float(queues.mergers.proposals[rank].evidence.get("stray_um3", np.inf))
            unknown |= {flagged} if stray_um3 * 1e9 > TOLERATED_SHARE * dataset.volumes_nm3([flagged])[0] else set()
        for rank, ends in unsettled:
            if merges.probabilities[rank] >= UNKNOWN_FROM and not finished.isdisjoint(map(neuron_of, ends)):
                unknown.update(end for end in ends if neuron_of(end) not in finished)
        return cls([ledger.members(neuron) for neuron in sorted(finished)], unknown)


def _unsettled(queues: Queues, ranked: Ranked) -> Iterator[tuple[int, tuple[int, ...]]]:
    """The open items, those that people were unsure of, and mergers that are confirmed but not yet cut."""
    doubted = (key for key in queues.ledger.answers.keys() & ranked.rank_of if _is_doubted(queues, key))
    for rank in [*np.flatnonzero(ranked.is_open).tolist(), *map(ranked.rank_of.__getitem__, doubted)]:
        yield rank, queues.ledger.neurons.ends(ranked.proposals[rank])


def _is_doubted(queues: Queues, key: str) -> bool:
    answer = queues.ledger.answers[key][-1]
    return bool(answer.subject and answer.decision is not Decision.REJECT and not queues.is_settled(answer.subject))
