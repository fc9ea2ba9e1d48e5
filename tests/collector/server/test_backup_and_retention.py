import gzip
import json
import signal
import socket
import stat
import subprocess
import time
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from obagent_cli.commands import import_
from obagent_cli.main import main
from obagent_collector.store import PUBLIC_VIEWS
from tests.collector.server.traffic import new_id, run_bytes, run_document, spans_in, stored
from tests.support.downloads import DOWNLOADS
from tests.support.server import OBAGENT, Server
from tests.support.spans import Trace, message
from tests.support.waiting import wait_for

DAY_NS = 86400 * 10**9


def obagent(server, *arguments, **details):
    """In this process, which is quicker."""
    return CliRunner().invoke(main, [*map(str, arguments), "--url", server.url], **details)


def line(trace_id, **details):
    return json.dumps(run_document(trace_id, **details), ensure_ascii=False) + "\n"


def all_rows(server):
    assert server.request("POST", "/api/import?settle=true").status == 200
    return {
        view: sorted(map(json.dumps, server.sql(f"SELECT * FROM {view}"))) for view in PUBLIC_VIEWS
    }


def declared_trace():
    trace = Trace()
    root = trace.root(objective="北京天气", structure={"tools": [{"module_key": "acme.triage"}]})
    triage = trace.module("acme.triage", root, slots={"question": "Hi"}, structure={"model": "m"})
    trace.marker(triage)
    trace.llm(triage, messages=[message("user", "Hi")], reply="☀", input_tokens=9, output_tokens=2)
    trace.tool("search", triage, {"id": 2**64 - 1}, error="no result")
    trace.span("GET", triage, {"nan": float("nan"), "big": 2**63 - 1, "bytes": b"\0\xff"})
    trace.annotation(triage, "a", name="correct", score=0.5)
    trace.alert(triage, "warning", "Looping")
    return trace


def foreign_trace():
    trace = Trace()
    module = trace.span("plan", trace.span("POST /ask"), module_key="plan")
    trace.llm(module, placed=False, reply="Done", input_tokens=5, output_tokens=1)
    return trace


@pytest.mark.slow
def test_a_backup_restores_the_same_rows_and_so_does_rebuilding(tmp_path):
    backup = tmp_path / "backup.jsonl.gz"
    with Server() as original:
        for trace in (declared_trace(), foreign_trace()):
            original.send(trace.request())
        before = all_rows(original)
        assert [view for view, rows in before.items() if not rows] == ["oa_unsettled_trace"]

        count = len(before["otel_traces"]) + 1  # and the marker
        assert f"Exported {count} spans" in original.obagent("export", backup).stderr
        assert stat.S_IMODE(backup.stat().st_mode) == 0o600
        assert json.loads(obagent(original, "reproject", "--json").stdout) == {"traces": 2}
        assert all_rows(original) == before

    with Server("--retention-days", 3650) as restored:
        for _ in range(2):
            # The row is the audit log's note of the export.
            said = obagent(restored, "import", backup, "--trusted").stdout
            assert said == f"Imported {count} spans. Restored 1 row of metadata.\n"
        assert all_rows(restored) == before

        restored.send(run_bytes(expired := new_id(), start_ns=time.time_ns() - 3651 * DAY_NS))
        assert stored(restored, expired) == 2
        restored.stop()
        restored.start()
        wait_for(lambda: "Retention deleted 1 trace" in restored.log)
        assert all_rows(restored) == before


@pytest.mark.slow
def test_export_can_be_narrowed_to_a_run_a_project_or_a_time(server):
    march = int(datetime(2019, 3, 15, tzinfo=UTC).timestamp()) * 10**9
    inside, outside = new_id(), new_id()
    server.send(
        run_bytes(inside, start_ns=march) + run_bytes(outside, start_ns=march + 30 * DAY_NS)
    )

    def exported(*flags):
        lines = obagent(server, "export", *flags).stdout.splitlines()
        return [span["traceId"] for each in lines for span in spans_in(json.loads(each))]

    assert exported("--since", "2019-03-01", "--until", "2019-04-01T00:00Z") == [inside] * 2
    assert exported("--run", outside.upper()) == [outside] * 2
    server.send(run_bytes(project := new_id(), **{"obagent.project": project}))
    assert exported("--project", project) == [project] * 2
    assert "no run" in obagent(server, "export", "--run", new_id()).stderr
    assert "not a time" in obagent(server, "export", "--since", "01/02/2024").stderr


def test_an_interrupted_export_leaves_the_earlier_backup(tmp_path):
    """The server here sends one line and then stalls, as a long export would."""
    backup = tmp_path / "backup.jsonl"
    backup.write_text("earlier")
    first = line(new_id()).encode()
    head = b"HTTP/1.1 200 OK\r\nObagent-Spans: 9\r\nTransfer-Encoding: chunked\r\n\r\n"
    for ending, said in [("interrupt", "Interrupted"), ("hang up", "broke off")]:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            command = [*OBAGENT, "export", backup, "--url", url]
            export = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
            with listener.accept()[0] as connection:
                connection.recv(4096)
                connection.sendall(head + b"%x\r\n%s\r\n" % (len(first), first))
                wait_for(lambda: list(tmp_path.glob("*.partial")))
                if ending == "interrupt":
                    export.send_signal(signal.SIGINT)
                    export.wait(60)
        assert said in export.communicate(timeout=60)[1] and export.returncode == 2
        assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode(),
        lambda text: ("\n  " + text.replace("\n", " \n\n\ufeff").rstrip()).encode(),
        lambda text: "\n".join(
            json.dumps(json.loads(each), indent=0) for each in text.splitlines()
        ).encode(),
        lambda text: f"[{','.join(text.splitlines())}]".encode(),
    ],
    ids=["windows", "blank-lines-and-joined-files", "indented", "array"],
)
def test_import_reads_files_as_people_save_them(server, tmp_path, monkeypatch, save):
    monkeypatch.setattr(import_, "_CHUNK_BYTES", 100)
    trace_ids = [new_id() for _ in range(3)]
    (tmp_path / "f").write_bytes(save("".join(map(line, trace_ids)) + '{"resourceLogs": []}\n'))
    result = obagent(server, "import", tmp_path / "f", "--json")
    assert json.loads(result.stdout) == {"stored": 6, "rejected": 0, "skipped": 1}
    outputs = server.sql(f"SELECT DISTINCT output FROM oa_module_inst WHERE run_id IN {trace_ids}")
    assert outputs == [{"output": '"北京 ☀"'}]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("f", lambda good: good * 2 + good[:99], "Line 3 is cut short"),
        ("f", lambda good: good + b"\n" + good + b"oops\n" + good, "Line 4 is not JSON"),
        ("f", lambda good: good + b'{"name": "a span"}\n', "Line 2 is JSON, but not OTLP"),
        ("f", lambda good: good + b'{"resourceSpans": 1}', "Line 2: The JSON is not an OTLP"),
        ("f", lambda good: good.decode().encode("utf-16"), "Line 1 is not UTF-8"),
        ("f.gz", lambda good: gzip.compress(good)[:-9], "Cannot read it"),
    ],
    ids=["cut", "text", "other-json", "wrong-type", "utf-16", "cut-gzip"],
)
def test_import_names_the_line_that_it_cannot_read(
    server, tmp_path, monkeypatch, name, content, said
):
    monkeypatch.setattr(import_, "_CHUNK_BYTES", 100)
    (tmp_path / name).write_bytes(content(line(new_id()).encode()))
    result = obagent(server, "import", tmp_path / name)
    assert result.exit_code == 2 and f"{name}: {said}" in result.stderr


def test_import_stores_the_rest_and_exits_1_when_a_span_is_rejected(server):
    document = run_document(trace_id := new_id())
    spans_in(document)[1]["spanId"] = "not hex"
    result = obagent(server, "import", "-", input=json.dumps(document))
    assert (result.exit_code, result.stdout) == (1, "Imported 1 span. Rejected 1.\n")
    assert "line 1: span.spanId must be hex" in result.stderr and stored(server, trace_id) == 1


def test_importing_an_empty_file_is_no_success(server):
    result = obagent(server, "import", "-", input="")
    assert result.exit_code == 1 and "holds no span" in result.stderr


@pytest.mark.slow
def test_deleting_a_run_or_a_user_leaves_only_the_others(server):
    user = f"o'brien {new_id()}"
    runs = [new_id() for _ in range(4)]
    for run_id, user_id in zip(runs, [user, user, "another", "another"], strict=True):
        server.send(run_bytes(run_id, **{"user.id": user_id}))
    assert "--yes" in obagent(server, "delete", "--user", user).stderr
    assert stored(server, *runs) == 8

    assert obagent(server, "delete", "--user", user, "--yes").stdout == "Deleted 2 runs.\n"
    assert obagent(server, "delete", "--run", runs[2], "-y", "--json").stdout == '{"runs": 1}\n'
    everywhere = json.dumps(
        [server.sql(f"SELECT DISTINCT run_id FROM {view}") for view in ("oa_run", "oa_flow_node")]
    )
    assert [run_id in everywhere for run_id in runs] == [False, False, False, True]
    assert stored(server, *runs) == 2 and user not in server.log
    assert server.request("GET", f"/runs/{runs[2]}").status == 404
    again = obagent(server, "delete", "--run", runs[2], "--yes")
    assert again.exit_code == 2 and "nothing was deleted" in again.stderr


def test_a_late_span_of_a_deleted_run_is_rejected_and_an_import_is_not(server):
    run_id, other = new_id(), new_id()
    server.send(run_bytes(run_id))
    assert server.request("POST", "/api/delete", json={"run_id": run_id}).json() == {"runs": 1}
    reply = server.send(run_bytes(run_id, steps=2) + run_bytes(other)).partial_success
    assert (reply.rejected_spans, "was deleted" in reply.error_message) == (3, True)
    assert (stored(server, run_id), stored(server, other)) == (0, 2)
    imported = obagent(server, "import", "-", input=json.dumps(run_document(run_id)))
    assert (imported.stdout, stored(server, run_id)) == ("Imported 2 spans.\n", 2)


@pytest.mark.parametrize(
    "deletion", [{}, {"user_id": ""}, {"run_id": "abc"}, {"user_id": "u", "project": "p"}]
)
def test_a_deletion_that_is_not_exact_is_refused(server, deletion):
    assert server.request("POST", "/api/delete", json=deletion).status in (400, 422)


@pytest.mark.slow
def test_a_deletion_reports_its_progress_and_outlives_its_caller(server):
    watched, abandoned = new_id(), new_id()
    for run_id in (watched, abandoned):
        server.send(run_bytes(run_id))
    path = "/api/delete?progress=true"
    answer = server.request("POST", path, json={"run_id": watched})
    *steps, last = map(json.loads, answer.data.splitlines())
    assert last == {"finished": True, "runs": 1}
    assert all(step.keys() == {"done", "total"} for step in steps)

    server.request("POST", path, json={"run_id": abandoned}, preload_content=False).close()
    wait_for(lambda: not stored(server, abandoned))


@pytest.mark.parametrize("form", ["jaeger", "tempo"])
def test_a_download_is_stored_whether_imported_or_posted(server, form):
    imported, posted = new_id(), new_id()
    content = json.dumps(DOWNLOADS[form](imported), indent=2)
    assert obagent(server, "import", "-", input=content).stdout == "Imported 2 spans.\n"
    assert server.send(DOWNLOADS[form](posted)) == {}
    query = f"SELECT agent, input_tokens FROM oa_run WHERE run_id IN {imported, posted}"
    wait_for(lambda: server.sql(query) == [{"agent": "shop", "input_tokens": 120}] * 2)


def test_the_sender_of_another_format_is_told_its_name(server):
    answer = server.request("POST", "/v1/traces", json=[{"traceId": new_id(), "id": "a1" * 8}])
    assert (answer.status, "Zipkin's JSON" in answer.json()["message"]) == (400, True)
