"""Opens the metadata database, brings it up to date, and hands out transactions."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final, Self

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy.dialects import postgresql, sqlite

_MIGRATIONS: Final = Path(__file__).with_name("migrations")
_WAIT_S: Final = 30
# Any number that no other user of the database locks.
_MIGRATION_LOCK: Final = 0x0BA6E27


class MetadataError(Exception):
    """The database cannot be opened, reached or written. The text holds no password."""


class Metadata:
    """Safe to share among threads. Several processes may open the same database."""

    def __init__(self, url: str) -> None:
        self._engine = _engine(url)
        self.label = self._engine.url.set(query={}).render_as_string(hide_password=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._reporting(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """One transaction. A broken constraint comes out as SQLAlchemy's `IntegrityError`."""
        with self._reporting(), self._engine.begin() as connection:
            if connection.dialect.name == "sqlite":
                # Else one that reads first would fail, not wait, on finding another writer.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """Reads that agree with each other. In SQLite, writers wait for its end."""
        with self.reading() as connection:
            is_sqlite = connection.dialect.name == "sqlite"
            connection.exec_driver_sql(
                "BEGIN" if is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            )
            yield connection

    def migrate(self) -> None:
        """All or nothing. Servers that start together take turns."""
        config = _config()
        with self.writing() as connection:
            if connection.dialect.name == "postgresql":
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            if (found := revision_of(connection)) and found not in revisions():
                raise MetadataError(
                    f"The metadata database {self.label} is at revision {found}, which this "
                    "version does not know. Upgrade obagent-otel, or give another --metadata."
                )
            config.attributes["connection"] = connection
            command.upgrade(config, "head")

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.IntegrityError:
            raise
        except sa.exc.DatabaseError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            raise MetadataError(f"Cannot use the metadata database {self.label}: {cause}") from None


def revisions() -> set[str]:
    return {one.revision for one in ScriptDirectory.from_config(_config()).walk_revisions()}


def revision_of(connection: sa.Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


def insert_into(connection: sa.Connection, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """The kind of INSERT that can say what to do on a conflict."""
    is_sqlite = connection.dialect.name == "sqlite"
    return sqlite.insert(table) if is_sqlite else postgresql.insert(table)


def upsert(connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Each row takes the place of one with its primary key."""
    insert = insert_into(connection, table)
    replacing = insert.on_conflict_do_update(
        index_elements=list(table.primary_key), set_=dict(insert.excluded)
    )
    if rows:
        connection.execute(replacing, rows)


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    return config


def _engine(url: str) -> sa.Engine:
    try:
        address = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        address = None
    if address and address.get_backend_name() in ("postgresql", "postgres"):
        return _postgresql_engine(address)
    if (
        address
        and address.drivername == "sqlite"
        and address.database not in (None, "", ":memory:")
    ):
        return _sqlite_engine(Path(address.database or "").expanduser())
    # The URL is not repeated, since it may hold a password.
    raise MetadataError(
        "--metadata takes postgresql://USER:PASSWORD@HOST/DATABASE, or sqlite:/// and a path."
    )


def _postgresql_engine(address: sa.URL) -> sa.Engine:
    address = address.set(
        drivername="postgresql+psycopg", query={"connect_timeout": "5", **address.query}
    )
    try:
        return sa.create_engine(address, pool_pre_ping=True, hide_parameters=True)
    except ModuleNotFoundError:
        raise MetadataError(
            "PostgreSQL needs psycopg, which comes with obagent-otel's `postgresql` extra."
        ) from None


def _sqlite_engine(path: Path) -> sa.Engine:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)
    except OSError as error:
        raise MetadataError(
            f"Cannot make the metadata database {path}: {error.strerror}. "
            "Choose another place with --metadata or OBAGENT_HOME."
        ) from None

    def connect() -> sqlite3.Connection:
        # The default journal stays: WAL needs room to open, and a full disk must not stop a start.
        connection = sqlite3.connect(path, _WAIT_S, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")
        return connection

    address = sa.URL.create("sqlite", database=str(path))
    return sa.create_engine(address, creator=connect, hide_parameters=True, max_overflow=-1)
