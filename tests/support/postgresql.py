"""A PostgreSQL server of the tests' own, on loopback."""

import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.needs import missing
from tests.support.waiting import free_port


@contextmanager
def postgresql():
    """Gives a function that makes an empty database and returns its URL."""
    on_debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    pg_ctl = shutil.which("pg_ctl") or (on_debian[-1] if on_debian else missing("needs PostgreSQL"))
    # It refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    port, numbers = free_port(), itertools.count()
    address = f"postgresql://obagent:secret@127.0.0.1:{port}"

    with tempfile.TemporaryDirectory(prefix="obagent-test-postgresql-") as folder:
        if user:
            shutil.chown(folder, user)

        def control(*arguments):
            command = [pg_ctl, "--pgdata", f"{folder}/data", "--silent", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, timeout=120)

        def new_database():
            name = f"test{next(numbers)}"
            with psycopg.connect(f"{address}/postgres", autocommit=True) as connection:
                connection.execute(f"CREATE DATABASE {name}")
            return f"{address}/{name}"

        control("init", "-o", "--username obagent --auth trust --no-sync --encoding UTF8")
        options = f"-h 127.0.0.1 -p {port} -k {folder} -F"
        control("start", "--wait", "--log", f"{folder}/log", "-o", options)
        try:
            yield new_database
        finally:
            control("stop", "--mode", "immediate")
