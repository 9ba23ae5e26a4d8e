"""The edit log, precompute runs and traces."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def _required(**types: type[sa.types.TypeEngine]) -> list[sa.Column]:
    return [sa.Column(name, kind, nullable=False) for name, kind in types.items()]


def upgrade() -> None:
    op.create_table(
        "edits",
        sa.Column("id", sa.Integer, primary_key=True),
        *_required(action=sa.String, author=sa.String, time=sa.String),
        sa.Column("subject", sa.Text),
        sa.Column("undoes", sa.Integer, sa.ForeignKey("edits.id"), unique=True),
        sa.Column("request_key", sa.String, unique=True),
    )
    op.create_table(
        "edit_links",
        sa.Column("edit_id", sa.Integer, sa.ForeignKey("edits.id"), nullable=False, index=True),
        *_required(a=sa.BigInteger, b=sa.BigInteger),
    )
    op.create_table(
        "runs", sa.Column("id", sa.Integer, primary_key=True), *_required(source=sa.String, morphology_file=sa.String)
    )
    op.create_table("proposals", sa.Column("rank", sa.Integer, primary_key=True), *_required(proposal=sa.Text))
    op.create_table(
        "auto_links",
        sa.Column("rank", sa.Integer, primary_key=True),
        *_required(a=sa.BigInteger, b=sa.BigInteger, probability=sa.Double),
    )
    op.create_table(
        "traces",
        sa.Column("id", sa.Integer, primary_key=True),
        *_required(seed=sa.BigInteger, author=sa.String, state=sa.String, message=sa.String),
        *_required(verified=sa.Integer, links=sa.Text),
    )
