"""Proposals for merges that another tool has made. An import takes the place of the last."""

import sqlalchemy as sa
from pydantic import TypeAdapter

from pathfinder_app.storage.postgres import write_in_turn
from pathfinder_app.storage.tables import outside_proposals
from pathfinder_engine.core.proposal import Proposal

_PROPOSALS = TypeAdapter(list[Proposal])


def save_outside_proposals(database: sa.Engine, proposals: list[Proposal]) -> None:
    with database.begin() as connection:
        write_in_turn(connection, outside_proposals)
        row = {"body": _PROPOSALS.dump_json(proposals).decode()}
        newest = connection.execute(outside_proposals.insert().returning(outside_proposals.c.id), row).scalar_one()
        connection.execute(outside_proposals.delete().where(outside_proposals.c.id < newest))


def latest_outside_id(database: sa.Engine) -> int | None:
    with database.begin() as connection:
        return connection.scalar(sa.select(sa.func.max(outside_proposals.c.id)))


def read_outside_proposals(database: sa.Engine) -> list[Proposal]:
    with database.begin() as connection:
        return _PROPOSALS.validate_json(connection.scalar(sa.select(outside_proposals.c.body)) or "[]")
