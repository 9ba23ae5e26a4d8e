"""Keeps audits blind through the API.

While a user has an audit open, lookups of its two neurons are refused. A user who looks them up after leasing and
closing it can no longer answer it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pathfinder_app.review.ledger import Ledger
from pathfinder_engine.core.errors import ForbiddenError
from pathfinder_engine.core.proposal import Proposal


@dataclass
class _Exposure:
    proposal: Proposal
    open_until: float
    was_leased: bool


class AuditBlinding:
    """Tracks which audits each user has been shown. The caller must hold the workbench's lock."""

    def __init__(self, ledger: Ledger, clock: Callable[[], float], timeout_s: float) -> None:
        self._ledger, self._clock, self._timeout_s = ledger, clock, timeout_s
        self._exposures: dict[str, dict[int, _Exposure]] = defaultdict(dict)  # By user name and sample ID.
        self._unblinded: set[tuple[str, int]] = set()

    def open_audit(self, name: str, sample_id: int, proposal: Proposal, is_leased: bool) -> None:
        """Record that user `name` is being shown an audit. It stays open for `timeout_s`, or until it is answered."""
        if sample_id not in self._ledger.checks and not self.is_unblinded(name, sample_id):
            exposure = self._exposures[name].setdefault(sample_id, _Exposure(proposal, 0, False))
            exposure.open_until = self._clock() + self._timeout_s
            exposure.was_leased |= is_leased

    def close_audits(self, name: str) -> None:
        """Close all audits that user `name` has open."""
        leased = ((sample_id, it.proposal) for sample_id, it in self._exposures[name].items() if it.was_leased)
        self._exposures[name] = {sample_id: _Exposure(proposal, 0, True) for sample_id, proposal in leased}

    def is_unblinded(self, name: str, sample_id: int) -> bool:
        return (name, sample_id) in self._unblinded

    def get_hidden_neuron_ids(self, name: str) -> set[int]:
        """Return the current neurons of the audits that user `name` has open."""
        proposals = (it.proposal for sample_id, it in self._exposures[name].items() if self._is_open(sample_id, it))
        return {self._ledger.graph.neuron_of(end) for it in proposals for end in self._ledger.neurons.ends(it)}

    def check_lookup(self, name: str, supervoxels: Iterable[int] | None = None, ledger: Ledger | None = None) -> None:
        """Raise `ForbiddenError` if user `name` has an audit open on the neuron of any of `supervoxels`.

        None stands for all neurons. `ledger` is the version that is looked up, by default the current one.
        """
        if not (exposures := self._exposures[name]):
            return
        revealed = dict(exposures)
        if supervoxels is not None:
            ledger, get_root = ledger or self._ledger, self._ledger.cuts.root
            neurons = {ledger.members(ledger.cuts.today(supervoxel)) for supervoxel in supervoxels}
            root_sets = [ledger.neurons.roots(members) for members in neurons]
            revealed = {
                sample_id: exposure
                for sample_id, exposure in exposures.items()
                if any(get_root(end) in roots for end in exposure.proposal.supervoxels for roots in root_sets)
            }
        for sample_id, exposure in revealed.items():
            if self._is_open(sample_id, exposure):
                raise ForbiddenError(
                    f"That could reveal the answer to the blind check {exposure.proposal.key}, which you have open. "
                    "Answer it, or leave the Checks queue (DELETE /api/leases)."
                )
        for sample_id in revealed:
            if exposures.pop(sample_id).was_leased:
                self._unblinded.add((name, sample_id))

    def _is_open(self, sample_id: int, exposure: _Exposure) -> bool:
        return exposure.open_until > self._clock() and sample_id not in self._ledger.checks
