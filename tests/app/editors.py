"""Makes edits on a `Workbench` in this process. Supervoxels are the numbers of `tests/bars.py`, without `BIG`."""

from dataclasses import dataclass, replace
from functools import partial

from pathfinder_app.names import Action, Decision, Status
from pathfinder_app.review import deciding, marks, splitting, undoing
from pathfinder_app.review.places import Click
from pathfinder_app.review.risks import by_hand
from pathfinder_app.review.workbench import Request, Workbench
from tests.bars import nm
from tests.support import BIG


@dataclass(frozen=True)
class Editor:
    workbench: Workbench
    author: str = "lead"

    def commit(self, make, *acknowledged):
        request = Request(self.author, is_lead=self.author == "lead")
        return self.workbench.commit(replace(request, acknowledged=request.acknowledged | {*acknowledged}), make)

    def decide(self, key, decision):
        return self.commit(partial(deciding.decide, self.workbench.item(key), Decision(decision), None))

    def merge(self, a, b, *acknowledged):
        proposal = by_hand(self.workbench, (BIG + a, BIG + b), None, False)
        return self.commit(partial(deciding.merge, proposal), *acknowledged)

    def split(self, first_xyz, second_xyz):
        plan = splitting.plan_split(self.workbench, [[Click(nm(first_xyz))], [Click(nm(second_xyz))]])
        return self.commit(partial(splitting.split, plan, None))

    def set_status(self, number):
        mark = marks.status_of(self.workbench, BIG + number, Status.COMPLETE)
        return self.commit(partial(marks.leave_mark, Action.STATUS, mark))

    def adopt(self):
        return self.commit(partial(deciding.adopt, deciding.automatic_links(self.workbench, 0)))

    def roll_back(self, author):
        return self.commit(partial(undoing.rollback, author, 0, None))

    def undo(self, edit, *acknowledged):
        return self.commit(partial(undoing.undo, edit.id), *acknowledged)

    def redo(self, edit, *acknowledged):
        return self.commit(partial(undoing.redo, edit.id), *acknowledged)

    def get_members(self, number):
        return sorted(it - BIG for it in self.workbench.ledger.members(BIG + number))
