"""The tables as they are now. Each change needs a revision in `migrations/versions`.

Backups hold rows by column name and restore them by primary key. So keys are names or random ids,
never counters, and a column that is added to a released table has a default. A table that lets
people in, deletes, spends or sends is `guarded`: only a backup that is trusted restores it.
"""

from typing import Final

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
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

judges: Final = Table(
    "judges",
    SCHEMA,
    Column("project", Text, primary_key=True),
    Column("module_key", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("definition", JSON, nullable=False),
    # The last day on which it made a call, and what it spent then.
    Column("day", Text, nullable=False),
    Column("calls", Integer, nullable=False),
    Column("usd", Double, nullable=False),
    Column("unpriced_calls", Integer, nullable=False),
    Column("trouble", Text, nullable=False),
    info={"guarded": True},
)

leases: Final = Table(
    "leases",
    SCHEMA,
    Column("name", Text, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("expires_ns", BigInteger, nullable=False),
    info={"backed_up": False},
)

monitors: Final = Table(
    "monitors",
    SCHEMA,
    Column("id", Text, primary_key=True),
    Column("project", Text, nullable=False),
    Column("watch", JSON, nullable=False),
    Column("notify", JSON, nullable=False),
    Column("secret", Text, nullable=False),
    Column("console_url", Text, nullable=False),
    Column("created_ns", BigInteger, nullable=False),
    info={"guarded": True},
)

# What a monitor last found of each module and rule, so that it says each thing once.
monitor_states: Final = Table(
    "monitor_states",
    SCHEMA,
    Column("monitor_id", ForeignKey("monitors.id", ondelete="CASCADE"), primary_key=True),
    Column("subject", Text, primary_key=True),
    Column("state", Text, nullable=False),
    info={"guarded": True},
)

notices: Final = Table(
    "notices",
    SCHEMA,
    Column("id", Text, primary_key=True),
    Column("monitor_id", ForeignKey("monitors.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("created_ns", BigInteger, nullable=False),
    Column("body", JSON, nullable=False),
    info={"guarded": True},
)

deliveries: Final = Table(
    "deliveries",
    SCHEMA,
    Column("id", Text, primary_key=True),
    Column("notice_id", ForeignKey("notices.id", ondelete="CASCADE"), nullable=False, index=True),
    # Its place in the monitor's `notify`.
    Column("address", Integer, nullable=False),
    Column("status", Text, nullable=False, index=True),
    Column("attempts", Integer, nullable=False),
    Column("due_ns", BigInteger, nullable=False),
    Column("error", Text, nullable=False),
    info={"guarded": True},
)

trial_jobs: Final = Table(
    "trial_jobs",
    SCHEMA,
    Column("id", Text, primary_key=True),
    Column("project", Text, nullable=False),
    # JSON.
    Column("change", Text, nullable=False),
    Column("calls", Integer, nullable=False),
    Column("state", Text, nullable=False),
    Column("problem", Text, nullable=False),
    Column("asked_ns", BigInteger, nullable=False),
    info={"guarded": True},
)

# People and keys.
accounts: Final = Table(
    "accounts",
    SCHEMA,
    # A person's is an email address, and a key's has no @.
    Column("name", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    # None for a person who was removed, and must not come back through OpenID Connect.
    Column("role", Text),
    # None for every project.
    Column("projects", JSON),
    # The hash of the password or the key.
    Column("secret", Text, index=True),
    # The OpenID provider, and what it calls the person.
    Column("subject", Text),
    Column("created_by", Text, nullable=False),
    Column("created_ns", BigInteger, nullable=False),
    Column("last_used_ns", BigInteger),
    info={"guarded": True},
)

# What a cookie or a link stands for: a session, an invitation or reset, or a visit to the provider.
tokens: Final = Table(
    "tokens",
    SCHEMA,
    Column("hash", Text, primary_key=True),
    Column("purpose", Text, nullable=False),
    Column("account", ForeignKey("accounts.name", ondelete="CASCADE"), index=True),
    Column("expires_ns", BigInteger, nullable=False, index=True),
    info={"backed_up": False},
)

guesses: Final = Table(
    "guesses",
    SCHEMA,
    Column("subject", Text, primary_key=True),
    Column("wrong", Integer, nullable=False),
    Column("last_ns", BigInteger, nullable=False, index=True),
    info={"backed_up": False},
)

audit_log: Final = Table(
    "audit_log",
    SCHEMA,
    Column("id", Text, primary_key=True),
    Column("at_ns", BigInteger, nullable=False, index=True),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("target", Text, nullable=False),
    Column("address", Text, nullable=False),
    info={"guarded": True},
)

retention: Final = Table(
    "retention",
    SCHEMA,
    Column("project", Text, primary_key=True),
    Column("days", Integer, nullable=False),
    info={"guarded": True},
)
