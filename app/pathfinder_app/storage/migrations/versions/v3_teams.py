"""Each edit becomes one JSON body whose links have points, and teams get their tables."""

import json
from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def _table(name: str, key: sa.Column, /, *optional: sa.Column, **required: type[sa.types.TypeEngine]) -> sa.Table:
    columns = (sa.Column(column, kind, nullable=False) for column, kind in required.items())
    return op.create_table(name, key, *columns, *optional)


def _serial() -> sa.Column:
    return sa.Column("id", sa.Integer, primary_key=True)


def _rows(query: str) -> list[Any]:
    return list(op.get_bind().execute(sa.text(query)))


def _converted_edits() -> list[dict[str, Any]]:
    stored = "SELECT proposal FROM proposals UNION ALL SELECT proposal FROM trace_links"
    proposals = (json.loads(text) for (text,) in _rows(stored))
    known = {frozenset(proposal["supervoxels"]): proposal for proposal in proposals}
    pairs = defaultdict(list)
    for edit_id, a, b in _rows("SELECT edit_id, a, b FROM edit_links"):
        pairs[edit_id].append([a % 2**64, b % 2**64])
    converted = []
    for row in _rows("SELECT * FROM edits"):
        subject = row.subject and json.loads(row.subject)
        links = [
            subject or known.get(frozenset(pair)) or {"supervoxels": pair, "points_nm": [[0, 0, 0]] * 2}
            for pair in pairs[row.id]
        ]
        columns = {name: getattr(row, name) for name in ("id", "action", "author", "time", "request_key")}
        body = columns | {"subject": subject, "links": links, "withdraws": [row.undoes] if row.undoes else []}
        converted.append(columns | {"body": json.dumps(body)})
    return converted


def upgrade() -> None:
    converted = _converted_edits()
    op.drop_table("edit_links")
    op.drop_table("edits")
    key, text = sa.Column("request_key", sa.String, unique=True), sa.String
    op.bulk_insert(_table("edits", _serial(), key, action=text, author=text, time=text, body=sa.Text), converted)
    _table("accounts", sa.Column("name", text, primary_key=True), role=text, password_hash=text)
    _table("sign_ins", sa.Column("token_hash", text, primary_key=True), name=text, expires=text)
    _table("landmarks", _serial(), kind=text, points=sa.LargeBinary)
    for name in ("assignments", "versions", "samples", "jobs"):
        _table(name, _serial(), body=sa.Text)
