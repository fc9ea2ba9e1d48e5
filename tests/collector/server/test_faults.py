"""Real processes, killed and hung. OBAGENT_TEST_SOAK=1 selects the long form."""

import math
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.server import Server
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

SOAK = bool(os.environ.get("OBAGENT_TEST_SOAK"))
SEED = int(os.environ.get("OBAGENT_TEST_SEED", 1))
FAULT_COUNT, SPAN_COUNT = (100, 100_000) if SOAK else (4, 2400)
SENDER_COUNT, SPANS_A_RUN, TIMEOUT_S, ROUND_S = 3, 10, 2, 2

FIVE_SLOW_BRANCHES = """
import sys, time
from obagent_otel import observe
with observe.run(agent="doomed") as run, observe.module("judges") as judges:
    print(run.run_id, flush=True)
    judges.map("judge", lambda handle, item: time.sleep(600), range(5))
"""


def statuses(server, run_id):
    branches = f"SELECT status FROM oa_module_inst WHERE run_id = '{run_id}' AND branch_key != ''"
    run = f"SELECT status FROM oa_run WHERE run_id = '{run_id}'"
    return [[row["status"] for row in server.sql(query)] for query in (run, branches)]


@pytest.fixture(scope="module", autouse=True)
def killed_run(server):
    """Made first and judged last, so that the minute it takes to be lost passes meanwhile."""
    command = [sys.executable, "-c", FIVE_SLOW_BRANCHES]
    with subprocess.Popen(command, env=server.env, stdout=subprocess.PIPE, text=True) as program:
        try:
            run_id = program.stdout.readline().strip()
            wait_for(lambda: statuses(server, run_id) == [["running"], ["running"] * 5])
        finally:
            program.kill()
    return run_id


class Sender:
    def __init__(self, name, endpoint, env, pause_s):
        self.name, self.endpoint, self.runs = name, endpoint, 0
        self.process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("sender.py"), name, str(pause_s)],
            env=env | {"OBAGENT_ENDPOINT": endpoint},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self.process.stdout.readline() == "ready\n"

    def make(self, runs):
        self.runs += runs
        print(runs, file=self.process.stdin, flush=True)

    def finish(self):
        self.process.communicate(timeout=120)
        assert self.process.returncode == 0


def kill(server, meanwhile):
    server.kill()
    meanwhile()
    server.start()


def refuse(server, meanwhile):
    assert server.stop() == 0
    time.sleep(1)
    meanwhile()
    server.start()


def hang(server, meanwhile):
    """Senders give up on requests that the server then stores after all."""
    server.process.send_signal(signal.SIGSTOP)
    time.sleep(TIMEOUT_S + 0.5)
    meanwhile()
    server.process.send_signal(signal.SIGCONT)


def hang_then_kill(server, meanwhile):
    server.process.send_signal(signal.SIGSTOP)
    time.sleep(1)
    kill(server, meanwhile)


@pytest.mark.timeout(7200 if SOAK else 300)
def test_every_finished_span_arrives_exactly_once_through_faults(tmp_path):
    chance = random.Random(SEED)
    faults = [kill, refuse, hang, hang_then_kill] * (FAULT_COUNT // 4)
    chance.shuffle(faults)
    runs_a_round = math.ceil(SPAN_COUNT / (FAULT_COUNT * SENDER_COUNT * SPANS_A_RUN))
    everyone, active, backlog_seen = [], {}, False

    with Server(api_key="soak-0123456789abcdef") as server:
        env = server.env | {"OBAGENT_WAL_DIR": str(tmp_path), "OBAGENT_TIMEOUT": str(TIMEOUT_S)}
        endpoints = [server.url, server.otlp_http_url, f"grpc://{server.grpc_address}"]

        def start_sender(endpoint):
            active[endpoint] = Sender(f"s{len(everyone)}", endpoint, env, ROUND_S / runs_a_round)
            everyone.append(active[endpoint])

        def meanwhile():
            """A program exits during the outage, so that only its WAL has its last spans."""
            nonlocal backlog_seen
            if not backlog_seen or chance.random() < 0.2:
                active[endpoint := chance.choice(endpoints)].finish()
                backlog_seen |= any(path.stat().st_size for path in tmp_path.rglob("*.wal"))
                start_sender(endpoint)

        try:
            for endpoint in endpoints:
                start_sender(endpoint)
            for fault in faults:
                for sender in active.values():
                    sender.make(runs_a_round)
                time.sleep(chance.uniform(0, ROUND_S * 0.75))
                fault(server, meanwhile)
            for sender in active.values():
                sender.finish()
        finally:
            for sender in everyone:
                sender.process.kill()
        for endpoint in endpoints:
            replay = server.obagent(
                "replay", env=env | {"OBAGENT_ENDPOINT": endpoint, "OBAGENT_TIMEOUT": "60"}
            )
            assert replay.returncode == 0, replay.stdout + replay.stderr

        runs = [f"{sender.name}/{number}" for sender in everyone for number in range(sender.runs)]
        steps = [f"{run}/{step}" for run in runs for step in range(SPANS_A_RUN - 1)]
        [found] = server.sql(
            "SELECT (SELECT groupArray(objective) FROM oa_run WHERE status = 'success') AS runs,"
            " (SELECT groupArray(JSONExtractString(output)) FROM oa_module_inst"
            "  WHERE kind = 'code' AND status = 'success') AS steps,"
            " (SELECT count() FROM oa_module_inst) AS instances,"
            " (SELECT count() FROM oa_flow_node) AS calls,"
            " (SELECT count() FROM otel_traces) AS spans"
        )
    assert backlog_seen
    assert sorted(found["runs"]) == sorted(runs)
    assert sorted(found["steps"]) == sorted(steps)
    assert found["calls"] == len(steps)
    assert found["spans"] == found["instances"] == len(runs) + len(steps) >= SPAN_COUNT
    print(f"{len(faults)} faults, {len(everyone)} programs, {found['spans']} spans, seed {SEED}")


def test_a_killed_programs_run_turns_lost(server, killed_run):
    lost = [["lost"], ["lost"] * 5]
    wait_for(lambda: statuses(server, killed_run) == lost, timeout_s=120, interval_s=2)
