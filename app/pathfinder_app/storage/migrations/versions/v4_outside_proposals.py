"""Imported proposals get a table."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.create_table(
        "outside_proposals", sa.Column("id", sa.Integer, primary_key=True), sa.Column("body", sa.Text, nullable=False)
    )
