"""Hands items out. An assignment reserves some for one person, and a lease holds the few that someone has open."""

import itertools
import time
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, replace

from pathfinder_app.names import Queue
from pathfinder_app.review.blinding import AuditBlinding
from pathfinder_app.review.checks import Check, Checks
from pathfinder_app.review.filters import EVERYTHING, Filter
from pathfinder_app.review.workbench import Workbench
from pathfinder_app.storage import tables
from pathfinder_app.storage.records import Records
from pathfinder_engine.core.errors import ConflictError, InputError
from pathfinder_engine.core.proposal import Proposal

LEASE_S = 120
LEASES_EACH = 3  # The open item, the next one, and the last, whose answer may still be on its way.
# So many more are looked at, for ones on neurons that nobody else has open.
LOOK_FURTHER = 40
# The suspects of so many of the latest neurons are waited for. The rest of an adoption's appear as they are found.
SETTLED_FIRST = 16


@dataclass(frozen=True)
class Assignment:
    name: str
    scope: Filter
    id: int = 0


@dataclass(frozen=True)
class _Lease:
    name: str
    item: Proposal
    ends_at: float


class Desk:
    """Call `offer` and `hand_out` without the workbench's lock, and the rest with it."""

    def __init__(self, workbench: Workbench, clock: Callable[[], float] = time.monotonic) -> None:
        self._workbench, self._neurons, self._clock = workbench, workbench.ledger.neurons, clock
        self.blinding = AuditBlinding(workbench.ledger, clock, LEASE_S)
        self.checks = Checks(workbench, self.blinding)
        self.assignments = Records(workbench.project.database, tables.assignments, Assignment)
        self._leases: dict[str, _Lease] = {}  # By key, oldest first.

    def holder(self, key: str, name: str) -> str | None:
        """Who else has this item open."""
        lease = self._leases.get(key)
        return lease.name if lease and lease.name != name and lease.ends_at > self._clock() else None

    def check_free(self, key: str, name: str) -> None:
        if holder := self.holder(key, name):
            raise ConflictError(f"{holder} has this item open.")

    def lease(self, item: Proposal, name: str) -> bool:
        """Take or renew one, unless someone else holds it."""
        if self.holder(item.key, name):
            return False
        self._leases.pop(item.key, None)
        self._leases[item.key] = _Lease(name, item, self._clock() + LEASE_S)
        for key in [key for key, lease in self._leases.items() if lease.name == name][:-LEASES_EACH]:
            del self._leases[key]
        if isinstance(item, Check):
            self.blinding.open_audit(name, item.sample, item, is_leased=True)
        return True

    def release(self, key: str) -> None:
        self._leases.pop(key, None)

    def release_all(self, name: str) -> None:
        self._leases = {key: lease for key, lease in self._leases.items() if lease.name != name}
        self.blinding.close_audits(name)

    def filter_visible(self, proposals: Iterable[Proposal], name: str) -> list[Proposal]:
        """Return `proposals` without those that could reveal the answer to an audit that user `name` has open."""
        hidden_ids = self.blinding.get_hidden_neuron_ids(name)

        def is_visible(proposal: Proposal) -> bool:
            partner_neuron = self._neurons.graph.neuron_of(int(proposal.evidence.get("partner", 0)))
            return hidden_ids.isdisjoint([*self._neurons_of(proposal), partner_neuron])

        return [it for it in proposals if not hidden_ids or is_visible(it)]

    def hand_out(self, queue: Queue, wanted: Filter, name: str, skipped: Container[str]) -> Proposal | None:
        for item in self.offer(queue, wanted, name, LOOK_FURTHER, skipped):
            with self._workbench.lock:
                if self.lease(item, name):
                    return item
        return None

    def offer(
        self, queue: Queue, wanted: Filter, name: str, limit: int, skipped: Container[str] = ()
    ) -> list[Proposal]:
        """A person's assigned items first, then those that are nobody's. None is leased to anyone else."""
        workbench = self._workbench
        if not limit or not workbench.dataset.manifest.supervoxels:
            return []
        if queue is Queue.NEURON:
            return self._of_neuron(wanted, limit, skipped)
        if queue is Queue.SUSPECTS:
            workbench.suspects.settle(SETTLED_FIRST)
        with workbench.lock:
            items = self.checks.waiting(name) if queue is Queue.CHECKS else self._allotted(queue, wanted, name)
            free = (item for item in items if item.key not in skipped and not self.holder(item.key, name))
            held = [it.item for key, it in self._leases.items() if self.holder(key, name)]
            busy = {neuron for item in held for neuron in self._neurons_of(item)}
            first = itertools.islice(free, limit + LOOK_FURTHER * bool(busy))
            return sorted(first, key=lambda item: not busy.isdisjoint(self._neurons_of(item)))[:limit]

    def _neurons_of(self, item: Proposal) -> Iterator[int]:
        return map(self._neurons.graph.neuron_of, self._neurons.ends(item))

    def _allotted(self, queue: Queue, wanted: Filter, name: str) -> Iterator[Proposal]:
        """Asking for one neuron is no accident, so it shows other people's assignments too."""
        assignments, given = self.assignments.all(), set[str]()
        for scope in (it.scope for it in assignments if it.name == name):
            for item in self._matching(queue, scope):
                if item.key not in given and wanted.matches(item, self._neurons):
                    given.add(item.key)
                    yield item
        reserved = [] if wanted.neuron else [it.scope for it in assignments if it.name != name]
        whole_kinds = (scope.kinds for scope in reserved if replace(scope, kinds=EVERYTHING.kinds) == EVERYTHING)
        for item in self._matching(queue, replace(wanted, kinds=wanted.kinds.difference(*whole_kinds))):
            if item.key not in given and not any(scope.matches(item, self._neurons) for scope in reserved):
                yield item

    def _matching(self, queue: Queue, wanted: Filter) -> Iterator[Proposal]:
        queues = self._workbench.queues
        if queue is Queue.SUSPECTS:
            return self._workbench.suspects.matching(wanted)
        return queues.unsure(wanted) if queue is Queue.UNSURE else queues.ranked[queue].matching(wanted)

    def _of_neuron(self, wanted: Filter, limit: int, skipped: Container[str]) -> list[Proposal]:
        workbench = self._workbench
        if not wanted.neuron:
            raise InputError("Name the neuron whose flags and endings are wanted.")
        endings = list(itertools.islice(workbench.suspects.endings(wanted.neuron), 10 * limit))
        with workbench.lock:
            flags = workbench.queues.mergers.matching(wanted)
            items = (it for it in (*flags, *endings) if it.key not in skipped and wanted.matches(it, self._neurons))
            return list(itertools.islice(items, limit))
