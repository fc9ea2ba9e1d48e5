"""The run's pages on an app of their own, which lets a test choose the prefix and the clock."""

import html
import re
import time

import pytest

from obagent_collector.metadata import Metadata, MetadataError
from obagent_console.web.assets import static_path
from tests.console.runs.bare_console import PREFIX, bare_console
from tests.console.runs.samples import GRAPH, numbered, support_run
from tests.support.spans import Trace, decoded, message
from tests.support.stores import deliver, new_store


@pytest.fixture(scope="module")
def store():
    with new_store() as empty:
        yield empty


@pytest.fixture(scope="module")
def client(store, tmp_path_factory):
    return bare_console(store, tmp_path_factory.mktemp("metadata"), headers={"Accept": "text/html"})


def addresses(page):
    found = re.findall(r' (?:href|src|action|data-url|data-revision-url)="([^"#][^"]*)"', page)
    return {html.unescape(address) for address in found}


@pytest.mark.slow
def test_every_address_on_a_run_page_lies_under_the_prefix_and_answers(store, client):
    trace = support_run()
    deliver(store, trace.decoded())
    written = addresses(client.get(f"{PREFIX}/runs/{trace.id}").text)
    assert [address for address in written if not address.startswith(f"{PREFIX}/")] == []
    one_of_each = {re.sub(r"[0-9a-f]{16,}|acme[.\w]+", "", address): address for address in written}
    assert len(one_of_each) > 20
    for address in filter(re.compile("/runs/|/static/").search, one_of_each.values()):
        assert client.get(address).status_code == 200, address


def test_only_static_files_are_served_and_may_be_kept(client):
    folder = PREFIX + static_path()
    both = client.get(f"{folder}/css/tokens+base.css")
    assert both.text == "".join(
        client.get(f"{folder}/css/{n}.css").text for n in ("tokens", "base")
    )
    assert "immutable" in both.headers["cache-control"]
    for name in ("css/tokens+absent.css", "css/", "%2e%2e/app.py"):
        assert client.get(f"{folder}/{name}").status_code == 404


def test_a_silent_run_is_lost_until_more_arrives(store, client):
    trace = Trace()
    root = trace.root()
    store.write(decoded([trace.marker(root)]), received_ms=int(time.time() - 120) * 1000)
    page = client.get(f"{PREFIX}/runs/{trace.id}").text
    assert "Nothing has arrived from this run for over a minute." in page
    assert "Never arrived" in page
    store.write(decoded([trace.marker(root, revision=1)]))
    assert 'data-status="running"' in client.get(f"{PREFIX}/runs/{trace.id}").text


def test_the_timeline_of_a_killed_run_shows_how_long_its_tool_hung(store, client):
    trace = Trace()
    root = trace.root(start=0)
    markers = [trace.marker(trace.tool("hang", root, start=1)), trace.marker(root, 3, start=41)]
    store.write(decoded(markers), received_ms=int(time.time() - 120) * 1000)
    page = client.get(f"{PREFIX}/runs/{trace.id}?view=timeline").text
    assert re.findall(r'≥ (\S+) s<.*?<rect x="(\d+).*?width="(\d+)', page, re.S) == [
        ("41.0", "0", "100"),
        ("40.0", "2", "97"),
    ]


def test_a_nested_run_and_the_run_that_started_it_link_to_each_other(store, client):
    trace, inner_id = Trace(), "c" * 32
    root = trace.root()
    links = {"parent_run_id": trace.id, "parent_inst_id": root.id}
    trace.root("acme.helper", parent=root, run_id=inner_id, **links)
    deliver(store, trace.decoded())
    assert f"{PREFIX}/runs/{inner_id}" in addresses(client.get(f"{PREFIX}/runs/{trace.id}").text)
    back = f"{PREFIX}/runs/{trace.id}?select={root.id}"
    assert back in addresses(client.get(f"{PREFIX}/runs/{inner_id}").text)


@pytest.mark.slow
def test_an_observed_graph_is_drawn_only_for_the_run_that_sent_it(store, client):
    pages = []
    for display in ({"graph": GRAPH}, None):
        trace = Trace()
        trace.module("acme.support.graph", trace.root(), declared=False, display=display)
        deliver(store, trace.decoded())
        pages.append(client.get(f"{PREFIX}/runs/{trace.id}").text)
    assert ["escalate" in page for page in pages] == [True, False]
    assert "Graph as observed" in pages[0]


def test_a_failed_run_names_the_error_that_ended_it_and_not_one_that_was_handled(store, client):
    trace = Trace()
    root = trace.root(error="the card was declined")
    trace.tool("look_up", root, error="timed out")
    pay = trace.module("acme.support.pay", root, error="the card was declined")
    charge = trace.tool("charge", pay, error="the card was declined")
    deliver(store, trace.decoded())
    page = client.get(f"{PREFIX}/runs/{trace.id}").text
    said, target = re.search(r'Failed\.</strong>([^<]*)<a [^>]*data-select="(\w+)"', page).groups()
    assert (said.strip(), target) == ("ValueError: the card was declined", charge.id)


def test_an_undeclared_agents_nodes_are_a_line_each_that_names_the_tool(store, client):
    trace, asked = Trace(), [message("system", "Be brief."), message("user", "Rain?")]
    agent = trace.module("acme.support.a", trace.root(), declared=False, variant="v")
    model = trace.module("acme.support.a.model", agent, declared=False, variant="v")
    trace.llm(model, messages=asked)
    tools = trace.module("acme.support.a.tools", agent, declared=False)
    trace.tool("get_weather", tools, {"city": "Oslo"}, "wet")
    deliver(store, trace.decoded())
    page = client.get(f"{PREFIX}/runs/{trace.id}").text
    assert [f'data-box="{box.id}" open' in page for box in (agent, model)] == [True, False]
    assert re.search(r'box-title">get_weather<.*?box-preview">\(city: Oslo\) → wet', page, re.S)


def test_a_box_counts_the_alerts_that_it_holds(store, client):
    trace = Trace()
    root = trace.root()
    for count in (1, 0, 2):
        step = trace.module("acme.support.step", root)
        for _ in range(count):
            trace.alert(step, "warning", "Slow.")
    deliver(store, trace.decoded())
    page = client.get(f"{PREFIX}/runs/{trace.id}").text
    assert re.findall(r">(\d) alerts?<", page) == ["3", "1", "2"]


def test_a_modules_instances_are_told_apart_by_their_last_messages(store, client):
    for topic in ("ferries", "trains"):
        trace = Trace()
        chat = trace.module(
            "acme.support.chat", trace.root(), {"obagent.payload.scope": "s"},
            slots={"messages": {"obagent.messages": "0-1"}},
            output={"messages": {"obagent.messages": "0-2"}, "lost": {"obagent.messages": "9"}},
        )  # fmt: skip
        context = {"0": message("system", "Be brief."), "1": message("user", f"Any {topic}?")}
        trace.llm(chat, numbered("s", "0-1", context, "2"), reply=f"No {topic}.")
        deliver(store, trace.decoded())
    page = client.get(f"{PREFIX}/modules/acme.support.chat").text
    assert re.findall(r'class="gist"><span>([^<]*)', page) == [
        "Any trains?", "messages: No trains., lost: …",
        "Any ferries?", "messages: No ferries., lost: …",
    ]  # fmt: skip


def test_a_model_call_or_an_embedding_that_was_not_seen_is_marked_with_the_fix(store, client):
    trace = Trace()
    root = trace.root()
    for key in ("acme.support.silent", "acme.support.heard"):
        module = trace.module(key, root, kind="llm", declared=True)
    trace.llm(module)
    retrieval = {"gen_ai.operation.name": "retrieval", "obagent.embedding.uncounted": True}
    trace.placed("retrieval shelf", root, retrieval)
    deliver(store, trace.decoded())
    page = client.get(f"{PREFIX}/runs/{trace.id}").text
    assert (page.count("no model call seen"), page.count("embedding not counted")) == (1, 1)
    assert page.count("obagent_otel.instrument()") == 2


@pytest.mark.parametrize(("accept", "start"), [("text/html", "<!doctype"), ("*/*", '{"detail"')])
def test_a_metadata_database_that_is_down_gives_a_page_or_json(client, monkeypatch, accept, start):
    def down(*_):
        raise MetadataError("disk I/O error")

    monkeypatch.setattr(Metadata, "reading", down)
    answer = client.get(f"{PREFIX}/scores", headers={"Accept": accept})
    assert (answer.status_code, answer.text.lstrip().startswith(start)) == (503, True)
    assert "The metadata database is down" in answer.text
