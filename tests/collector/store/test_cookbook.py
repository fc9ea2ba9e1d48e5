import json
import re

import pytest

from obagent_collector.store import PUBLIC_VIEWS
from obagent_collector.store.cookbook import recipes
from tests.support.needs import ROOT
from tests.support.scenarios import declared_run
from tests.support.spans import Trace
from tests.support.stores import deliver, new_store, pick

PLAN, JUDGE = "acme.support.plan", "acme.support.judge"
EXPECTED = {
    "recent_runs": (("status", "input_tokens"), [("success", 114)]),
    "costliest_modules": (("module_key",), ["acme.support", PLAN, JUDGE]),
    "success_by_version": (("module_key", "success_rate"), [(JUDGE, 0.5), (PLAN, None)]),
    "latency_by_module": (("p50_ms",), [9000, 2000, 1000]),
    "slowest_branch": (("branches", "slowest", "slowest_ms"), [(2, "b", 3000)]),
    "tool_failures": (("tool", "failures", "last_error"), [("search", 1, "no route")]),
    "rows_of_a_task": (("name",), ["plan", "search"]),
    "cost_by_day_and_model": (("model",), ["gpt-4o-mini"]),
    "context_of_a_call": (("position", "role"), [(0, "user")]),
    "inputs_of_failures": (("slot_key", "slot_value"), [("draft", '"b"')]),
    "scores_by_version": (("module_key", "name", "mean"), [(PLAN, "correct", 1)]),
    "search": (("places",), [2]),
}
PAGE = ROOT / "docs" / "reference" / "sql.md"


@pytest.fixture(scope="module")
def one_run():
    with new_store() as store:
        deliver(store, declared_run(Trace()).decoded())
        yield store


@pytest.mark.parametrize("recipe", recipes(), ids=lambda recipe: recipe.name)
def test_a_recipe_gives_its_answer_and_is_in_the_manual(one_run, recipe):
    columns, expected = EXPECTED[recipe.name]
    assert pick(one_run.query(recipe.sql), *columns) == expected
    assert f"### {recipe.title}\n\n```sql\n{recipe.sql}\n```" in PAGE.read_text(encoding="utf-8")


def test_every_query_in_the_manual_runs(one_run):
    queries = re.findall(r"```sql\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    assert len(queries) > len(EXPECTED) == len(recipes())
    for sql in queries:
        one_run.query(sql)


def test_the_manual_names_every_public_view_and_column(one_run):
    page = PAGE.read_text(encoding="utf-8")
    views = "SELECT name FROM system.tables WHERE database = currentDatabase() AND name LIKE 'o%'"
    assert set(pick(one_run.query(views), "name")) == set(PUBLIC_VIEWS)
    for view in PUBLIC_VIEWS:
        columns = pick(one_run.query(f"DESCRIBE {view}"), "name") if view.startswith("oa_") else []
        assert [name for name in (view, *columns) if f"`{name}`" not in page] == []


def test_the_manuals_query_resolves_a_reference_to_messages(store):
    section = PAGE.read_text(encoding="utf-8").partition("## Messages by number")[2]
    sql = re.search(r"```sql\n(.*?)```", section, re.DOTALL)[1]
    trace = Trace()
    items = json.dumps({number: {"role": "user", "n": number} for number in range(5)})
    numbered = {"obagent.payload.scope": "s", "obagent.payload.items": items}
    trace.root(attributes=numbered, output={"messages": {"obagent.messages": "0-1,3"}})
    store.write(trace.decoded())
    found = store.query(re.sub("[0-9a-f]{32}", trace.id, sql))
    assert sorted(json.loads(payload)["n"] for payload in pick(found, "payload")) == [0, 1, 3]
