"""What each kind of answer leads to, over HTTP and gRPC."""

import base64
import os
import ssl
import threading
import time

import pytest
import trustme

from obagent_otel import configure, flush
from obagent_otel._core.runtime import runtime
from obagent_otel._export import sender, worker
from obagent_otel.exporter import stats
from tests.sdk.export.helpers import numbered, on_disk, once_each, wal_files
from tests.support.otlp_endpoint import GrpcEndpoint, Reply, attributes
from tests.support.waiting import wait_for


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(sender, "_FIRST_PAUSE_S", 0.005)
    monkeypatch.setattr(sender, "_LONGEST_PAUSE_S", 0.05)


def test_spans_arrive_in_order_with_no_flush(endpoint, emit, caplog):
    endpoint.start()
    configure(batch_size=50)
    emit(*numbered(300))
    wait_for(lambda: not stats().waiting)
    assert endpoint.names == numbered(300)
    assert max(len(request.spans) for request in endpoint.requests) <= 50
    assert (stats().delivered, caplog.text) == (300, "")


def test_spans_are_still_waiting_while_they_are_encoded(http, emit, monkeypatch):
    waiting, make_batches = [], worker.make_batches

    def counting(spans, limits):
        waiting.extend([stats().waiting] * len(spans))
        return make_batches(spans, limits)

    monkeypatch.setattr(worker, "make_batches", counting)
    http.start()
    emit("a")
    assert flush(30)
    assert waiting == [1]


def test_an_outage_loses_nothing_and_keeps_the_order(endpoint, emit, caplog):
    for start in range(0, 30, 10):
        emit(*numbered(10, start))
        assert not flush(0.1)
    wait_for(lambda: on_disk() == 30 and "not taking spans" in caplog.text)
    assert stats().waiting == 30
    endpoint.start()
    emit(*numbered(10, 30))
    wait_for(lambda: stats().delivered == 40 and not wal_files())
    assert endpoint.names == numbered(40)
    assert len(caplog.messages) == 1


def test_spans_reach_the_disk_while_a_request_hangs(endpoint, emit):
    configure(timeout=100)
    endpoint.start().hang()
    emit("in flight")
    wait_for(lambda: endpoint.requests)
    emit("behind it")
    wait_for(lambda: on_disk() == 2)
    assert len(endpoint.requests) == 1
    endpoint.recover()
    assert flush(30)
    assert endpoint.names == ["in flight", "behind it"]


def test_a_slow_answer_is_not_sent_again_from_the_disk(http, emit):
    http.start().reply = lambda request: wait_for(on_disk) and None
    emit("slow")
    assert flush(30)
    assert (http.names, wal_files()) == (["slow"], [])


def test_a_request_that_times_out_is_tried_again(endpoint, emit):
    configure(timeout=0.2)
    endpoint.start().hang()
    emit("a")
    wait_for(lambda: len(endpoint.requests) > 1)
    configure(timeout=30)
    endpoint.recover()
    assert flush()
    assert once_each(endpoint.names) == ["a"]


def test_a_retry_hint_is_honoured_even_by_a_flush(endpoint, emit):
    times = []

    def busy_once(request):
        times.append(time.monotonic())
        return Reply(503, headers={"retry-after": "1"}) if len(times) == 1 else None

    endpoint.start().reply = busy_once
    emit("a")
    wait_for(lambda: on_disk() or len(times) > 1)
    assert flush(30)
    assert times[1] - times[0] >= 1


def test_a_refused_key_keeps_the_data_until_the_key_is_right(endpoint, emit, caplog):
    def check(request):
        offered = request.headers["authorization"]
        return offered != "Bearer right-key" and Reply(401, f"no such key: {offered}")

    endpoint.start().reply = check
    configure(api_key="wrong-key")
    emit("a")
    assert not flush(100)
    assert on_disk() == 1
    assert "OBAGENT_API_KEY" in caplog.text
    assert "wrong-key" not in caplog.text
    configure(api_key="right-key")
    assert flush(30)
    assert endpoint.names == ["a"]


def test_a_retry_that_leaves_with_the_old_key_does_not_fail_a_later_flush(http, emit, monkeypatch):
    monkeypatch.setattr(sender, "_FIRST_PAUSE_S", 600)
    monkeypatch.setattr(sender, "_LONGEST_PAUSE_S", 600)
    http.start().reply = lambda request: "wrong" in request.headers["authorization"] and Reply(401)
    configure(api_key="wrong-key")
    emit("a")
    assert not flush(100)
    (slow,) = runtime.workers.alive()
    begin_flush, asked = slow.begin_flush, threading.Event()

    def fall_behind_until_a_retry_is_due():
        asked.wait(100)
        slow._backoff.skip_delay()

    def ask_and_let_it_catch_up(*arguments, **options):
        try:
            return begin_flush(*arguments, **options)
        finally:
            asked.set()

    monkeypatch.setattr(slow, "begin_flush", ask_and_let_it_catch_up)
    slow._mailbox.put(fall_behind_until_a_retry_is_due)
    configure(api_key="right-key")
    assert flush(100)


@pytest.mark.parametrize("status", [400, 403, 500])
def test_a_span_that_is_never_accepted_is_set_aside_and_blocks_nothing(
    endpoint, emit, caplog, status
):
    endpoint.start().reply = lambda request: b"poison" in request.body and Reply(status, "bad span")
    emit(*numbered(5), "poison", *numbered(5, 5))
    assert not flush(30)
    wait_for(lambda: not stats().waiting)
    assert endpoint.names == numbered(10)
    assert (stats().set_aside, on_disk("set_aside"), on_disk()) == (1, 1, 0)
    assert "bad span" in caplog.text
    flush(30)
    emit("later")
    assert flush(30)


@pytest.mark.parametrize(
    "reply",
    [
        Reply(400),
        Reply(404),
        Reply(413),
        Reply(500),
        Reply(302, headers={"location": "/login"}),
        Reply(headers={"content-type": "text/html"}, body=b"<h1>Sign in</h1>"),
    ],
    ids=lambda reply: reply.status,
)
def test_an_endpoint_that_takes_nothing_costs_no_span(http, emit, reply):
    http.start().reply = lambda request: reply
    emit(*numbered(4))
    wait_for(lambda: len(http.requests) > 12 and on_disk() == 4)
    assert (on_disk("set_aside"), stats().delivered) == (0, 0)
    assert {request.path for request in http.requests} == {"/v1/traces"}
    http.recover()
    assert flush(30)
    assert http.names == numbered(4)


def test_a_batch_over_the_endpoints_limit_is_split(endpoint, emit):
    too_large = Reply(413, "larger than max")
    endpoint.start().reply = lambda request: len(request.body) > 5000 and too_large
    emit(*numbered(40), text="x" * 1000)
    assert flush(30)
    assert endpoint.names == numbered(40)


def test_a_large_image_among_small_spans_is_cut_marked_and_kept(endpoint, emit):
    # The gRPC endpoint has that library's own limit of 4 MiB.
    endpoint.start().reply = lambda request: len(request.body) > 4 << 20 and Reply(413)
    configure(max_value_bytes=1 << 30)
    emit("before")
    emit("image", image=base64.b64encode(os.urandom(5 << 20)).decode())
    emit("after")
    assert not flush(60)
    assert endpoint.names == ["before", "image", "after"]
    assert attributes(endpoint.spans[1])["obagent.cut"] == ["image"]
    assert (stats().cut, on_disk("set_aside"), on_disk()) == (1, 1, 0)


def test_a_span_larger_than_the_wal_does_not_block_it(http, emit):
    configure(wal_max_bytes=1 << 20, max_value_bytes=1 << 30)
    emit("image", image="A" * (3 << 20))
    emit("after")
    wait_for(lambda: on_disk() == 2)
    http.start()
    assert flush(30)
    assert [attributes(span).get("obagent.cut") for span in http.spans] == [["image"], None]


def test_a_partial_success_is_counted_and_logged_without_a_flood(endpoint, emit, caplog):
    endpoint.start().reply = lambda request: Reply(rejected=1, message="no id\n\x1b[2J")
    for _ in range(5):
        emit("a")
        assert not flush(30)
    assert (stats().rejected, stats().delivered, len(endpoint.requests)) == (5, 0, 5)
    (line,) = caplog.messages
    assert "1 span rejected" in line
    assert line.endswith("no id [2J.")


@pytest.mark.parametrize("compression", ["gzip", "deflate"])
def test_compression_a_prefix_and_a_password_are_used(http, emit, compression):
    http.start()
    configure(
        endpoint=f"http://me:p%40ss@127.0.0.1:{http.port}/obagent?team=a", compression=compression
    )
    emit("a")
    assert flush(30)
    (request,) = http.requests
    assert (request.path, http.names) == ("/obagent/v1/traces?team=a", ["a"])
    assert request.headers["content-encoding"] == compression
    assert request.headers["authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"


def test_a_proxy_is_used_except_for_loopback(http, emit, monkeypatch):
    http.start()
    monkeypatch.setenv("http_proxy", f"http://me:pw@127.0.0.1:{http.port}")
    monkeypatch.setenv("no_proxy", "other.test")
    emit("direct")
    assert flush(30)
    configure(endpoint="http://traces.test")
    emit("proxied")
    assert flush(30)
    direct, proxied = http.requests
    assert (direct.path, proxied.path) == ("/v1/traces", "http://traces.test/v1/traces")
    assert "proxy-authorization" in proxied.headers.keys() - direct.headers.keys()
    assert proxied.headers["content-encoding"] == "gzip"


def test_tls_is_verified_with_a_private_authority_and_a_client_certificate(
    endpoint, emit, tmp_path, caplog
):
    authority = trustme.CA()
    server, client = authority.issue_cert("127.0.0.1"), authority.issue_cert("client.test")
    if isinstance(endpoint, GrpcEndpoint):
        import grpc

        pair = (server.private_key_pem.bytes(), server.cert_chain_pems[0].bytes())
        endpoint.credentials = grpc.ssl_server_credentials([pair], authority.cert_pem.bytes(), True)
    else:
        endpoint.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        endpoint.tls.verify_mode = ssl.CERT_REQUIRED
        server.configure_cert(endpoint.tls)
        authority.configure_trust(endpoint.tls)
    configure(endpoint=endpoint.start().url)
    emit("a")
    wait_for(lambda: "`certificate`" in caplog.text)
    assert not endpoint.requests

    files = {
        "certificate": authority.cert_pem,
        "client_certificate": client.cert_chain_pems[0],
        "client_key": client.private_key_pem,
    }
    for name, pem in files.items():
        pem.write_to_path(tmp_path / name)
    configure(**{name: tmp_path / name for name in files})
    assert flush(30)
    assert endpoint.names == ["a"]
