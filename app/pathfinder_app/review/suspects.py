"""The queue of split suspects. A large neuron's endings take long to find, so that is done apart from edits.

An edit only marks its neurons as stale. Supervoxels that no edit has touched are ranked once, all together.
"""

import heapq
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pathfinder_app.review.filters import Filter
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.review.neurons import Change
from pathfinder_app.review.ranked import Ranked
from pathfinder_app.review.somas import Somas
from pathfinder_app.review.tips import DecidedTip, get_decided_tips, match_tip_keys
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.proposal import Proposal
from pathfinder_engine.core.table import Table
from pathfinder_engine.suspects.finder import KINDS, Lead, SuspectFinder

# A filter that few suspects match gives up after this many lone ones.
MOST_LOOKED_AT = 5000

Skeletoniser = Callable[[Dataset, list[int]], Table]


class _Facts(NamedTuple):
    """What the finder needs of a neuron, gathered so that it can be asked without the lock."""

    dataset: Dataset
    members: frozenset[int]
    leads: list[Lead]
    somas: int
    decided_tips: list[DecidedTip]


class Suspects:
    """Call `settle` and `endings` without the lock, and the rest with it."""

    def __init__(
        self,
        finder: SuspectFinder,
        ledger: Ledger,
        somas: Somas,
        merges: Callable[[], Ranked],
        skeletonise: Skeletoniser,
        lock: AbstractContextManager[object],
    ) -> None:
        self._finder, self._ledger, self._somas, self._merges = finder, ledger, somas, merges
        self._skeletonise, self._lock, self._settling = skeletonise, lock, threading.Lock()
        self.has_skeletons = bool(len(finder.morphology.summary["id"]))
        self._lone = lone = finder.lone_suspects() if self.has_skeletons else _NO_SUSPECTS
        self._by_priority = np.argsort(-lone["priority"], kind="stable")
        self._is_untouched = np.ones(len(lone["id"]), bool)
        self._found: dict[int, Proposal] = {}  # By neuron, for the others.
        self._found_alone: dict[int, Proposal | None] = {}  # Those that have been asked for.
        self._stale: dict[int, None] = {}  # Latest last.

    def start(self) -> None:
        """Take in what the log and the somas say so far."""
        cuts = self._ledger.cuts
        named = [it for root in (*self._ledger.edits_at, *self._somas.supervoxels()) for it in cuts.family(root)]
        self._touch(named, (self._ledger.graph.neuron_of(it) for it in named if cuts.exists(it)))

    def follow(self, change: Change) -> None:
        ended = [min(members) for members in change.before]
        for neuron in ended:
            self._found.pop(neuron, None)
            self._stale.pop(neuron, None)
        self._touch(ended, (min(members) for members in change.after))

    def doubt(self, neurons: Iterable[int]) -> None:
        """Their candidates have changed."""
        for neuron in neurons:
            self._found_alone.pop(neuron, None)
            self._stale |= {neuron: None} if neuron in self._found else {}

    def settle(self, most: int, may_go_on: Callable[[], bool] = lambda: True) -> None:
        """Find the suspects of so many stale neurons, latest first."""
        for _ in range(most):
            if not (may_go_on() and self._settle_one()):
                return

    def _settle_one(self) -> bool:
        with self._settling:
            with self._lock:
                if not self._stale:
                    return False
                facts = self._facts(neuron := self._stale.popitem()[0])
            try:
                finder = self._finder_for(facts)
            except InputError:  # A worker has died, which may have had nothing to do with this neuron.
                finder = self._finder_for(facts)
            decided_keys = match_tip_keys(finder.morphology, facts.decided_tips)
            suspect = finder.suspect(facts.members, facts.leads, decided_keys, facts.somas)
            with self._lock:
                self._found.pop(neuron, None)
                if suspect and self._ledger.cuts.exists(neuron) and self._ledger.members(neuron) == facts.members:
                    self._found[neuron] = suspect
        return True

    def endings(self, supervoxel: int) -> Iterator[Proposal]:
        """All the open ones of its neuron, however short that is."""
        with self._lock:
            facts = self._facts(self._ledger.cuts.today(supervoxel))
        finder = self._finder_for(facts)
        decided_keys = match_tip_keys(finder.morphology, facts.decided_tips)
        return finder.endings(facts.members, facts.leads, decided_keys, facts.somas)

    def count(self) -> int:
        return int(np.count_nonzero(self._is_untouched)) + len(self._found)

    def of(self, neuron: int) -> Proposal | None:
        """None also while it is stale."""
        row = self._lone["id"].searchsorted(np.uint64(neuron))
        if row < len(self._is_untouched) and int(self._lone["id"][row]) == neuron and self._is_untouched[row]:
            if neuron not in self._found_alone:
                self._found_alone[neuron] = self._finder.suspect([neuron], list(self.leads(frozenset((neuron,)))))
            return self._found_alone[neuron]
        return self._found.get(neuron)

    def matching(self, wanted: Filter) -> Iterator[Proposal]:
        neurons, index, grid = self._ledger.neurons, self._finder.dataset.index, self._finder.dataset.grid
        if wanted.neuron:
            found: Iterable[Proposal | None] = [self.of(min(wanted.members(neurons)))]
        else:
            is_wanted = self._is_untouched & np.array([kind in wanted.kinds for kind in KINDS])[self._lone["anchors"]]
            ids = self._lone["id"][self._by_priority[is_wanted[self._by_priority]]]
            if wanted.corners_nm:
                rows, anywhere = index.rows(ids), replace(wanted, probabilities=(0, 1))
                ids = ids[
                    anywhere.passes(np.zeros(len(ids)), *map(grid.corner_nm, (index.start[rows], index.stop[rows])))
                ]
            lone = filter(None, map(self.of, ids[:MOST_LOOKED_AT].tolist()))
            found = heapq.merge(lone, sorted(self._found.values(), key=_order), key=_order)
        return (suspect for suspect in found if suspect and wanted.matches(suspect, neurons))

    def leads(self, members: frozenset[int]) -> Iterator[Lead]:
        for merge in self._merges().at(members):
            ends = self._ledger.neurons.ends(merge)
            for side in (0, 1):
                if ends[side] in members:
                    yield Lead(merge.points_nm[side], ends[1 - side], merge.probability or 0, merge.key)

    def _touch(self, supervoxels: list[int], neurons: Iterable[int]) -> None:
        if len(ids := self._lone["id"]):
            rows = np.minimum(ids.searchsorted(wanted := np.array(supervoxels, np.uint64)), len(ids) - 1)
            self._is_untouched[rows[ids[rows] == wanted]] = False
        self._stale |= dict.fromkeys(neurons if self.has_skeletons else ())

    def _facts(self, supervoxel: int) -> _Facts:
        members, dataset = self._ledger.members(supervoxel), self._ledger.dataset(self._finder.dataset)
        decided_tips = get_decided_tips(self._ledger, members)
        return _Facts(dataset, members, list(self.leads(members)), self._somas.count(supervoxel), decided_tips)

    def _finder_for(self, facts: _Facts) -> SuspectFinder:
        """Pieces of cut supervoxels are skeletonised when they are first needed, as are all without a precompute."""
        ids, morphology = np.array(list(facts.members), np.uint64), self._finder.morphology
        if missing := ids[~morphology.holds(ids)].tolist():
            summary = self._skeletonise(facts.dataset, missing)
            with self._lock:
                morphology.add(summary)
        return replace(self._finder, dataset=facts.dataset)


_NO_SUSPECTS = {"id": np.zeros(0, np.uint64), "anchors": np.zeros(0, int), "priority": np.zeros(0)}


def _order(suspect: Proposal) -> tuple[float, tuple[int, ...]]:
    return -suspect.priority, suspect.supervoxels
