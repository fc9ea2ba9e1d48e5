"""How a client reaches each kind of ClickHouse: chDB in this process, or a server by its URL."""

import fcntl
import os
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Final
from urllib.parse import urlsplit

import clickhouse_connect
from clickhouse_connect.driver.client import Client

from obagent_collector.store.errors import StoreError

# The oldest release on which the store's tests have been run.
OLDEST_CLICKHOUSE: Final = "26.7"

_SETTINGS: Final[dict[str, Any]] = {
    # Writes are batched before they get here, and must be on disk when the insert returns.
    "async_insert": 0,
    # A replicated table would drop a block equal to an earlier one, even after a deletion.
    "deduplicate_insert": "disable",
    "distributed_foreground_insert": 1,
    # The parallel parser limits the size of one row, and costs more CPU than it saves time.
    "input_format_parallel_parsing": 0,
    "input_format_skip_unknown_fields": 0,
    # A row's key gives its partition, so its versions never lie in two.
    "do_not_merge_across_partitions_select_final": 1,
    # An import can hold spans of any number of days.
    "max_partitions_per_insert_block": 0,
    # The log has each query's values, so it would keep a user's id after the user is deleted.
    "log_queries": 0,
}
# Settling must read what was just written, so reads and writes go to the same replica of a shard.
_CLUSTER_SETTINGS: Final = {"load_balancing": "in_order", "prefer_localhost_replica": 0}


class DataDirectory:
    """Holds a directory for this process. chDB takes one directory a process, and no sharing."""

    _held: "DataDirectory | None" = None
    _guard = threading.Lock()

    def __init__(self, path: Path) -> None:
        self._path = path
        self._users = 0
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock_file = (path / "obagent.lock").open("a+")
        except OSError as error:
            raise StoreError(
                f"Cannot use {path} as the data directory: {error.strerror}. "
                "Choose another with --data-dir."
            ) from None
        try:
            fcntl.flock(self._lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            with self._lock_file:
                self._lock_file.seek(0)
                holder = self._lock_file.read().strip() or "unknown"
            raise StoreError(
                f"The data directory {path} is in use by another process (pid {holder}), and the "
                "embedded store allows only one. Stop that server, or choose another --data-dir."
            ) from None
        # The pid only serves that message, and a full disk must not keep the store from opening.
        with suppress(OSError):
            self._lock_file.truncate(0)
            os.write(self._lock_file.fileno(), b"%d\n" % os.getpid())
        _remove_unwritten_mutations(path)

    @classmethod
    def acquire(cls, path: Path) -> "DataDirectory":
        if find_spec("chdb") is None:
            # The command knows how this package was installed, and so how to add the extra.
            raise ModuleNotFoundError("No module named 'chdb'", name="chdb")
        path = path.expanduser().resolve()
        if "?" in str(path):
            raise StoreError(
                f"chDB cannot open {path}, for the ? in it. Choose another --data-dir."
            )
        with cls._guard:
            cls._held = cls._held or cls(path)
            if cls._held._path != path:
                raise StoreError(f"This process has {cls._held._path} open, so cannot open {path}.")
            cls._held._users += 1
            return cls._held

    def connect(self) -> Client:
        # This is what imports chDB, whose threads would not survive a fork.
        client = clickhouse_connect.get_client(
            interface="chdb", path=str(self._path), tz_mode="aware"
        )
        return _set_up(client, _SETTINGS, "Upgrade the package chdb-core.")

    def release(self) -> None:
        with self._guard:
            self._users -= 1
            if not self._users:
                self._lock_file.close()
                DataDirectory._held = None


def _remove_unwritten_mutations(data_dir: Path) -> None:
    """A full disk can truncate a mutation's file, and its table would then never load again.

    Such a deletion was refused and never began. A complete file ends with its line of commands.
    """
    for record in data_dir.glob("store/*/*/mutation_*.txt"):
        if not re.search(rb"(?m)^commands: .*\n", record.read_bytes()):
            record.unlink()


def server_connector(url: str, is_cluster: bool) -> Callable[[], Client]:
    parts = urlsplit(url)

    def connect() -> Client:
        client = clickhouse_connect.get_client(
            dsn=parts._replace(path="").geturl(),
            interface=parts.scheme,
            secure=parts.scheme == "https",
            autogenerate_session_id=False,
            connect_timeout=5,
            tz_mode="aware",
        )
        settings = _SETTINGS | _CLUSTER_SETTINGS if is_cluster else _SETTINGS
        return _set_up(client, settings, "Upgrade the server.")

    return connect


def _set_up(client: Client, settings: dict[str, Any], how_to_upgrade: str) -> Client:
    """The version comes first, since an older release would only name a setting that it lacks."""
    try:
        if not client.min_version(OLDEST_CLICKHOUSE):
            raise StoreError(
                f"This is ClickHouse {client.server_version}, and obagent-otel needs "
                f"{OLDEST_CLICKHOUSE} or later. Nothing was changed. {how_to_upgrade}"
            )
        for name, value in settings.items():
            client.set_client_setting(name, value)
    except BaseException:
        client.close()
        raise
    return client


def database_in(url: str) -> str:
    return urlsplit(url).path.strip("/")
