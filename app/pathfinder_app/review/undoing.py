"""Undo, redo and rollback. Each names the edits that stop or start counting; every other edit keeps its effect.

None of them overrules a later decision by accident. The toggle of one edit is refused if it would. A rollback, and its
undo and redo, leave out the edits that would.
"""

from collections.abc import Callable, Iterable

from pathfinder_app.names import Action, Decision, Risk
from pathfinder_app.review.conflicts import Conflict, find_conflicts
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.review.workbench import Request, Workbench
from pathfinder_app.storage.edits import Edit
from pathfinder_engine.core.errors import ConflictError, ForbiddenError, NotFoundError


def undo(edit_id: int, workbench: Workbench, request: Request) -> Edit:
    """Deactivate an edit. For a rollback, also reactivate those of its edits that conflict with no later work."""
    ledger, target = workbench.ledger, _own(edit_id, workbench.ledger, request)
    if edit_id not in ledger.standing:
        raise ConflictError(f"Edit {edit_id} is an undo or a redo, or has been undone already.")
    if not _withdrawable([edit_id], ledger):
        raise ConflictError("A piece of this cut has been cut again since; that must be undone first.")
    for conflict in find_conflicts(ledger, workbench.somas, [edit_id]):
        if not conflict.is_preexisting and conflict.risk not in request.acknowledged:
            raise ConflictError(f"Cannot undo edit {edit_id}: {_describe_conflict(conflict, ledger)}")
    rolled_back_ids = [it for it in target.withdraws if ledger.get_last_toggle(it) is ledger.get_last_toggle(edit_id)]
    restores = _select_reactivations(rolled_back_ids, workbench)
    if rolled_back_ids and not restores:
        raise ConflictError(
            f"Cannot undo edit {edit_id}: each edit that it rolled back conflicts with later work. "
            f"Redo one, such as edit {rolled_back_ids[0]}, to see the cause."
        )
    return Edit(Action.UNDO, request.author, withdraws=(edit_id,), restores=restores)


def redo(edit_id: int, workbench: Workbench, request: Request) -> Edit:
    """Reactivate an edit. For a rollback, also deactivate its edits again."""
    ledger, target = workbench.ledger, _own(edit_id, workbench.ledger, request)
    if edit_id in ledger.standing or target.action in (Action.UNDO, Action.REDO):
        raise ConflictError(f"Edit {edit_id} has not been undone.")
    toggle = ledger.get_last_toggle(edit_id)
    if not request.is_lead and (toggle.action, toggle.author) != (Action.UNDO, request.author):
        raise ForbiddenError(f"{toggle.author} took edit {edit_id} back in edit {toggle.id}; only a lead can redo it.")
    if not _restorable([edit_id], ledger):
        raise ConflictError("That supervoxel has been cut differently since, so this cut no longer fits.")
    for answer in _get_active_answers(target, ledger):
        if answer.id > edit_id or ledger.get_last_toggle(answer.id).id > toggle.id:
            raise ConflictError(f"{answer.author} has answered this item since; undo that to change it.")
    for conflict in find_conflicts(ledger, workbench.somas, [edit_id]):
        if conflict.separating_edit_id == edit_id:
            raise ConflictError(
                f"Cannot redo edit {edit_id}: other merges now join its two sides, so it would separate nothing. "
                "Split the neuron instead."
            )
        # Somas may have been imported since, so only an acknowledgment shows that the author knew of them.
        was_accepted = conflict.is_preexisting and (conflict.risk is Risk.REJECTED or conflict.risk in target.risks)
        if not was_accepted and conflict.risk not in request.acknowledged:
            raise ConflictError(f"Cannot redo edit {edit_id}: {_describe_conflict(conflict, ledger)}")
    withdraws = _select_deactivations((it for it in target.withdraws if it in ledger.standing), workbench)
    return Edit(Action.REDO, request.author, withdraws=withdraws, restores=(edit_id,))


def rollback(author: str, first: int, last: int | None, workbench: Workbench, request: Request) -> Edit:
    if not (withdraws := to_roll_back(author, first, last, workbench)):
        raise ConflictError(f"{author} has no edit there that can be rolled back.")
    return Edit(Action.ROLLBACK, request.author, withdraws=withdraws)


def to_roll_back(author: str, first: int, last: int | None, workbench: Workbench) -> tuple[int, ...]:
    """Return the active edits of `author` from `first` to `last`, except rollbacks and splits that others depend on."""
    ledger = workbench.ledger
    chosen = (it for it in ledger.undoable.get(author, ()) if first <= it <= (last or it))
    return _select_deactivations((it for it in chosen if ledger.edits[it].action is not Action.ROLLBACK), workbench)


def get_skipped_edit_ids(edit: Edit, ledger: Ledger) -> list[int]:
    """Return the rolled-back edits that `edit` left inactive, if it is the undo of a rollback."""
    rolled_back_ids = ledger.edits[edit.withdraws[0]].withdraws if edit.action is Action.UNDO else ()
    return [edit_id for edit_id in rolled_back_ids if not ledger.was_active(edit_id, edit.id)]


def _describe_conflict(conflict: Conflict, ledger: Ledger) -> str:
    if conflict.separating_edit_id is None:
        cause = "it would join two neurons that each have a soma"
    else:
        separating_edit = ledger.edits[conflict.separating_edit_id]
        cause = f"edit {separating_edit.id} by {separating_edit.author} keeps these two neurons apart"
    return f"{cause}. To overrule that, merge them by hand or acknowledge “{conflict.risk}”."


def _get_active_answers(edit: Edit, ledger: Ledger) -> list[Edit]:
    """Return the active decisions on the proposal or audit sample that `edit` decides."""
    if edit.check:
        return ledger.checks.get(edit.check[0], [])
    return ledger.answers.get(edit.subject.key, []) if edit.subject else []


def _select_reactivations(edit_ids: Iterable[int], workbench: Workbench) -> tuple[int, ...]:
    """Return those of the inactive `edit_ids` that can be reactivated together."""
    ledger = workbench.ledger

    def is_decided_otherwise(edit: Edit) -> bool:
        toggle_id = ledger.get_last_toggle(edit.id).id
        later_answers = (it for it in _get_active_answers(edit, ledger) if ledger.get_last_toggle(it.id).id > toggle_id)
        return any(it.check or it.decision not in (edit.decision, Decision.UNSURE) for it in later_answers)

    undisputed_ids = (it for it in edit_ids if not is_decided_otherwise(ledger.edits[it]))
    return _exclude_conflicts(undisputed_ids, _restorable, workbench)


def _select_deactivations(edit_ids: Iterable[int], workbench: Workbench) -> tuple[int, ...]:
    """Return those of the active `edit_ids` that can be deactivated together."""
    return _exclude_conflicts(edit_ids, _withdrawable, workbench)


def _exclude_conflicts(
    edit_ids: Iterable[int], filter_cuts: Callable[[Iterable[int], Ledger], tuple[int, ...]], workbench: Workbench
) -> tuple[int, ...]:
    """Drop edits until toggling the rest causes no new conflict. `filter_cuts` drops the cuts that do not fit."""
    while True:
        selected_ids = filter_cuts(edit_ids, workbench.ledger)
        conflicts = find_conflicts(workbench.ledger, workbench.somas, selected_ids)
        if not (excluded_ids := {it.toggled_edit_id for it in conflicts if not it.is_preexisting}):
            return selected_ids
        edit_ids = {*selected_ids} - excluded_ids


def _own(edit_id: int, ledger: Ledger, request: Request) -> Edit:
    if edit_id not in ledger.edits:
        raise NotFoundError(f"There is no edit {edit_id}.")
    edit = ledger.edits[edit_id]
    if not request.is_lead and (edit.author != request.author or edit.action in (Action.ADOPT, Action.ROLLBACK)):
        raise ForbiddenError("Only a lead can undo or redo someone else's edit, an adoption or a rollback.")
    return edit


def _withdrawable(edit_ids: Iterable[int], ledger: Ledger) -> tuple[int, ...]:
    """All but the cuts that a standing one, not among them, depends on."""
    kept, is_cut = [], set(ledger.cuts.standing)
    for edit_id in sorted(edit_ids, reverse=True):
        cut = ledger.edits[edit_id].cut
        if not cut or is_cut.isdisjoint(cut.children):
            kept.append(edit_id)
            is_cut -= {cut.parent} if cut else set()
    return tuple(reversed(kept))


def _restorable(edit_ids: Iterable[int], ledger: Ledger) -> tuple[int, ...]:
    """All but the cuts whose supervoxel does not exist."""
    kept, exists = [], dict[int, bool]()
    for edit_id in sorted(edit_ids):
        cut = ledger.edits[edit_id].cut
        if not cut or exists.get(cut.parent, ledger.cuts.exists(cut.parent)):
            kept.append(edit_id)
            exists |= {cut.parent: False} | dict.fromkeys(cut.children, True) if cut else {}
    return tuple(kept)
