"""A trace's links become rows of their own, which form a tree and carry pictures."""

import json

import sqlalchemy as sa
from alembic import op

from pathfinder_app.storage.tables import SupervoxelId

revision = "2"
down_revision = "1"


def upgrade() -> None:
    trace_links = op.create_table(
        "trace_links",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("trace_id", sa.Integer, sa.ForeignKey("traces.id"), nullable=False, index=True),
        sa.Column("target", SupervoxelId, nullable=False),
        sa.Column("followed", sa.Boolean, nullable=False),
        sa.Column("after", SupervoxelId),
        sa.Column("proposal", sa.Text, nullable=False),
        sa.Column("picture", sa.LargeBinary, nullable=False),
    )
    rows = []
    for trace_id, links in op.get_bind().execute(sa.text("SELECT id, links FROM traces")):
        reached = set()
        for link in json.loads(links):
            parent, target = link["supervoxels"]
            place = {"trace_id": trace_id, "target": target, "after": parent if parent in reached else None}
            rows.append(place | {"followed": True, "proposal": json.dumps(link), "picture": b""})
            reached.add(target)
    op.bulk_insert(trace_links, rows)
    op.drop_column("traces", "links")
    op.add_column("traces", sa.Column("is_batch", sa.Boolean, nullable=False, server_default=sa.false()))
