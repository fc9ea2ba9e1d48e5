import contextlib
import secrets
import subprocess
from pathlib import Path

import grpc
import pytest

from tests.collector.server.traffic import PROTOBUF, new_id, run_bytes, send_grpc, stored
from tests.support import needs
from tests.support.server import OBAGENT, Server
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def small_disk(tmp_path):
    """A real file system of 32 MiB at `tmp_path`, in a namespace, which needs no root.

    Gives the command that enters the namespace, and the same folder as this process reaches it.
    """
    script = 'mount -t tmpfs -o size=32m tmpfs "$0" && echo mounted && cat'
    command = [needs.program("unshare"), "--map-root-user", "--mount", "sh", "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if holder.stdout.readline() != b"mounted\n":
            pytest.skip("this system does not allow user namespaces")
        enter = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]
        yield enter, Path(f"/proc/{holder.pid}/root{tmp_path}")


def fill(disk):
    with contextlib.suppress(OSError):
        (disk / "filler").write_bytes(bytes(32 << 20))


def test_a_full_disk_refuses_new_spans_and_loses_none(tmp_path, small_disk):
    enter, disk = small_disk
    early, late = new_id(), new_id()
    body = run_bytes(late, output=secrets.token_hex(500_000))

    def post():
        return server.request("POST", "/v1/traces", body=body, headers=PROTOBUF)

    with Server(data_dir=tmp_path / "data", obagent=[*enter, *OBAGENT]) as server:
        server.send(run_bytes(early))
        fill(disk)
        answer = post()
        assert (answer.status, answer.headers["Retry-After"]) == (503, "2")
        with pytest.raises(grpc.RpcError) as refusal:
            send_grpc(server, body)
        assert refusal.value.code() == grpc.StatusCode.UNAVAILABLE
        assert stored(server, early) == 2
        assert early.encode() in server.request("GET", "/api/export").data
        assert "space" in server.log and "Traceback" not in server.log

        (disk / "filler").unlink()
        wait_for(lambda: post().status == 200, interval_s=0.5)
        server.kill()
        server.start()
        assert stored(server, early, late) == 4


def test_deletion_on_a_full_disk_is_refused_and_the_store_starts_again(tmp_path, small_disk):
    enter, disk = small_disk
    run_id = new_id()
    deletions = [{"run_id": run_id}, {"user_id": "eve"}, {"before": "2100-01-01"}]
    with Server(data_dir=tmp_path / "data", obagent=[*enter, *OBAGENT]) as server:
        server.send(run_bytes(run_id, **{"user.id": "eve"}))
        wait_for(lambda: server.sql("SELECT 1 FROM oa_run"))
        fill(disk)
        for deletion in deletions:
            answer = server.request("POST", "/api/delete", json=deletion)
            assert (answer.status, "Make room" in answer.json()["detail"]) == (503, True)
        server.kill()
        # What the first release left behind, for each table that it tried.
        for table in disk.glob("data/store/*/*/format_version.txt"):
            table.with_name("mutation_99.txt").touch()
        (disk / "filler").unlink()
        server.start()
        assert stored(server, run_id) == 2
        assert server.request("POST", "/api/delete", json=deletions[1]).json() == {"runs": 1}
