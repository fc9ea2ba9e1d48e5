import base64
import json
import re
from urllib.parse import urlsplit

import grpc
import pytest
import urllib3

from tests.collector.server.tls_proxy import tls_proxy
from tests.collector.server.traffic import PROTOBUF, new_id, run_bytes, send_grpc, stored
from tests.support.browser import browser, page  # noqa: F401
from tests.support.server import Server
from tests.support.waiting import free_port

API_KEY, CONSOLE_KEY = "send-0123456789abcdef", "read-0123456789abcdef"
NEXT_CONSOLE_KEY = "next-0123456789abcdef"
QUERY = {"sql": "SELECT 1"}
PAGE = {"Accept": "text/html"}


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    with tls_proxy(tmp_path_factory.mktemp("tls"), "/tools/obagent") as running:
        yield running


@pytest.fixture(scope="module")
def keyed(proxy):
    flags = ("--public-url", proxy.url, "--log-level", "debug")
    both = {"OBAGENT_CONSOLE_KEY": f"{CONSOLE_KEY}, {NEXT_CONSOLE_KEY}"}
    with Server(*flags, api_key=API_KEY, console_key=CONSOLE_KEY, env=both) as running:
        proxy.upstream = urlsplit(running.url).netloc
        yield running


@pytest.fixture
def browse(proxy, keyed):
    pool = urllib3.PoolManager(ca_certs=str(proxy.certificate), retries=False, timeout=60)

    def request(path, form=None, **headers):
        url = proxy.origin + path
        if form is None:
            return pool.request("GET", url, headers=PAGE | headers, redirect=False)
        headers = {"Origin": proxy.origin} | headers
        return pool.request_encode_body("POST", url, form, headers, False, redirect=False)

    return request


def sign_in(browse, key=CONSOLE_KEY, wanted=""):
    return browse("/tools/obagent/login", {"key": key, "next": wanted})


def cookie_of(answer):
    return answer.headers["Set-Cookie"].partition(";")[0]


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:1234", 200),
        ("[::1]:8931", 200),
        ("rebound.example", 403),
        ("localhost.example", 403),
        ("127.0.0.1.example:8931", 403),
        ("[", 403),
    ],
)
def test_with_no_key_only_loopback_names_are_answered(server, host, status):
    headers = PROTOBUF | {"Host": host}
    for method, path in [("GET", "/api/runs"), ("GET", "/metrics"), ("POST", "/v1/traces")]:
        assert server.request(method, path, headers=headers).status == status
    assert server.request("GET", "/healthz", headers=headers).status == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_a_page_of_another_origin_cannot_write_anywhere(server, headers):
    for path in ("/v1/traces", "/api/sql", "/api/delete", "/api/import", "/any/later/route"):
        assert server.request("POST", path, headers=PROTOBUF | headers).status == 403


def test_another_site_may_link_to_a_page_but_not_fetch_it(server):
    def status(destination):
        headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": destination}
        return server.request("GET", "/", headers=headers).status

    assert (status("document"), status("script"), status("iframe")) == (200, 403, 403)
    own = {"Origin": server.url}
    assert server.request("POST", "/api/sql", json=QUERY, headers=own).status == 200


def test_a_body_that_is_not_spans_is_small(server):
    assert server.request("POST", "/api/sql", body=bytes(2**20 + 1)).status == 413


@pytest.mark.parametrize("key", ["", "wrong", API_KEY[:-1], "é", CONSOLE_KEY])
def test_spans_need_the_ingest_key(keyed, key):
    body = run_bytes(trace_id := new_id())
    for url in (keyed.url, keyed.otlp_http_url):
        answer = keyed.request("POST", f"{url}/v1/traces", key=key, headers=PROTOBUF, body=body)
        assert answer.status == 401 and b"OBAGENT_API_KEY" in answer.data
    with pytest.raises(grpc.RpcError) as refusal:
        send_grpc(keyed, body, key=key if key.isascii() else "e")
    assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED
    assert stored(keyed, trace_id) == 0


def test_the_ingest_key_is_taken_as_each_exporter_sends_it(keyed):
    basic = base64.b64encode(f"public:{API_KEY}".encode()).decode()
    for header in ({"Authorization": f"Basic {basic}"}, {"X-Api-Key": API_KEY}):
        assert keyed.request("POST", "/v1/traces", key="", headers=PROTOBUF | header).status == 200
    send_grpc(keyed, run_bytes(trace_id := new_id()), key=API_KEY)
    assert stored(keyed, trace_id) == 2


def test_no_route_of_the_console_opens_without_its_key(keyed):
    documented = keyed.get_json("/api/openapi.json")["paths"]
    routes = [(method.upper(), path) for path in documented for method in documented[path]]
    assert ("POST", "/api/delete") in routes
    for method, path in [*routes, ("GET", "/"), ("GET", "/api/openapi.json")]:
        for key in ("", API_KEY):
            assert keyed.request(method, path, key=key).status == 401, path
    assert keyed.request("GET", "/static/../api/runs", key="").status in (401, 404)


def test_health_is_open_and_metrics_take_either_key(keyed):
    assert keyed.request("GET", "/healthz", key="").status == 200
    statuses = [keyed.request("GET", "/metrics", key=k).status for k in ("", API_KEY, CONSOLE_KEY)]
    assert statuses == [401, 200, 200]


@pytest.mark.slow
@pytest.mark.parametrize("rewrites", [True, False], ids=["prefix-cut", "prefix-kept"])
def test_a_reader_signs_in_behind_a_tls_proxy_under_a_prefix(proxy, keyed, browse, rewrites):
    proxy.rewrites = rewrites
    keyed.send(run_bytes(run_id := new_id()))
    login = browse(f"/tools/obagent/runs/{run_id}?lang=en").headers["Location"]
    wanted = re.search(r'name="next" value="(.*?)"', browse(login).data.decode())[1]
    answer = sign_in(browse, wanted=wanted)
    assert answer.headers["Location"] == f"/tools/obagent/runs/{run_id}?lang=en"
    attributes = set(answer.headers["Set-Cookie"].split("; "))
    assert {"HttpOnly", "Secure", "SameSite=lax", "Path=/tools/obagent"} <= attributes
    assert CONSOLE_KEY not in answer.headers["Set-Cookie"]

    cookie = cookie_of(answer)
    shown = [browse(path, Cookie=cookie) for path in ("/tools/obagent", answer.headers["Location"])]
    html = "".join(each.data.decode() for each in shown)
    links = set(re.findall(r'(?:href|src)="(/[^"#]*)', html.replace("&amp;", "&")))
    assert run_id in html and len(links) > 5
    assert [link for link in links if browse(link, Cookie=cookie).status >= 400] == []
    assert browse("/tools/obagent/api/sql", QUERY, Cookie=cookie).status == 200
    forged = browse("/tools/obagent/api/sql", QUERY, Cookie=cookie, Origin="https://other.example")
    assert forged.status == 403
    assert "Max-Age=0" in browse("/tools/obagent/logout", {}, Cookie=cookie).headers["Set-Cookie"]


def test_the_sign_in_page_has_its_styles_and_refuses_other_keys(browse):
    answer = sign_in(browse, API_KEY)
    assert answer.status == 401 and "Set-Cookie" not in answer.headers
    stylesheet = re.search(r'href="([^"]*login\.css)"', answer.data.decode())[1]
    assert browse(stylesheet).status == 200


@pytest.mark.slow
def test_in_a_real_browser_the_session_serves_the_console_and_no_other_page(keyed, page):  # noqa: F811
    keyed.send(run_bytes(run_id := new_id()))
    page.goto(f"{keyed.url}/runs/{run_id}")
    page.get_by_label("Console key").fill(CONSOLE_KEY)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url(f"{keyed.url}/tools/obagent/runs/{run_id}")

    def delete_from_this_page():
        script = """([url, body]) => fetch(url, {
            method: "POST", body, credentials: "include",
            mode: new URL(url).origin === location.origin ? "cors" : "no-cors",
            headers: {"Content-Type": "application/json"}}).catch(() => {})"""
        url = f"{keyed.url}/tools/obagent/api/delete"
        with page.expect_response(url) as answer:
            page.evaluate(script, [url, json.dumps({"run_id": run_id})])
        return answer.value.status

    # Another port is another origin, and browsers send it the same cookies.
    page.goto(f"{keyed.otlp_http_url}/healthz")
    assert (delete_from_this_page(), stored(keyed, run_id)) == (403, 2)
    page.goto(f"{keyed.url}/tools/obagent/")
    assert (delete_from_this_page(), stored(keyed, run_id)) == (200, 0)


def test_a_cookie_works_for_either_key_unless_it_was_changed(browse):
    for key in (CONSOLE_KEY, NEXT_CONSOLE_KEY):
        cookie = cookie_of(sign_in(browse, key))
        assert browse("/tools/obagent/api/runs", Cookie=cookie).status == 200
        changed = cookie + "x"
        assert browse("/tools/obagent/api/runs", Cookie=changed).status == 401


@pytest.mark.parametrize("wanted", ["//other.example", "https://other.example", "/\\o", "/\t/o"])
def test_signing_in_never_leads_to_another_site(browse, wanted):
    assert sign_in(browse, wanted=wanted).headers["Location"] == "/tools/obagent/"


@pytest.mark.slow
def test_commands_work_through_the_proxy_and_name_what_is_wrong(proxy, keyed):
    def sql(**changes):
        env = {"OBAGENT_ENDPOINT": proxy.url, "OBAGENT_CERTIFICATE": str(proxy.certificate)}
        result = keyed.obagent("sql", "SELECT 41 + 1", env=env | changes)
        assert result.returncode == (2 if changes else 0)
        return result.stdout + result.stderr

    assert "42" in sql()
    assert "OBAGENT_CERTIFICATE" in sql(OBAGENT_CERTIFICATE="")
    assert "needs a key" in sql(OBAGENT_CONSOLE_KEY="")
    assert "refused the key" in sql(OBAGENT_CONSOLE_KEY=API_KEY)
    assert "not as obagent does" in sql(OBAGENT_CONSOLE_URL=proxy.origin)
    assert "Invalid value" in sql(OBAGENT_CONSOLE_URL="htp://localhost")
    assert "Cannot reach" in sql(OBAGENT_CONSOLE_URL=f"127.0.0.1:{free_port()}")


def test_no_key_reaches_the_log(keyed, browse):
    keyed.send(run_bytes(new_id()))
    keyed.request("POST", f"/v1/traces?key={API_KEY}", key=CONSOLE_KEY, headers=PROTOBUF)
    sign_in(browse, API_KEY)
    assert "Refused a request" in keyed.log and "wrong key" in keyed.log
    assert "0123456789abcde" not in keyed.log
