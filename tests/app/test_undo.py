"""Undo, redo and rollback after later work, and the risks that the API checks."""

import numpy as np
import pytest

from pathfinder_app.exports.snapshot import Snapshot
from pathfinder_app.names import Action, Landmark, Risk
from pathfinder_app.review.undoing import get_skipped_edit_ids
from pathfinder_app.review.workbench import Workbench
from pathfinder_app.storage.edits import Edit
from pathfinder_app.storage.landmarks import save_landmarks
from pathfinder_engine.core.errors import ConflictError, ForbiddenError
from tests.app.editors import Editor
from tests.app.export_checks import assert_exports_agree, export_rows
from tests.bars import at, inside, key, nm
from tests.support import BIG


@pytest.fixture
def editors(bars, config):
    workbench = Workbench(bars, config)
    return [Editor(workbench, author) for author in ("lead", "first", "second")]


def save_somas(project, *points_xyz):
    save_landmarks(project.database, Landmark.SOMAS, np.array([nm(it) for it in points_xyz]))


def test_undoing_a_rollback_leaves_out_a_merge_that_was_rejected_since(editors):
    lead, first, second = editors
    accepted = first.decide(key(1, 2), "accept")
    first.decide(key(8, 9), "accept")
    rollback = lead.roll_back("first")
    second.decide(key(1, 2), "reject")
    undo = lead.undo(rollback, *Risk)
    assert (lead.get_members(1), lead.get_members(8)) == ([1], [8, 9])
    assert get_skipped_edit_ids(undo, lead.workbench.ledger) == [accepted.id]


@pytest.mark.parametrize("is_merge_rolled_back", [True, False])
def test_undoing_a_rollback_is_refused_if_it_can_restore_nothing(editors, is_merge_rolled_back):
    """The merge of 1 and 3 contradicts the rejection of 2 and 3 only through another merge."""
    lead, first, second = editors
    operations = [lambda user: user.merge(1, 3), lambda user: user.decide(key(2, 3), "reject")]
    lead.merge(1, 2)
    operations[not is_merge_rolled_back](first)
    rollback = lead.roll_back("first")
    operations[is_merge_rolled_back](second)
    with pytest.raises(ConflictError, match="conflicts with later work"):
        lead.undo(rollback)


def test_undoing_a_rollback_does_not_restore_what_was_taken_back_again(editors):
    lead, first, _ = editors
    merges = first.merge(1, 2), first.merge(8, 9)
    rollback = lead.roll_back("first")
    lead.redo(merges[0])
    first.undo(merges[0])
    assert lead.undo(rollback).restores == (merges[1].id,)


def test_a_stored_contradiction_keeps_its_neurons_and_exports_the_merge(editors, bars, config, tmp_path):
    lead, first, second = editors
    accepted = first.decide(key(1, 2), "accept")
    rollback = lead.roll_back("first")
    second.decide(key(1, 2), "reject")
    lead.commit(lambda *_: Edit(Action.UNDO, "lead", withdraws=(rollback.id,), restores=(accepted.id,)))
    assert Editor(Workbench(bars, config)).get_members(1) == [1, 2]
    assert_exports_agree(bars, config, tmp_path)
    rows = export_rows(Snapshot(bars, config), "decisions", tmp_path)
    assert [(row["author"], row["decision"]) for row in rows] == [("first", "accept")]


def test_redoing_a_split_is_refused_if_its_sides_are_joined_another_way(editors):
    _, first, second = editors
    first.merge(1, 2)
    first.merge(2, 3)
    first.undo(split := first.split(inside(1), inside(3)))
    bypass = second.merge(1, 3)
    with pytest.raises(ConflictError, match="would separate nothing"):
        first.redo(split, *Risk)
    second.undo(bypass)
    first.redo(split)
    assert 3 not in first.get_members(1)


def test_redoing_a_rejection_is_refused_if_its_sides_are_joined_another_way(editors):
    _, first, second = editors
    first.undo(rejection := first.decide(key(2, 3), "reject"))
    second.merge(1, 2)
    second.merge(1, 3)
    with pytest.raises(ConflictError, match="would separate nothing"):
        first.redo(rejection)


def test_only_a_lead_can_redo_what_a_lead_took_back(editors):
    lead, first, _ = editors
    rolled_back = first.merge(1, 2)
    lead.roll_back("first")
    lead.undo(undone := first.merge(8, 9))
    for edit in (rolled_back, undone):
        with pytest.raises(ForbiddenError, match="only a lead can redo"):
            first.redo(edit)
        lead.redo(edit)
        first.undo(edit)
        first.redo(edit)
    assert (first.get_members(1), first.get_members(8)) == ([1, 2], [8, 9])


def test_an_adoption_can_be_redone_after_one_of_its_merges_was_split(editors):
    lead, first, _ = editors
    adoption = lead.adopt()
    first.split(inside(1), inside(6))
    lead.undo(adoption)
    lead.redo(adoption)
    assert [lead.get_members(it) for it in (1, 3, 8)] == [[1, 2], [3, 4, 5, 6], [8, 9]]


def test_a_redo_cannot_join_somas_through_several_merges(editors, bars):
    lead, *_ = editors
    lead.undo(adoption := lead.adopt())
    save_somas(bars, inside(1), inside(6))
    lead.workbench.take_new_proposals()
    with pytest.raises(ConflictError, match="two-somas"):
        lead.redo(adoption)
    lead.redo(adoption, Risk.TWO_SOMAS)
    assert len(lead.get_members(1)) == 6


def test_taking_back_a_split_does_not_overrule_a_later_rejection(editors):
    lead, first, second = editors
    lead.merge(1, 2)
    split, unrelated = first.split(inside(1), inside(2)), first.merge(8, 9)
    second.decide(key(2, 3), "reject")
    second.merge(1, 3)
    with pytest.raises(ConflictError, match="by second keeps these two neurons apart"):
        first.undo(split)
    assert lead.roll_back("first").withdraws == (unrelated.id,)
    first.undo(split, Risk.REJECTED)
    assert first.get_members(1) == [1, 2, 3]


def test_undoing_a_cut_joins_two_somas_only_if_they_were_joined_before_it(editors, bars):
    lead, *_ = editors
    save_somas(bars, at(20, 1), at(220, 1), inside(1))
    lead.workbench.take_new_proposals()
    lead.undo(lead.split(at(20, 1), at(220, 1)))
    cut = lead.split(at(25, 2), at(110, 2))
    for child, partner in zip(cut.cut.children, (1, 7), strict=True):
        lead.merge(child - BIG, partner)
    with pytest.raises(ConflictError, match="two-somas"):
        lead.undo(cut)


def test_an_acknowledged_merge_can_be_undone_and_redone(editors):
    _, first, second = editors
    second.decide(key(1, 2), "reject")
    first.undo(merge := first.merge(1, 2, Risk.REJECTED))
    first.redo(merge)
    first.undo(first.split(inside(1), inside(2)))
    assert first.get_members(1) == [1, 2]


@pytest.mark.parametrize("fields", [{}, {"acknowledged": None}])
def test_somas_and_rejections_need_acknowledgment_by_default(bars, client_of, fields):
    save_somas(bars, inside(1), inside(2))
    client = client_of(bars)

    def post_edit(route, **body):
        return client.post(f"/api/edits/{route}", json=fields | body)

    post_edit("decide", item=key(3, 4), decision="reject").raise_for_status()
    for risk, route, body in [
        ("two-somas", "decide", {"item": key(1, 2), "decision": "accept"}),
        ("two-somas", "merge", {"a": str(BIG + 1), "b": str(BIG + 2)}),
        ("rejected", "merge", {"a": str(BIG + 3), "b": str(BIG + 4)}),
    ]:
        response = post_edit(route, **body)
        assert response.status_code == 409 and risk in response.json()["detail"]
    post_edit("decide", item=key(1, 2), decision="accept", acknowledged=["two-somas"]).raise_for_status()
    post_edit("merge", a=str(BIG + 5), b=str(BIG + 6)).raise_for_status()
    assert len(client.get("/api/edits").json()) == 3
