"""The tables as they are now. Each change needs a revision in `migrations/versions`.

Backups hold rows by column name and restore them by primary key. So keys are names or random ids,
never counters, and a column that is added to a released table has a default.
"""

from typing import Final

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKeyConstraint,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
)

SCHEMA: Final = MetaData()

score_definitions: Final = Table(
    "score_definitions",
    SCHEMA,
    # Empty for every project.
    Column("project", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("minimum", Double),
    Column("maximum", Double),
    Column("labels", JSON, nullable=False),
    Column("lower_is_better", Boolean, nullable=False),
)

datasets: Final = Table(
    "datasets",
    SCHEMA,
    Column("project", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("module_key", Text, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("changed_ns", BigInteger, nullable=False),
)

# A row is an example as it stood from the revision `added_in` until before `removed_in`.
dataset_examples: Final = Table(
    "dataset_examples",
    SCHEMA,
    Column("project", Text, primary_key=True),
    Column("dataset", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("added_in", Integer, primary_key=True),
    Column("removed_in", Integer),
    Column("position", BigInteger, nullable=False),
    Column("user_id", Text, nullable=False),
    # JSON, as text so that every digit and the order of the slots stay.
    Column("content", Text, nullable=False),
    ForeignKeyConstraint(
        ["project", "dataset"], ["datasets.project", "datasets.name"], ondelete="CASCADE"
    ),
    Index("dataset_examples_in_order", "project", "dataset", "position", "added_in", "removed_in"),
)
