"""Random edits by several users, against a model that knows only voxels, against a replay and against the exports.

`PATHFINDER_TEST_SEEDS=START:STOP` runs other seeds.
"""

import itertools
import os
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pathfinder_app.exports.export import export
from pathfinder_app.exports.snapshot import Snapshot
from pathfinder_app.exports.volumes import relabelled
from pathfinder_app.names import Action, Decision, Export, Landmark, Queue, Risk, Status
from pathfinder_app.review import deciding, marks, splitting, undoing
from pathfinder_app.review.desk import Desk
from pathfinder_app.review.filters import EVERYTHING
from pathfinder_app.review.places import Click
from pathfinder_app.review.risks import by_hand
from pathfinder_app.review.workbench import Request, Workbench
from pathfinder_app.storage.edits import Edit
from pathfinder_app.storage.landmarks import save_landmarks
from pathfinder_engine.core.cuts import with_cuts
from pathfinder_engine.core.errors import ConflictError, ForbiddenError
from pathfinder_engine.core.proposal import Kind
from tests.app.export_checks import assert_exports_agree
from tests.bars import at, inside, labels, nm
from tests.support import GRID, OFFSET

SEEDS = range(*map(int, os.environ.get("PATHFINDER_TEST_SEEDS", "5:8").split(":")))
STEP_COUNT, EXPORT_INTERVAL = 150, 15
LEAD = "lead"
USERS = ("first", "second", LEAD)
SOMAS_NM = [nm(inside(1)), nm(at(230, 1))]
INSIDE = labels() > 0
SOURCE_IDS = labels()[INSIDE]
VOXELS = np.argwhere(INSIDE)
CENTERS_NM = GRID.centre_nm(VOXELS + OFFSET)
ROW_OF = {tuple(voxel): row for row, voxel in enumerate((VOXELS + OFFSET).tolist())}
# Few points, so that edits often meet.
IS_CLICKABLE = (VOXELS[:, 0] == 10) & (VOXELS[:, 1] % 11 == 2) & (VOXELS[:, 2] % 16 == 5)


def row_at(point_nm):
    return ROW_OF[tuple(GRID.voxel_at(point_nm).tolist())]


def grouping(values):
    """Each voxel's group, named by its first voxel, so that two labellings can be compared."""
    _, first, group = np.unique(values, return_index=True, return_inverse=True)
    return first[group]


@dataclass(eq=False)
class ModelEdit:
    edit: Edit
    links: list  # Pairs of voxel rows.
    separations: list  # The same.
    severs: set = field(default_factory=set)  # (edit ID, index among its links)
    cut: np.ndarray | None = None  # For each voxel, 1 or 2 by its side, or 0 outside the cut supervoxel.
    parent_cut_id: int | None = None  # The edit that made the cut supervoxel.
    last_toggle: Edit | None = None


class Model:
    """Computes everything from a set of active edit IDs, with no incremental state."""

    def __init__(self):
        self.edits, self.active_ids, self._supervoxels = {}, frozenset(), {(): grouping(SOURCE_IDS)}

    def get_cut_ids(self, active_ids):
        return tuple(it for it in sorted(active_ids) if self.edits[it].cut is not None)

    def compute_supervoxels(self, cut_ids):
        if cut_ids not in self._supervoxels:
            earlier = self.compute_supervoxels(cut_ids[:-1])
            self._supervoxels[cut_ids] = grouping(3 * earlier + self.edits[cut_ids[-1]].cut)
        return self._supervoxels[cut_ids]

    def get_links(self, active_ids):
        severed = {link for it in active_ids for link in self.edits[it].severs}
        links = (((it, index), link) for it in active_ids for index, link in enumerate(self.edits[it].links))
        return {link_id: link for link_id, link in links if link_id not in severed}

    def compute_neurons(self, active_ids):
        supervoxels = self.compute_supervoxels(self.get_cut_ids(active_ids))
        ends = supervoxels[np.array(list(self.get_links(active_ids).values()), int).reshape(-1, 2).T]
        adjacency = coo_array((np.ones(ends.shape[1]), ends), (len(supervoxels),) * 2)
        return connected_components(adjacency)[1][supervoxels]

    def find_violations(self, active_ids):
        """Return the pairs that must stay apart and do not, each as (the separating edit or None for somas, pair)."""
        neurons = self.compute_neurons(active_ids)
        pairs = [(it, pair) for it in active_ids for pair in self.edits[it].separations]
        return {it for it in [*pairs, (None, tuple(map(row_at, SOMAS_NM)))] if neurons[it[1][0]] == neurons[it[1][1]]}

    def are_cuts_valid(self, active_ids):
        """Return whether each active cut divides a supervoxel that exists and that no other one divides."""
        cuts = [self.edits[it] for it in self.get_cut_ids(active_ids)]
        return all(it.parent_cut_id in {None, *active_ids} for it in cuts) and not any(
            np.array_equal(a.cut > 0, b.cut > 0) for a, b in itertools.combinations(cuts, 2)
        )

    def is_answered_elsewhere(self, edit_id):
        subject, others = self.edits[edit_id].edit.subject, (self.edits[it].edit.subject for it in self.active_ids)
        return subject is not None and any(other and other.key == subject.key for other in others)


class Run:
    """Each operation takes a `Request` and returns the name of what happened."""

    def __init__(self, project, config, seed):
        save_landmarks(project.database, Landmark.SOMAS, np.array(SOMAS_NM))
        self.workbench, self.model, self.rng = Workbench(project, config), Model(), np.random.default_rng(seed)
        self.overruled = set()  # The violations that someone has acknowledged.
        self.status_masks = {}  # By edit ID, the voxels of the neuron that was given a status.

    @property
    def neurons(self):
        return self.model.compute_neurons(self.model.active_ids)

    def create_request(self):
        author = str(self.rng.choice(USERS))
        acknowledged = frozenset(Risk) if self.rng.random() < 0.25 else frozenset({Risk.SHAPE})
        return Request(author, acknowledged=acknowledged, is_lead=author == LEAD)

    def choose_point(self, mask=True):
        rows = np.flatnonzero(IS_CLICKABLE & mask)
        return tuple(CENTERS_NM[self.rng.choice(rows)].tolist()) if len(rows) else None

    def commit(self, request, make, separations=(), **fields):
        """Make an edit in both the workbench and the model, and check that it overrules only what it may."""
        model = self.model
        violations, edit = model.find_violations(model.active_ids), self.workbench.commit(request, make)
        if edit.id in model.edits:
            return edit
        toggled_ids = {*edit.withdraws, *edit.restores}
        assert {*edit.withdraws} <= model.active_ids and model.active_ids.isdisjoint(edit.restores)
        for edit_id in toggled_ids:
            model.edits[edit_id].last_toggle = edit
        if edit.action not in (Action.UNDO, Action.REDO):
            if edit.action is Action.REJECT and edit.subject.kind is Kind.MERGE:
                separations = [tuple(map(row_at, edit.subject.points_nm))]
            links = [tuple(map(row_at, tie.points_nm)) for tie in edit.links]
            model.edits[edit.id] = ModelEdit(edit, links, list(separations), last_toggle=edit, **fields)
            toggled_ids.add(edit.id)
        model.active_ids ^= toggled_ids
        assert model.are_cuts_valid(model.active_ids)
        new_violations = model.find_violations(model.active_ids) - violations
        if Risk.REJECTED in request.acknowledged and (edit.action is Action.ACCEPT or len(toggled_ids) == 1):
            self.overruled |= new_violations if edit.action is not Action.ADOPT else set()
        assert new_violations <= (self.overruled if edit.withdraws or edit.restores or edit.risks else set())
        return edit

    def merge(self, request):
        first = self.choose_point()
        same_source = SOURCE_IDS[row_at(first)] == SOURCE_IDS
        points_nm = first, self.choose_point(same_source if self.rng.random() < 0.4 else True)
        pair = tuple(map(self.workbench.dataset.supervoxel_at, points_nm))
        if pair[0] == pair[1]:
            return None
        proposal = by_hand(self.workbench, pair, points_nm if self.rng.random() < 0.7 else None, False)
        try:
            self.commit(request, partial(deciding.merge, proposal))
        except ConflictError:
            neurons, model = self.neurons, self.model
            pairs = [tuple(map(row_at, SOMAS_NM)), *(it for i in model.active_ids for it in model.edits[i].separations)]
            assert {neurons[row_at(it)] for it in points_nm} in [{neurons[a], neurons[b]} for a, b in pairs]
            assert Risk.REJECTED not in request.acknowledged
            return "refused merge"
        assert len({self.neurons[row_at(it)] for it in points_nm}) == 1
        return "merge"

    def decide(self, request):
        queue = Queue(self.rng.choice([Queue.MERGES, Queue.MERGES, Queue.UNSURE, Queue.SUSPECTS]))
        if not (proposals := Desk(self.workbench).offer(queue, EVERYTHING, request.author, 3)):
            return None
        proposal = proposals[self.rng.integers(len(proposals))]
        decision = Decision(self.rng.choice(["accept", "reject"] + ["unsure"] * (queue is not Queue.UNSURE)))
        try:
            self.commit(request, partial(deciding.decide, proposal, decision, None))
        except ConflictError as error:
            assert "soma" in str(error)
            return "refused merge"
        return "decide"

    def adopt(self, request):
        links = deciding.automatic_links(self.workbench, self.rng.choice([0, 0.85]))
        if not deciding.permitted(links, self.workbench):
            return None
        self.commit(Request(LEAD, is_lead=True), partial(deciding.adopt, links))
        return "adopt"

    def set_status(self, request):
        supervoxel = self.workbench.dataset.supervoxel_at(point_nm := self.choose_point())
        mark = marks.status_of(self.workbench, supervoxel, Status.COMPLETE)
        edit = self.commit(request, partial(marks.leave_mark, Action.STATUS, mark))
        self.status_masks[edit.id] = self.neurons == self.neurons[row_at(point_nm)]
        return "status"

    def split(self, request):
        model, neurons, first = self.model, self.neurons, self.choose_point()
        supervoxels = model.compute_supervoxels(cut_ids := model.get_cut_ids(model.active_ids))
        groups = supervoxels if self.rng.random() < 0.4 else neurons
        if (second := self.choose_point(groups == groups[row_at(first)])) == first:
            return None
        plan = splitting.plan_split(self.workbench, [[Click(first)], [Click(second)]])
        drafted = with_cuts(
            self.workbench.project.dataset, (*self.workbench.ledger.cuts.standing.values(), *filter(None, [plan.cut]))
        )
        ids = drafted.segmentation[0].read(drafted.box)[INSIDE]
        side = sum(number * np.isin(ids, np.array(list(own), np.uint64)) for number, own in enumerate(plan.sides, 1))
        assert (side[row_at(first)], side[row_at(second)]) == (1, 2)
        assert ((side > 0) == (neurons == neurons[row_at(first)])).all()
        crossing = {it: (a, b) for it, (a, b) in model.get_links(model.active_ids).items() if side[a] != side[b]}
        separations, fields = list(crossing.values()), {"severs": set(crossing)}
        if supervoxels[row_at(first)] == supervoxels[row_at(second)]:
            cut = side * (supervoxels == supervoxels[row_at(first)])
            distances_nm = np.linalg.norm(CENTERS_NM - plan.cut.seam_nm, axis=1)
            separations.append(tuple(np.where(cut == it, distances_nm, np.inf).argmin() for it in (1, 2)))
            parent_cut_id = max((it for it in cut_ids if model.edits[it].cut[row_at(first)]), default=None)
            fields |= {"cut": cut, "parent_cut_id": parent_cut_id}
        self.commit(request, partial(splitting.split, plan, None), separations, **fields)
        assert (grouping(self.neurons) == grouping(3 * neurons + side)).all(), "a split leaves just what it previewed"
        return "cut" if "cut" in fields else "split"

    def has_obstacle(self, toggled_ids):
        """Return whether the model has a reason not to toggle all of these edits."""
        model = self.model
        active_ids = model.active_ids ^ toggled_ids
        return (
            not model.are_cuts_valid(active_ids)
            or any(map(model.is_answered_elsewhere, toggled_ids - model.active_ids))
            or bool(model.find_violations(active_ids) - model.find_violations(model.active_ids))
        )

    def choose_edit(self, request, is_active):
        """Return a recent edit: mostly the author's own, and for a lead often a rollback."""
        edits = [it.edit for edit_id, it in self.model.edits.items() if (edit_id in self.model.active_ids) == is_active]
        rollbacks = [it for it in edits if it.action is Action.ROLLBACK]
        if request.is_lead and rollbacks and self.rng.random() < 0.6:
            edits = rollbacks
        elif not request.is_lead and self.rng.random() < 0.9:
            edits = [it for it in edits if it.author == request.author]
        return edits[-1 - self.rng.integers(min(len(edits), 4))] if edits else None

    def toggle(self, request, is_undo):
        if not (target := self.choose_edit(request, is_undo)):
            return None
        model, verb = self.model, "undo" if is_undo else "redo"
        last_toggle = model.edits[target.id].last_toggle
        if is_undo:
            batch_ids = {it for it in target.withdraws if model.edits[it].last_toggle is last_toggle}
        else:
            batch_ids = model.active_ids & {*target.withdraws}
        is_own = target.author == request.author
        is_allowed = request.is_lead or (is_own and (is_undo or last_toggle.author == request.author))
        has_obstacle = self.has_obstacle({target.id, *batch_ids})
        try:
            edit = self.commit(request, partial(undoing.undo if is_undo else undoing.redo, target.id))
        except ForbiddenError:
            assert not is_allowed
            return f"forbidden {verb}"
        except ConflictError:
            assert has_obstacle
            return f"refused {verb}"
        toggled_ids = {*edit.withdraws, *edit.restores}
        assert is_allowed and {target.id} <= toggled_ids <= {target.id, *batch_ids}
        assert has_obstacle or toggled_ids == {target.id, *batch_ids}
        assert is_undo or target.id not in dict(model.find_violations(model.active_ids)), "a redone split separates"
        return f"{verb} of a rollback" if target.action is Action.ROLLBACK else verb

    def roll_back(self, request):
        model, first_id = self.model, self.workbench.ledger.revision - self.rng.choice([5, 15, 40])
        edits = (model.edits[it].edit for it in model.active_ids if it >= first_id)
        edit_ids = {it.id for it in edits if it.author == request.author and it.action is not Action.ROLLBACK}
        has_obstacle, active_ids = self.has_obstacle(edit_ids), model.active_ids
        try:
            edit = self.commit(Request(LEAD, is_lead=True), partial(undoing.rollback, request.author, first_id, None))
        except ConflictError:
            assert has_obstacle or not edit_ids
            return None
        kept_ids = edit_ids - {*edit.withdraws}
        assert {*edit.withdraws} <= edit_ids and (has_obstacle or not kept_ids)
        assert all(model.edits[it].edit.action is Action.SPLIT for it in kept_ids)
        if self.rng.random() < 0.3:
            self.commit(Request(LEAD, is_lead=True), partial(undoing.undo, edit.id))
            assert model.active_ids == active_ids, "an immediate undo restores everything"
        return "rollback"

    def toggle_unchecked(self, request):
        """Toggle an edit with no regard for separations, as release 0.1.0 could."""
        model, is_undo = self.model, self.rng.random() < 0.4
        target = self.choose_edit(request, is_undo)
        if not target or target.withdraws or not model.are_cuts_valid(model.active_ids ^ {target.id}):
            return None
        self.overruled |= model.find_violations(model.active_ids ^ {target.id})
        action, field_name = (Action.UNDO, "withdraws") if is_undo else (Action.REDO, "restores")
        self.commit(request, lambda *_: Edit(action, request.author, **{field_name: (target.id,)}))
        return "unchecked toggle"

    def assert_statuses_follow_volume(self):
        """A status is on the neuron with most of the voxels that were given it, unless a cut of those was undone."""
        ledger, neurons = self.workbench.ledger, self.neurons
        for edit, mark in marks.statuses(ledger).values():
            if all(it in ledger.cuts.standing or ledger.cuts.exists(it) for it in ledger.status_members[edit.id]):
                voxel_counts = np.bincount(neurons[self.status_masks[edit.id]], minlength=len(neurons))
                assert voxel_counts[neurons[row_at(mark.point_nm)]] == voxel_counts.max()


def state_of(workbench):
    dataset, desk = workbench.dataset, Desk(workbench)
    workbench.suspects.settle(999)
    queues = [
        desk.offer(queue, EVERYTHING, "", 99) for queue in (Queue.MERGES, Queue.MERGERS, Queue.SUSPECTS, Queue.UNSURE)
    ]
    neuron_ids = workbench.ledger.graph.neurons_of(dataset.index.ids).tolist()
    return dataset.index.ids.tolist(), neuron_ids, queues, marks.statuses(workbench.ledger)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_edits_agree_with_the_model_a_replay_and_the_exports(bars, config, tmp_path, seed):
    """With an odd seed, the log also gets the contradictions that a stored one may hold."""
    run, outcomes = Run(bars, config, seed), Counter()
    weights = {
        run.merge: 20,
        run.decide: 12,
        run.split: 16,
        partial(run.toggle, is_undo=True): 22,
        partial(run.toggle, is_undo=False): 14,
        run.roll_back: 8,
        run.adopt: 4,
        run.set_status: 4,
        run.toggle_unchecked: 10 * (seed % 2),
    }
    probabilities = np.divide(list(weights.values()), sum(weights.values()))
    for step in range(1, STEP_COUNT + 1):
        outcomes[run.rng.choice(list(weights), p=probabilities)(run.create_request())] += 1
        dataset, graph, model = run.workbench.dataset, run.workbench.ledger.graph, run.model
        supervoxels, neurons = (
            it.read(dataset.box)[INSIDE] for it in (dataset.segmentation[0], relabelled(dataset.segmentation[0], graph))
        )
        assert run.workbench.ledger.standing.keys() == model.active_ids
        assert (grouping(supervoxels) == model.compute_supervoxels(model.get_cut_ids(model.active_ids))).all()
        assert (grouping(neurons) == grouping(run.neurons)).all()
        assert [it.tolist() for it in np.unique(supervoxels, return_counts=True)] == [
            dataset.index.ids.tolist(),
            dataset.index.voxels.tolist(),
        ]
        run.assert_statuses_follow_volume()
        if step % EXPORT_INTERVAL == 0:
            assert state_of(run.workbench) == state_of(Workbench(bars, config))
            assert (assert_exports_agree(bars, config, tmp_path)[INSIDE] == neurons).all()
    export(Snapshot(bars, config), Export.SWC, tmp_path / "swc")
    assert {int(path.stem) for path in (tmp_path / "swc").glob("*.swc")} == set(neurons.tolist())
    assert {"merge", "decide", "cut", "undo", "redo", "rollback"} <= outcomes.keys(), outcomes
