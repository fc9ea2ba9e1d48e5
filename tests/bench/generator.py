"""Stores of 1 and 10 million spans, made once and kept under `.cache/`.

One day of 100,000 spans goes through the real write and settling. ClickHouse then copies its rows
to each earlier day, with new ids, and with a new version of every module each five days. `spans`
holds the first day only, since none of the measured reads opens it.
"""

import hashlib
import json
import random
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import chdb

from obagent_collector.store import Store, schema
from tests.bench import traffic
from tests.support.needs import ROOT
from tests.support.spans import decoded

DAY = datetime(2026, 6, 30, tzinfo=UTC)
SPANS_A_DAY = 100_000
LONG_RUN_SPANS = 5000
_RUNS_BY_SIZE = {20: 4500, 200: 50}
_DAYS_A_VERSION = 5
_DAY_NS = 86_400 * 10**9
_START_NS = int(DAY.timestamp()) * 10**9


def long_run():
    """It lies on the day after all others."""
    return traffic.agent_run(random.Random("long"), LONG_RUN_SPANS, _START_NS + _DAY_NS)


def data_dir(days):
    """Made in a process of its own, since chDB keeps the first directory that it opens."""
    tables = [sql for sql in schema.migrations()[3] if sql.startswith("CREATE TABLE")]
    columns = "".join(sql.partition("SETTINGS")[0] for sql in tables)
    layout = hashlib.sha256(columns.encode()).hexdigest()[:8]
    folder = ROOT / ".cache" / "bench" / f"store-{days}-days-{layout}"
    subprocess.run([sys.executable, "-m", __spec__.name, folder, str(days)], check=True, cwd=ROOT)
    return folder


def rows_read(folder, sql):
    """How many rows ClickHouse reads for a query. No server may have the folder open."""
    with chdb.connect(str(folder)) as connection:
        connection.query("USE obagent")
        return connection.query(sql, "Native").storage_rows_read()


def first_day():
    """Its spans, some thousands at a time."""
    chance = random.Random(1)
    sizes = [size for size, runs in _RUNS_BY_SIZE.items() for _ in range(runs)]
    chance.shuffle(sizes)
    step_ns = (_DAY_NS - 120 * 10**9) // len(sizes)
    spans = []
    for place, size in enumerate(sizes):
        spans += traffic.agent_run(chance, size, _START_NS + place * step_ns).spans
        if len(spans) >= 5000 or place == len(sizes) - 1:
            yield spans
            spans = []


def _anew(column, bits=128, salt="days_ago"):
    hashed = f"lower(hex(sipHash{bits}({column}, {salt})))"
    return f"if({column} = '', '', {hashed}) AS {column}"


def _copy_day(client, days_ago):
    """Each table gets one part, as after its merges."""
    ids = [_anew("trace_id"), _anew("run_id")]
    version = f"intDiv(days_ago, {_DAYS_A_VERSION})"
    versions = [
        f"if({version} = 0 OR {name} = '', {name}, lower(hex(sipHash128({name}, {version})))) "
        f"AS {name}"
        for name in ("fingerprint", "structure_id", "variant")
    ]
    times = [f"{name} - days_ago * {_DAY_NS} AS {name}" for name in ("start_ns", "end_ns")]
    # Span ids stay, since they need only differ within a trace.
    moved = [*ids, *times, "day - days_ago AS day", _anew("session_id", 64)]
    first_day = f"toDate(started_at) = '{DAY:%F}'"
    copies = {
        "steps": (moved + versions[:2], first_day),
        "instances": ([*moved, *versions, _anew("slots_hash"), _anew("run_input_hash")], first_day),
        "runs": (
            [
                *moved,
                "listed_day - days_ago AS listed_day",
                f"listed_ns - days_ago * {_DAY_NS} AS listed_ns",
                f"replaceOne(details, '{DAY:%F}', toString(day - days_ago)) AS details",
            ],
            f"listed_day = '{DAY:%F}'",
        ),
        "traces": (
            [
                ids[0],
                "first_start - toIntervalDay(days_ago) AS first_start",
                "arrayMap(day -> day - days_ago, days) AS days",
                f"last_end_ns - days_ago * {_DAY_NS} AS last_end_ns",
            ],
            f"has(days, toDate('{DAY:%F}'))",
        ),
        "structures": (
            [
                *versions[:2],
                f"""replaceOne(structure, '":"', concat('":"Draft ', {version}, '. ')) """
                "AS structure",
            ],
            f"{version} > 0 AND NOT structure LIKE '%Draft %'",
        ),
    }
    if days_ago % _DAYS_A_VERSION:
        del copies["structures"]
    for table, (changes, condition) in copies.items():
        client.command(
            f"INSERT INTO {table} SELECT * EXCEPT (days_ago) REPLACE ({', '.join(changes)}) FROM "
            f"(SELECT *, {days_ago} AS days_ago FROM {table} FINAL "
            f"WHERE {condition})",
            settings={
                "prefer_column_name_to_alias": 1,
                "max_block_size": 2048,
                "min_insert_block_size_rows": 10**7,
                "min_insert_block_size_bytes": 2**31,
            },
        )


def _generate(folder, days):
    progress = folder.with_suffix(".json")
    done = json.loads(progress.read_text()) if progress.exists() and folder.exists() else 0
    if not done:
        shutil.rmtree(folder, ignore_errors=True)
    with Store.embedded(folder) as store:
        store.migrate()
        with store.client() as client:
            if not done:
                for spans in first_day():
                    store.write(decoded(spans))
                store.settle_all()
                client.command("OPTIMIZE TABLE structures FINAL")
                store.write(long_run().decoded())
                store.settle_all()
                progress.write_text(json.dumps(done := 1))
            while done < days:
                print(f"Generating day {done + 1} of {days} ...", file=sys.stderr)
                _copy_day(client, done)
                progress.write_text(json.dumps(done := done + 1))
            # Renews any view that is older than the code.
            client.command("TRUNCATE TABLE migrations")
            store.migrate()


if __name__ == "__main__":
    _generate(Path(sys.argv[1]), int(sys.argv[2]))
