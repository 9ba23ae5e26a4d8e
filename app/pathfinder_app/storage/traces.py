"""Stored traces, with the links that each has found so far and their pictures."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from pathfinder_app.names import TraceState
from pathfinder_app.storage.postgres import write_in_turn
from pathfinder_app.storage.tables import PROPOSAL, trace_links, traces
from pathfinder_engine.core.errors import NotFoundError
from pathfinder_engine.core.proposal import Proposal
from probe_em.tree import Link, Step, parents_first

_IS_ACTIVE = traces.c.state.in_((TraceState.LOADING, TraceState.RUNNING))


@dataclass(frozen=True)
class Trace:
    id: int
    seed: int
    author: str
    state: TraceState
    message: str
    verified: int
    is_batch: bool  # Its links are in the review queue.


def _from_row(row: Any) -> Trace:
    return Trace(**row._asdict() | {"state": TraceState(row.state)})


def _proposal(row: Any) -> Proposal:
    proposal = PROPOSAL.validate_json(row.proposal)
    return replace(proposal, evidence=proposal.evidence | {"trace_id": row.trace_id})


class TraceStore:
    def __init__(self, database: sa.Engine) -> None:
        self._database = database

    def add(self, seed: int, author: str, finished: Iterable[Step] | None = None) -> int:
        """A batch trace is stored whole, from its `finished` steps."""
        row = {"seed": seed, "author": author, "state": TraceState.LOADING, "message": "", "verified": 0}
        with self._database.begin() as connection:
            write_in_turn(connection, traces)
            inserting = traces.insert().returning(traces.c.id)
            trace_id: int = connection.execute(inserting, row | {"is_batch": finished is not None}).scalar_one()
            for step in finished or ():
                _advance(connection, trace_id, step)
        return trace_id

    def advance(self, trace_id: int, step: Step) -> bool:
        """False if the trace had already ended."""
        with self._database.begin() as connection:
            return _advance(connection, trace_id, step)

    def stop(self, state: TraceState, message: str, trace_id: int | None = None) -> list[int]:
        """End one trace, or all. Returns those that were still active."""
        chosen = traces.update().where(_IS_ACTIVE, sa.true() if trace_id is None else traces.c.id == trace_id)
        with self._database.begin() as connection:
            return list(connection.scalars(chosen.returning(traces.c.id), {"state": state, "message": message}))

    def count_active(self) -> int:
        return int(self._rows(sa.select(sa.func.count()).where(_IS_ACTIVE))[0][0])

    def get(self, trace_id: int) -> Trace:
        if not (rows := self._rows(traces.select().where(traces.c.id == trace_id))):
            raise NotFoundError(f"There is no trace {trace_id}.")
        return _from_row(rows[0])

    def newest(self, limit: int) -> list[Trace]:
        return [_from_row(row) for row in self._rows(traces.select().order_by(traces.c.id.desc()).limit(limit))]

    def links(self, trace_id: int) -> list[Link]:
        """In depth-first order."""
        rows = self._rows(_LINKS.where(trace_links.c.trace_id == trace_id))
        return list(parents_first([Link(_proposal(row), row.followed, row.after) for row in rows]))

    def picture(self, trace_id: int, target: int) -> bytes:
        rows = self._rows(sa.select(trace_links.c.picture).where(_is_link(trace_id, target)))
        if not rows or not rows[0].picture:
            raise NotFoundError(f"Trace {trace_id} has no picture of a link to {target}.")
        return bytes(rows[0].picture)

    def queued_links(self, after_trace: int = 0) -> list[Proposal]:
        """What batch traces have found, oldest first."""
        return [
            _proposal(row)
            for row in self._rows(_LINKS.join(traces).where(traces.c.is_batch, traces.c.id > after_trace))
        ]

    def _rows(self, query: sa.Select[Any]) -> list[Any]:
        with self._database.begin() as connection:
            return list(connection.execute(query))


_LINKS: sa.Select[Any] = sa.select(*trace_links.c["trace_id", "followed", "after", "proposal"]).order_by(
    trace_links.c.id
)


def _is_link(trace_id: int, target: int) -> sa.ColumnElement[bool]:
    return (trace_links.c.trace_id == trace_id) & (trace_links.c.target == target)


def _advance(connection: sa.Connection, trace_id: int, step: Step) -> bool:
    state = TraceState.DONE if step.ending else TraceState.RUNNING
    changes = {"state": state, "message": step.ending or "", "verified": step.verified}
    if not connection.execute(traces.update().where(traces.c.id == trace_id, _IS_ACTIVE), changes).rowcount:
        return False
    if link := step.link:
        connection.execute(trace_links.delete().where(_is_link(trace_id, link.target)))
        row = {"trace_id": trace_id, "target": link.target, "followed": link.followed, "after": link.after}
        proposal = PROPOSAL.dump_json(link.proposal).decode()
        connection.execute(trace_links.insert(), row | {"proposal": proposal, "picture": step.picture})
    return True
