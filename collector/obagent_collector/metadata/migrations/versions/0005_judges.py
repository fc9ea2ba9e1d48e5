"""Judges that are made in the console."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "judges",
        sa.Column("project", sa.Text, primary_key=True),
        sa.Column("module_key", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("definition", sa.JSON, nullable=False),
        sa.Column("day", sa.Text, nullable=False),
        sa.Column("calls", sa.Integer, nullable=False),
        sa.Column("usd", sa.Double, nullable=False),
        sa.Column("unpriced_calls", sa.Integer, nullable=False),
        sa.Column("trouble", sa.Text, nullable=False),
    )
