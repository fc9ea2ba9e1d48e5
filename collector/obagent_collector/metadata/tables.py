"""The tables as they are now. Each change needs a revision in `migrations/versions`.

Backups hold rows by column name and restore them by primary key. So keys are names or random ids,
never counters, and a column that is added to a released table has a default.
"""

from typing import Final

from sqlalchemy import JSON, Boolean, Column, Double, MetaData, Table, Text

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
