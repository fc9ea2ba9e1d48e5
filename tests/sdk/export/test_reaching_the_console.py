"""Commands go the way that spans go: through the same proxy, with the same certificates."""

import ssl

import pytest
import trustme

from obagent_evals.client import ConsoleClient, ConsoleError
from obagent_otel import AnnotationError, annotate, configure
from tests.support.otlp_endpoint import Reply
from tests.support.waiting import wait_for


@pytest.fixture
def console(http, monkeypatch):
    http.reply = lambda request: Reply(body=b"[42]")
    monkeypatch.setenv("no_proxy", "other.test")
    return http


def ask(url=None):
    return ConsoleClient(url).post_json("/api/sql", {})


def test_a_proxy_is_used_except_for_loopback(console, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://me:pw@127.0.0.1:{console.start().port}")
    assert ask() == ask("http://traces.test") == [42]
    direct, proxied = console.requests
    assert (direct.path, proxied.path) == ("/api/sql", "http://traces.test/api/sql")
    assert "proxy-authorization" in proxied.headers.keys() - direct.headers.keys()


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_proxy_that_does_not_work_is_named_without_its_password(console, monkeypatch, scheme):
    monkeypatch.setenv("http_proxy", f"{scheme}://me:hunter2@127.0.0.1:{console.port}")
    with pytest.raises(ConsoleError, match=r"The proxy for .* NO_PROXY") as caught:
        ask("http://traces.test")
    assert "hunter2" not in caught.value.message


@pytest.mark.parametrize(
    "proxy", ["socks5://me:hunter2@127.0.0.1", "http://me:hunter2@127.0.0.1:x"]
)
def test_an_unusable_proxy_is_told_in_each_callers_own_way(
    console, emit, monkeypatch, caplog, proxy
):
    monkeypatch.setenv("http_proxy", proxy)
    configure(endpoint="http://traces.test")
    with pytest.raises(AnnotationError, match="The proxy for"):
        annotate("0" * 31 + "1", "helpful", 1)
    emit("a")
    wait_for(lambda: "the proxy failed" in caplog.text)
    assert "hunter2" not in caplog.text


def test_the_client_certificate_is_shown(console, tmp_path):
    authority = trustme.CA()
    console.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    console.tls.verify_mode = ssl.CERT_REQUIRED
    authority.issue_cert("127.0.0.1").configure_cert(console.tls)
    authority.configure_trust(console.tls)
    authority.cert_pem.write_to_path(tmp_path / "authority")
    client = authority.issue_cert("client.test")
    client.private_key_and_cert_chain_pem.write_to_path(tmp_path / "client")

    configure(endpoint=console.start().url, certificate=tmp_path / "authority")
    with pytest.raises(ConsoleError):
        ask()
    configure(client_certificate=tmp_path / "client")
    assert ask() == [42]
