"""Today's neurons: the ties of the edits that stand, laid on the supervoxels that their cuts leave.

A link holds while its edit stands and no standing split severs it. A parting keeps two neurons apart: it comes from
a rejection, from a severed link, or from a cut. The result depends only on which edits stand, not on their order.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from scipy.cluster.hierarchy import DisjointSet

from pathfinder_app.names import Action
from pathfinder_app.review.cut_tree import CutTree
from pathfinder_app.storage.edits import Edit, Tie, TieId
from pathfinder_engine.core.graph import Pair, SegmentGraph
from pathfinder_engine.core.proposal import Kind, Proposal


class Change(NamedTuple):
    """The members of the neurons that an edit touched."""

    before: set[frozenset[int]]
    after: set[frozenset[int]]


class Neurons:
    def __init__(self, folder: Path) -> None:
        self.graph, self.cuts = SegmentGraph(), CutTree(folder)
        self.ties: dict[TieId, Tie] = {}  # All that there have been. Partings have negative places.
        self.links: dict[TieId, Pair] = {}  # Those in force, on today's supervoxels.
        self.loops: dict[TieId, Tie] = {}  # Links between pieces that an undo has made one supervoxel again.
        self._partings: dict[TieId, Pair] = {}
        self.ties_at: dict[int, list[TieId]] = defaultdict(list)  # By root.
        self.severed_by: dict[TieId, set[int]] = {}  # The active splits that remove each link.
        self.severing_edit_ids: dict[TieId, set[int]] = {}  # The same, with the inactive splits.
        self._parted_from: dict[int, Counter[int]] = defaultdict(Counter)
        self._changed_at: dict[int, int] = {}
        self._told_apart: dict[int, set[int]] = {}  # Remembered until the next edit.

    def members(self, supervoxel: int) -> frozenset[int]:
        return self.graph.members(supervoxel)

    def ends(self, item: Proposal | Tie) -> tuple[int, ...]:
        """Its supervoxels, as they are today."""
        return tuple(map(self.cuts.today, item.supervoxels, item.points_nm)) if self.cuts.made_by else item.supervoxels

    def is_connected(self, item: Proposal | Tie) -> bool:
        """Return whether all current supervoxels of `item` are in one neuron."""
        return len({*map(self.graph.neuron_of, self.ends(item))}) == 1

    def told_apart(self, supervoxel: int) -> set[int]:
        """The neurons that a parting separates from this supervoxel's."""
        if (neuron := self.graph.neuron_of(supervoxel)) not in self._told_apart:
            self._told_apart[neuron] = self.parted_from(self.members(neuron)) - {neuron}
        return self._told_apart[neuron]

    def parted_from(self, supervoxels: frozenset[int]) -> set[int]:
        partings = (self._parted_from[member] for member in self._parted_from.keys() & supervoxels)
        return {self.graph.neuron_of(other) for others in partings for other, count in others.items() if count}

    def are_parted(self, a: int, b: int) -> bool:
        smaller, larger = sorted((a, b), key=lambda it: len(self.members(it)))
        return self.graph.neuron_of(larger) in self.told_apart(smaller)

    def ruled_out(self, supervoxel: int) -> set[int]:
        """The supervoxels of the neurons told apart from this one's."""
        return {member for other in self.told_apart(supervoxel) for member in self.members(other)}

    def changed_since(self, supervoxel: int, revision: int) -> bool:
        """Whether this supervoxel's neuron has gained or lost a link or a cut after that revision."""
        return any(self._changed_at.get(member, 0) > revision for member in self.members(supervoxel))

    def links_within(self, members: frozenset[int]) -> dict[TieId, Pair]:
        found = ((tie, self.links.get(tie)) for root in self.roots(members) for tie in self.ties_at.get(root, ()))
        return {tie: pair for tie, pair in found if pair and pair[0] in members}

    def roots(self, supervoxels: frozenset[int]) -> frozenset[int]:
        pieces = self.cuts.made_by.keys() & supervoxels
        return supervoxels - pieces | {self.cuts.root(piece) for piece in pieces} if pieces else supervoxels

    def permitted(self, links: Iterable[Tie], with_soma: Iterable[int] = ()) -> list[Tie]:
        """The links that, added in order, each join two neurons, and neither a parted pair nor two somas."""
        groups, kept, has_soma = DisjointSet(), [], set(with_soma)
        apart: dict[int, set[int]] = {}
        for link in links:
            neurons = [self.graph.neuron_of(end) for end in self.ends(link)]
            for neuron in neurons:
                if neuron not in groups:
                    groups.add(neuron)
                    apart[neuron] = self.told_apart(neuron)
            a, b = (groups[neuron] for neuron in neurons)
            if a == b or {a, b} <= has_soma or any(other in groups and groups[other] == b for other in apart[a]):
                continue
            groups.merge(a, b)
            apart[groups[a]] = apart.pop(a) | apart.pop(b)
            has_soma.update([groups[a]] if a in has_soma or b in has_soma else ())
            kept.append(link)
        return kept

    def create_separations(self, edit: Edit) -> list[Tie]:
        """Return the separation constraints of `edit`: its removed links, its cut, and its rejected merge."""
        separations = [self.ties[tie_id] for tie_id in edit.severs]
        if edit.cut:
            separations.append(Tie(edit.cut.children, (edit.cut.seam_nm,) * 2))
        if edit.action is Action.REJECT and edit.subject and edit.subject.kind is Kind.MERGE:
            separations.append(Tie.of(edit.subject))
        return separations

    def update(self, revision: int, flipped: Sequence[Edit], standing: Mapping[int, Edit]) -> Change:
        """Follow some edits, which have just begun or ceased to stand. Those that ceased come first."""
        families = {member for edit in flipped if edit.cut for member in self.cuts.family(edit.cut.parent)}
        named = {member for member in families if self.cuts.exists(member)}
        affected: dict[TieId, None] = {}
        for edit in flipped:
            affected |= dict.fromkeys(self._follow(revision, edit, edit.id in standing))
        families = {piece for member in families for piece in self.cuts.family(member)}
        absent_before = families - named
        named |= {member for member in families if self.cuts.exists(member)}
        recut = [it for edit in flipped if edit.cut for it in (edit.cut.parent, *edit.cut.children)]

        removed, added = self._lay(affected, standing, named)
        before = {self.members(member) for member in named - absent_before}
        self._told_apart = {}
        self.graph.unlink(removed)
        self.graph.link(added)
        self._changed_at |= dict.fromkeys([*recut, *(end for pair in (*removed, *added) for end in pair)], revision)
        return Change(before, {self.members(it) for it in named if it not in families or self.cuts.exists(it)})

    def _follow(self, revision: int, edit: Edit, stands: bool) -> Iterator[TieId]:
        """Note an edit's cut and what it severs. Yields the ties that may have changed."""
        if edit.cut:
            self.cuts.change(revision, edit.cut, stands)
            yield from self.ties_at[self.cuts.root(edit.cut.parent)].copy()
        for tie_id in edit.severs:
            self.severed_by[tie_id] = self.severed_by.get(tie_id, set()) ^ {edit.id}
            self.severing_edit_ids.setdefault(tie_id, set()).add(edit.id)
            yield tie_id
        partings = self.create_separations(edit)
        for place, tie in enumerate([*partings, *edit.links], -len(partings)):
            if (tie_id := (edit.id, place)) not in self.ties:
                self.ties[tie_id] = tie
                for root in {*map(self.cuts.root, tie.supervoxels)}:
                    self.ties_at[root].append(tie_id)
            yield tie_id

    def _lay(
        self, tie_ids: Iterable[TieId], standing: Mapping[int, Edit], named: set[int]
    ) -> tuple[list[Pair], list[Pair]]:
        """Put ties where they now belong, and add their ends to `named`. Returns the links removed and added."""
        removed: list[Pair] = []
        added: list[Pair] = []
        for tie_id in tie_ids:
            (edit_id, place), (a, b) = tie_id, self.ends(self.ties[tie_id])
            in_force = self.links if place >= 0 else self._partings
            old = in_force.pop(tie_id, None)
            self.loops.pop(tie_id, None)
            holds = edit_id in standing and not self.severed_by.get(tie_id)
            if new := (a, b) if holds and a != b else None:
                in_force[tie_id] = new
            elif holds and place >= 0:
                self.loops[tie_id] = self.ties[tie_id]
            for pair, count, links in ((old, -1, removed), (new, 1, added)) if old != new else ():
                if pair and place >= 0:
                    links.append(pair)
                elif pair:
                    self._parted_from[pair[0]][pair[1]] += count
                    self._parted_from[pair[1]][pair[0]] += count
                named.update(pair or ())
        return removed, added
