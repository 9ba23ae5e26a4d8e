"""The schema. A change here needs a migration in `migrations/versions`."""

import sqlalchemy as sa
from pydantic import TypeAdapter

from pathfinder_engine.core.proposal import Proposal

metadata = sa.MetaData()
# Writes and reads the JSON columns that hold proposals.
PROPOSAL = TypeAdapter(Proposal)


class SupervoxelId(sa.TypeDecorator[int]):
    """A uint64 in a signed 64-bit column: the same bits, so IDs from 2^63 up look negative in SQL."""

    impl = sa.BigInteger
    cache_ok = True

    def process_bind_param(self, value: int | None, dialect: sa.Dialect) -> int | None:
        return None if value is None else (value + 2**63) % 2**64 - 2**63

    def process_result_value(self, value: int | None, dialect: sa.Dialect) -> int | None:
        return None if value is None else value % 2**64


# Append-only.
edits = sa.Table(
    "edits",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("action", sa.String, nullable=False),
    sa.Column("author", sa.String, nullable=False),
    sa.Column("time", sa.String, nullable=False),
    sa.Column("body", sa.Text, nullable=False),  # The rest of the edit, as JSON.
    sa.Column("request_key", sa.String, unique=True),
)

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("source", sa.String, nullable=False),
    sa.Column("morphology_file", sa.String, nullable=False),
)

# These two hold the latest run's rows only.
proposals = sa.Table(
    "proposals",
    metadata,
    sa.Column("rank", sa.Integer, primary_key=True),
    sa.Column("proposal", sa.Text, nullable=False),
)

auto_links = sa.Table(
    "auto_links",
    metadata,
    sa.Column("rank", sa.Integer, primary_key=True),
    sa.Column("a", SupervoxelId, nullable=False),
    sa.Column("b", SupervoxelId, nullable=False),
    sa.Column("probability", sa.Double, nullable=False),
)

traces = sa.Table(
    "traces",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("seed", SupervoxelId, nullable=False),
    sa.Column("author", sa.String, nullable=False),
    sa.Column("state", sa.String, nullable=False),
    sa.Column("message", sa.String, nullable=False),
    sa.Column("verified", sa.Integer, nullable=False),
    sa.Column("is_batch", sa.Boolean, nullable=False, server_default=sa.false()),
)

trace_links = sa.Table(
    "trace_links",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("trace_id", sa.Integer, sa.ForeignKey("traces.id"), nullable=False, index=True),
    sa.Column("target", SupervoxelId, nullable=False),
    sa.Column("followed", sa.Boolean, nullable=False),
    sa.Column("after", SupervoxelId),
    sa.Column("proposal", sa.Text, nullable=False),
    sa.Column("picture", sa.LargeBinary, nullable=False),
)

accounts = sa.Table(
    "accounts",
    metadata,
    sa.Column("name", sa.String, primary_key=True),
    sa.Column("role", sa.String, nullable=False),
    sa.Column("password_hash", sa.String, nullable=False),
)

sign_ins = sa.Table(
    "sign_ins",
    metadata,
    sa.Column("token_hash", sa.String, primary_key=True),
    sa.Column("name", sa.String, nullable=False),
    sa.Column("expires", sa.String, nullable=False),
)

landmarks = sa.Table(
    "landmarks",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("kind", sa.String, nullable=False),
    sa.Column("points", sa.LargeBinary, nullable=False),
)

assignments, versions, samples, jobs, outside_proposals = (
    sa.Table(name, metadata, sa.Column("id", sa.Integer, primary_key=True), sa.Column("body", sa.Text, nullable=False))
    for name in ("assignments", "versions", "samples", "jobs", "outside_proposals")
)
