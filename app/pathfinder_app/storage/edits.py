"""The edit log: who did what, where and when. Rows are only ever added."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import sqlalchemy as sa
from pydantic import TypeAdapter

from pathfinder_app.api.team import now
from pathfinder_app.names import Action, Decision, Reason, Risk
from pathfinder_app.storage.tables import edits
from pathfinder_engine.core.cuts import Cut
from pathfinder_engine.core.geometry import Float3
from pathfinder_engine.core.graph import Pair
from pathfinder_engine.core.proposal import Proposal

TieId = tuple[int, int]  # An edit, and a place among its links.
_COLUMNS = ("action", "author", "time", "request_key")


@dataclass(frozen=True, slots=True)
class Tie:
    """Two places that belong together, or apart. When a supervoxel is cut, its point says which piece is meant."""

    supervoxels: Pair
    points_nm: tuple[Float3, Float3]
    probability: float | None = None

    @classmethod
    def of(cls, merge: Proposal) -> "Tie":
        (a, b), (a_nm, b_nm) = merge.supervoxels, merge.points_nm
        return cls((a, b), (a_nm, b_nm), merge.probability)


@dataclass(frozen=True, slots=True)
class Mark:
    """A note, or a neuron's status. A note may lie on the background, which is supervoxel 0."""

    supervoxel: int
    point_nm: Float3
    text: str
    tags: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Edit:
    action: Action
    author: str
    subject: Proposal | None = None  # What was decided, as the person saw it.
    links: tuple[Tie, ...] = ()  # What this adds to the segment graph,
    severs: tuple[TieId, ...] = ()  # and the links of other edits that it takes out.
    cut: Cut | None = None
    mark: Mark | None = None
    reason: Reason | None = None
    risks: tuple[Risk, ...] = ()  # What a merge was made in spite of.
    check: tuple[int, Decision] | None = None  # A sample, and the answer to it.
    withdraws: tuple[int, ...] = ()  # Edits that stop counting,
    restores: tuple[int, ...] = ()  # and ones that count again. An undo or redo names its own edit first.
    request_key: str | None = None
    request_digest: str = ""
    time: str = field(default_factory=now)
    id: int = 0  # Given by `append_edits`; later edits have higher IDs.

    @property
    def decision(self) -> Decision | None:
        """Its answer to its subject. A split that mends a flag confirms it."""
        if self.subject is None:
            return None
        return Decision.ACCEPT if self.action is Action.SPLIT else Decision(self.action)


_EDIT = TypeAdapter(Edit)


def append_edits(database: sa.Engine, batch: Sequence[Edit]) -> list[Edit]:
    """Returns once they are on disk."""
    bodies = (_EDIT.dump_json(edit, exclude_defaults=True, exclude={"time"}).decode() for edit in batch)
    rows = [
        {name: getattr(edit, name) for name in _COLUMNS} | {"body": body}
        for edit, body in zip(batch, bodies, strict=True)
    ]
    with database.begin() as connection:
        ids = connection.scalars(edits.insert().returning(edits.c.id, sort_by_parameter_order=True), rows).all()
    return [replace(edit, id=edit_id) for edit, edit_id in zip(batch, ids, strict=True)]


def read_edits(database: sa.Engine, after: int = 0) -> list[Edit]:
    with database.begin() as connection:
        rows = connection.execute(
            sa.select(*edits.c["id", "time", "body"]).where(edits.c.id > after).order_by(edits.c.id)
        )
        return [replace(_EDIT.validate_json(body), id=edit_id, time=time) for edit_id, time, body in rows]
