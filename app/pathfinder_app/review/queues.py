"""The stored proposals that still need a person. After an edit, only those that it can have changed are looked at."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from pathfinder_app.names import Action, Queue
from pathfinder_app.review.filters import EVERYTHING, Filter
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.review.merges import Merges
from pathfinder_app.review.neurons import Change
from pathfinder_app.review.ranked import Ranked
from pathfinder_app.storage.edits import Edit
from pathfinder_engine.core.proposal import Kind, Proposal
from pathfinder_engine.ranker.forecast import forecast

# A cut this near a merger flag has dealt with it.
MENDED_WITHIN_NM = 1000.0


class Queues:
    def __init__(self, ledger: Ledger, proposals: list[Proposal]) -> None:
        self.ledger, self._neurons = ledger, ledger.neurons
        self.merges = self._ranked_merges([it for it in proposals if it.kind is Kind.MERGE])
        self.mergers = Ranked([it for it in proposals if it.kind is Kind.MERGER], self._neurons)
        self._refresh(self.mergers, range(len(self.mergers.proposals)))
        self._unsure: dict[str, Edit] = {}  # The answers “unsure” that nothing has settled since.
        self._unsure_at: dict[int, set[str]] = defaultdict(set)  # By root, for all that there have been.
        self._refresh_unsure(ledger.answers)

    @property
    def ranked(self) -> dict[Queue, Ranked]:
        return {Queue.MERGES: self.merges, Queue.MERGERS: self.mergers}

    def add_merges(self, proposals: list[Proposal]) -> None:
        self.merges = self._ranked_merges([*self.merges.proposals, *proposals])

    def follow(self, change: Change, answered: Iterable[str]) -> set[int]:
        """`answered` are the items whose answers have changed. Returns the neurons whose candidates have."""
        neurons, keys, changed = self._neurons, list(answered), set[int]()
        # Nothing changes between two supervoxels that were one neuron and still are, so the largest such set is left.
        largest = max(change.before, key=len, default=frozenset())
        kept = max((largest & members for members in change.after), key=len, default=frozenset())
        moved = frozenset().union(*(members - kept for members in change.before | change.after))
        looked_at = moved.union(*(min(neurons.members(other), kept, key=len) for other in neurons.parted_from(moved)))
        for ranked in self.ranked.values():
            ranks = [*ranked.ranks_at(looked_at), *(ranked.rank_of[key] for key in keys if key in ranked.rank_of)]
            changed |= self._refresh(ranked, ranks)
        self.merges.measure(change.after)
        doubted = (key for root in self._unsure_at.keys() & neurons.roots(looked_at) for key in self._unsure_at[root])
        self._refresh_unsure([*keys, *doubted])
        return changed

    def forecast(self) -> Iterator[Proposal]:
        """Yield the open merges, in the order in which they would be offered if the likely ones were accepted.

        Each names current supervoxels. Where a cut gives two merges the same pair, only the first is yielded.
        """
        merges, seen_keys = self.merges, set[str]()
        ranks = np.flatnonzero(merges.is_offered)
        pairs = [self._neurons.ends(merges.proposals[rank]) for rank in ranks]
        neurons = self.ledger.graph.neurons_of(np.array(pairs, np.uint64).ravel()).reshape(-1, 2)
        for row in forecast(neurons, merges.lengths_nm[ranks], merges.probabilities[ranks]):
            if (merge := replace(merges.item(ranks[row]), supervoxels=pairs[row])).key not in seen_keys:
                seen_keys.add(merge.key)
                yield merge

    def unsure(self, wanted: Filter = EVERYTHING) -> Iterator[Proposal]:
        answers = sorted(self._unsure.values(), key=lambda edit: edit.id)
        return (edit.subject for edit in answers if edit.subject and wanted.matches(edit.subject, self._neurons))

    def unsure_count(self) -> int:
        return len(self._unsure)

    def is_joined(self, item: Proposal) -> bool:
        """Whether this is a merge whose two sides are already one neuron."""
        return item.kind is Kind.MERGE and self._neurons.is_connected(item)

    def is_parted(self, item: Proposal) -> bool:
        """Whether this is a merge between two neurons that a rejection or a split keeps apart."""
        return item.kind is Kind.MERGE and self._neurons.are_parted(*self._neurons.ends(item))

    def is_mended(self, item: Proposal) -> bool:
        cuts = self.ledger.cuts.cuts_through(item.supervoxels[0]) if item.kind is Kind.MERGER else ()
        return any(math.dist(cut.seam_nm, item.points_nm[0]) <= MENDED_WITHIN_NM for cut in cuts)

    def is_settled(self, item: Proposal) -> bool:
        return self.is_joined(item) or self.is_parted(item) or self.is_mended(item)

    def find(self, key: str) -> Proposal | None:
        for ranked in self.ranked.values():
            if key in ranked.rank_of:
                return ranked.item(ranked.rank_of[key])
        return answer.subject if (answer := self.ledger.answer(key)) else None

    def _ranked_merges(self, proposals: list[Proposal]) -> Merges:
        """Of two for one pair, the likelier stays."""
        best: dict[str, Proposal] = {}
        for proposal in proposals:
            if (proposal.probability or 0) > (best.setdefault(key := proposal.key, proposal).probability or 0):
                best[key] = proposal
        self._refresh(merges := Merges(list(best.values()), self._neurons), range(len(best)))
        merges.measure(self.ledger.graph.joined_neurons())
        return merges

    def _refresh(self, ranked: Ranked, ranks: Iterable[int]) -> set[int]:
        changed: set[int] = set()
        for rank in ranks:
            item = ranked.proposals[rank]
            is_open = (answer := self.ledger.answer(item.key)) is None and not self.is_settled(item)
            if is_open != ranked.is_open[rank]:
                changed.update(map(self.ledger.graph.neuron_of, self._neurons.ends(item)))
            ranked.note(rank, is_open, answer)
        return changed

    def _refresh_unsure(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._unsure.pop(key, None)
            if (answer := self.ledger.answer(key)) and answer.action is Action.UNSURE and (item := answer.subject):
                self._unsure |= {} if self.is_settled(item) else {key: answer}
                for supervoxel in item.supervoxels:
                    self._unsure_at[self.ledger.cuts.root(supervoxel)].add(key)
