"""Datasets and their examples."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "datasets",
        sa.Column("project", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("module_key", sa.Text, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("changed_ns", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "dataset_examples",
        sa.Column("project", sa.Text, primary_key=True),
        sa.Column("dataset", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("added_in", sa.Integer, primary_key=True),
        sa.Column("removed_in", sa.Integer),
        sa.Column("position", sa.BigInteger, nullable=False),
        sa.Column("user_id", sa.Text, nullable=False),
        sa.Column("content", sa.Text, nullable=False),
        sa.ForeignKeyConstraint(
            ["project", "dataset"], ["datasets.project", "datasets.name"], ondelete="CASCADE"
        ),
    )
    op.create_index(
        "dataset_examples_in_order",
        "dataset_examples",
        ["project", "dataset", "position", "added_in", "removed_in"],
    )
