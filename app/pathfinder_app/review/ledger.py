"""What the edit log implies: which edits stand, today's neurons, and the answers, notes and statuses that count."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pathfinder_app.names import Action, Decision
from pathfinder_app.project import VOLUMES_FOLDER, Project
from pathfinder_app.review.neurons import Change, Neurons
from pathfinder_app.storage.edits import Edit, Tie, read_edits
from pathfinder_engine.core.cuts import load_child_index, with_cuts
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.geometry import Float3, float3
from pathfinder_engine.core.proposal import Kind, Proposal


class Lineage(NamedTuple):
    """The ID and the number of supervoxels of each neuron that an edit ended, and of each that it made."""

    before: list[tuple[int, int]]
    after: list[tuple[int, int]]


class Ledger:
    def __init__(self, log: Iterable[Edit] = (), folder: Path = Path()) -> None:
        """`folder` is the dataset's, which holds the cuts."""
        self.neurons = Neurons(folder)
        self.graph, self.cuts, self._directory = self.neurons.graph, self.neurons.cuts, folder
        self.edits: dict[int, Edit] = {}
        self.standing: dict[int, Edit] = {}  # Undos and redos are never among them.
        self.by_request_key: dict[str, Edit] = {}
        self.answers: dict[str, list[Edit]] = {}  # The standing decisions on each item; the last one counts.
        self.tally: Counter[Decision] = Counter()  # Items, by the answer that counts.
        self.marks: dict[int, Edit] = {}
        self.status_members: dict[int, frozenset[int]] = {}  # By edit: the neuron as it was when its status was set.
        self.tip_keys: dict[int, set[str]] = defaultdict(set)  # By root: the tips that have ever had a decision.
        self.checks: dict[int, list[Edit]] = {}  # The standing answers to each sample.
        self.undoable: dict[str, list[int]] = defaultdict(list)  # Each person's standing edits, in order,
        self.redoable: dict[str, list[int]] = defaultdict(list)  # and what they have undone since their last new one.
        self.edits_at: dict[int, list[int]] = defaultdict(list)  # By root.
        self.lineage: dict[int, Lineage] = {}
        self._toggle_ids: dict[int, list[int]] = {}  # By edit: the undos, redos and rollbacks that named it, in order.
        self.revision = self.marks_revision = 0
        self._dataset: tuple[Dataset, int, Dataset] | None = None
        for edit in log:
            self.apply(edit)

    @classmethod
    def of(cls, project: Project, until: int | None = None) -> "Ledger":
        log = read_edits(project.database)
        ledger = cls((edit for edit in log if until is None or edit.id <= until), project.folder / VOLUMES_FOLDER)
        ledger.base_dataset = project.dataset
        return ledger

    @cached_property
    def base_dataset(self) -> Dataset:
        """The dataset without cuts."""
        return Dataset(self._directory)

    def get_anchor_nm(self, supervoxel: int) -> Float3:
        """Return the interior point of any supervoxel that has ever existed."""
        cut = self.cuts.made_by.get(supervoxel)
        index = load_child_index(self._directory, cut) if cut else self.base_dataset.index
        return float3(self.base_dataset.grid.centre_nm(index.anchor[index.row(supervoxel)]))

    def catch_up(self, project: Project) -> None:
        for edit in read_edits(project.database, self.revision):
            self.apply(edit)

    def dataset(self, base: Dataset) -> Dataset:
        if self._dataset is None or self._dataset[:2] != (base, self.cuts.revision):
            self._dataset = base, self.cuts.revision, with_cuts(base, tuple(self.cuts.standing.values()))
        return self._dataset[2]

    def members(self, supervoxel: int) -> frozenset[int]:
        return self.graph.members(supervoxel)

    def ruled_out(self, supervoxel: int) -> Collection[int]:
        return self.neurons.ruled_out(supervoxel)

    def answer(self, key: str) -> Edit | None:
        return self.answers[key][-1] if key in self.answers else None

    def get_last_toggle(self, edit_id: int) -> Edit:
        """Return the log entry that last activated or deactivated an edit, which is the edit itself at first."""
        return self.edits[self._toggle_ids.get(edit_id, [edit_id])[-1]]

    def was_active(self, edit_id: int, revision: int) -> bool:
        """Return whether an edit, which is not an undo or a redo, was active at `revision`."""
        return edit_id <= revision and bisect.bisect_right(self._toggle_ids.get(edit_id, ()), revision) % 2 == 0

    def point_of(self, edit: Edit) -> Float3 | None:
        """Where to look at it. An edit that takes back or restores just one other has that one's place."""
        if len(others := edit.withdraws + edit.restores) == 1:
            return self.point_of(self.edits[others[0]])
        if edit.cut:
            return edit.cut.seam_nm
        if edit.mark:
            return edit.mark.point_nm
        tie = self.neurons.ties[edit.severs[0]] if edit.severs else edit.subject or next(iter(edit.links), None)
        return tie.points_nm[0] if tie else None

    def apply(self, edit: Edit) -> Change:
        """Take in a new edit. Neurons that it only says something about count as touched too."""
        self.edits[edit.id], self.revision = edit, edit.id
        if edit.request_key:
            self.by_request_key[edit.request_key] = edit
        # Cuts of pieces must go before the cuts that made those pieces, and come back after them.
        flipped = [self.edits[it] for it in (*sorted(edit.withdraws, reverse=True), *sorted(edit.restores))]
        for other in flipped:
            self._toggle_ids.setdefault(other.id, []).append(edit.id)
        flipped += [] if edit.action in (Action.UNDO, Action.REDO) else [edit]
        for other in flipped:
            self._flip(other)
        self._note_redoable(edit)
        before, after = self.neurons.update(edit.id, flipped, self.standing)
        if before != after:
            sizes = (sorted((min(it), len(it)) for it in side) for side in (before - after, after - before))
            self.lineage[edit.id] = Lineage(*sizes)
        if edit.action is Action.STATUS and edit.mark:
            self.status_members[edit.id] = self.members(self.cuts.today(edit.mark.supervoxel, edit.mark.point_nm))
        if edit.subject and edit.subject.kind not in (Kind.MERGE, Kind.MERGER):
            self.tip_keys[self.cuts.root(edit.subject.supervoxels[0])].add(edit.subject.key)

        places = [place for other in flipped for place in self._places(other)]
        for root in {self.cuts.root(place) for place in places}:
            self.edits_at[root].append(edit.id)
        mentioned = {self.members(place) for place in places} - after
        return Change(before | mentioned, after | mentioned)

    def _places(self, edit: Edit) -> list[int]:
        """The supervoxels, as they are today, that an edit names."""
        ties: list[Tie | Proposal] = [*edit.links, *(self.neurons.ties[it] for it in edit.severs)]
        ties += [edit.subject] if edit.subject else []
        places = [end for tie in ties for end in self.neurons.ends(tie)]
        if edit.mark and edit.mark.supervoxel:
            places.append(self.cuts.today(edit.mark.supervoxel, edit.mark.point_nm))
        places += map(self.cuts.today, self.status_members.get(edit.id, ()))
        return places + ([self.cuts.today(edit.cut.parent)] if edit.cut else [])

    def _note_redoable(self, edit: Edit) -> None:
        redoable = self.redoable[edit.author]
        if edit.action is Action.UNDO:
            redoable.append(edit.withdraws[0])
        elif edit.action is not Action.REDO:
            redoable.clear()
        for others in self.redoable.values() if edit.restores else ():
            others[:] = [it for it in others if it not in self.standing]

    def _flip(self, edit: Edit) -> None:
        undoable = self.undoable[edit.author]
        self.marks_revision = self.revision if edit.mark else self.marks_revision
        if self.standing.pop(edit.id, None):
            del undoable[bisect.bisect_left(undoable, edit.id)]
            self.marks.pop(edit.id, None)
        else:
            self.standing[edit.id] = edit
            bisect.insort(undoable, edit.id)
            self.marks |= {edit.id: edit} if edit.mark else {}
        if edit.check:
            _toggle(self.checks, edit.check[0], edit)
        if edit.subject:
            self._count(key := edit.subject.key, -1)
            _toggle(self.answers, key, edit)
            self._count(key, 1)

    def _count(self, key: str, change: int) -> None:
        if (answer := self.answer(key)) and answer.decision:
            self.tally[answer.decision] += change


def _get_precedence(edit: Edit) -> tuple[bool, int]:
    """Order the decisions on one proposal: the latest counts, but `unsure` never hides an accept or a reject."""
    return edit.action is not Action.UNSURE, edit.id


def _toggle(lists: dict, key: object, edit: Edit) -> None:
    """Take an edit out of a key's list if it is there, and otherwise put it in, in order. No list is left empty."""
    before = lists.pop(key, [])
    others = [other for other in before if other is not edit]
    if after := others if len(others) < len(before) else sorted([*others, edit], key=_get_precedence):
        lists[key] = after
