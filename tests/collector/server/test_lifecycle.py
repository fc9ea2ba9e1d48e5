import contextlib
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
import urllib3
from click.testing import CliRunner

from obagent_cli.main import main
from obagent_collector.commands import collector
from obagent_collector.metrics import REGISTRY
from obagent_collector.refusals import Refusal
from obagent_console.commands import console, serve
from tests.collector.server.traffic import begin_upload, new_id, run_bytes, send_grpc, stored
from tests.support import needs
from tests.support.server import OBAGENT, Server
from tests.support.waiting import free_port, wait_for

ANY_PORTS = ["--port=0", "--otlp-http-port=0", "--otlp-grpc-port=0"]


@pytest.mark.slow
def test_whatever_was_acknowledged_survives_any_way_of_stopping():
    acknowledged = []

    def keep_sending(over_grpc):
        with contextlib.suppress(grpc.RpcError, urllib3.exceptions.HTTPError):
            while True:
                body = run_bytes(trace_id := new_id())
                send_grpc(server, body) if over_grpc else server.send(body)
                acknowledged.append(trace_id)

    with Server() as server:
        for stop, code in [(signal.SIGINT, 0), (signal.SIGKILL, -9)]:
            with ThreadPoolExecutor(6) as pool:
                senders = [pool.submit(keep_sending, number % 2) for number in range(6)]
                enough = len(acknowledged) + 12
                try:
                    wait_for(lambda enough=enough: len(acknowledged) >= enough)
                finally:
                    assert server.stop(stop) == code
            assert [sender.result() for sender in senders] == [None] * 6
            assert "Traceback" not in server.log and ("Stopped." in server.log) == (code == 0)
            server.start()
            assert stored(server, *acknowledged) == 2 * len(acknowledged)
        instances = server.sql(f"SELECT 1 FROM oa_module_inst WHERE run_id IN {acknowledged}")
        assert len(instances) == 2 * len(acknowledged)

        # A request that a stop cannot wait for is told to retry, so its sender keeps the spans.
        with begin_upload(server, 100) as stalled:
            wait_for(lambda: server.metric("obagent_queue_bytes"))
            assert server.stop(signal.SIGTERM) == 0
            assert stalled.recv(12) == b"HTTP/1.1 503" and "Traceback" not in server.log


@pytest.mark.slow
def test_a_second_server_on_one_folder_is_told_why_not(server):
    second = server.obagent("serve", *ANY_PORTS, "--data-dir", server.data_dir)
    assert second.returncode == 2 and "Traceback" not in second.stderr
    assert str(server.data_dir) in second.stderr and "use" in second.stderr
    server.send(run_bytes(new_id()))


@pytest.mark.parametrize("flag", ["--port", "--otlp-http-port", "--otlp-grpc-port"])
def test_a_busy_port_is_named_with_its_flag(server, tmp_path, flag):
    # gRPC's own port, which by default a second gRPC server would share.
    port = server.grpc_address.partition(":")[2]
    result = CliRunner().invoke(
        main, ["serve", *ANY_PORTS, flag, port, "--data-dir", tmp_path / "new"]
    )
    assert result.exit_code == 2
    assert f"Port {port} is already in use" in result.output and f"{flag} PORT" in result.output
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("command", "flags", "env", "message"),
    [
        ("serve", "--host 0.0.0.0", {}, "OBAGENT_API_KEY (to send spans) and OBAGENT_CONSOLE_KEY"),
        ("serve", "", {"OBAGENT_HOST": "::", "OBAGENT_API_KEY": "k"}, "Set OBAGENT_CONSOLE_KEY"),
        ("serve", "--public-url https://example.com/x", {}, "--no-auth"),
        ("serve", "--public-url example.com", {}, "--public-url"),
        ("serve", "--api-key hunter2 --console-key other,hunter2", {}, "two different keys"),
        ("serve", "", {"OBAGENT_API_KEY": "hunter2 x"}, "no spaces"),
        ("serve", "", {"OBAGENT_OTLP_GRPC_PORT": "grpc"}, "OBAGENT_OTLP_GRPC_PORT"),
        ("serve", "--retention-days 0", {}, "--retention-days"),
        ("serve", "--prices /no/such/file", {}, "--prices"),
        ("serve", "--cluster main", {}, "--cluster needs --clickhouse"),
        ("serve", "--data-dir d --clickhouse http://localhost", {}, "Give only one"),
        ("serve", "--clickhouse tcp://me:hunter2@localhost:9000", {}, "HTTP address"),
        ("serve", "--clickhouse http://me:hunter2", {}, "HTTP address"),
        ("serve", "--clickhouse localhost:8123", {}, "HTTP address"),
        ("console", "", {}, "needs --clickhouse"),
        ("collector", "", {}, "needs --clickhouse"),
        (
            "collector",
            "--clickhouse http://localhost --otlp-http-port off --otlp-grpc-port off",
            {},
            "Both OTLP ports are off",
        ),
    ],
)
def test_bad_settings_stop_the_start_and_name_the_fix(command, flags, env, message):
    result = CliRunner().invoke(main, [command, *flags.split()], env=env)
    assert result.exit_code == 2 and message in result.output
    assert "hunter2" not in result.output


@pytest.mark.slow
def test_an_unreachable_clickhouse_is_named_without_its_password():
    address = f"127.0.0.1:{free_port()}"
    command = [*OBAGENT, "serve", *ANY_PORTS, "--clickhouse", f"http://me:hunter2@{address}"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 2 and address in result.stderr
    assert "hunter2" not in result.stderr and "Traceback" not in result.stderr


@pytest.mark.slow
def test_chdb_is_not_imported_until_a_store_is_opened():
    program = (
        "import sys, obagent_otel, obagent_collector.commands, obagent_console.commands\n"
        "assert not {'grpc', 'fastapi', 'clickhouse_connect'} & set(sys.modules)\n"
        "import obagent_collector.server, obagent_console.app\n"
        "assert 'chdb' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_every_flag_metric_and_reason_is_documented():
    manual = (needs.ROOT / "docs" / "reference" / "server.md").read_text()
    options = [option for command in (serve, console, collector) for option in command.params]
    flags = {(option.opts[0], option.envvar) for option in options}
    assert flags == set(re.findall(r"^\| `(--[\w-]+)` \| `(\w+)`", manual, re.MULTILINE))
    metrics = [each.name for each in REGISTRY.collect() if each.name.startswith("obagent_")]
    reasons = [refusal.reason for refusal in Refusal.__subclasses__()]
    assert [name for name in metrics + reasons if f"`{name}" not in manual] == []
