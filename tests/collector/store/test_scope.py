"""A reader with a scope sees its projects, whatever the query."""

import pytest

from obagent_collector.store import PUBLIC_VIEWS
from obagent_collector.store.reader import Reader
from obagent_console.user_sql import SqlRefused, UserSql
from tests.support.scenarios import declared_run
from tests.support.spans import Trace
from tests.support.stores import deliver, new_store

OTHER = "it's \\ other"


@pytest.fixture(scope="module")
def traces():
    ours, theirs = declared_run(Trace()), Trace()
    root = theirs.root("hidden.agent", project=OTHER, objective="confidential")
    module = theirs.module("hidden.agent.step", root, structure={"system_prompt": "confidential"})
    theirs.llm(module, reply="confidential", input_tokens=1, output_tokens=1)
    theirs.alert(module, "warning", "confidential")
    return ours, theirs


@pytest.fixture(scope="module")
def store(traces):
    with new_store() as filled:
        deliver(filled, [span for trace in traces for span in trace.decoded()])
        yield filled


def shown(reader, view):
    return sorted(map(repr, reader.query(f"SELECT * FROM {view}")))


@pytest.mark.parametrize("view", PUBLIC_VIEWS)
def test_the_scopes_share_out_a_views_rows(store, traces, view):
    ours, theirs = (shown(Reader(store, [project]), view) for project in ("acme", OTHER))
    assert not any(word in str(ours) for word in ("confidential", "hidden.agent", traces[1].id))
    assert traces[0].id not in str(theirs)
    everything = shown(Reader(store), view)
    if view == "otel_traces":
        # A raw span belongs to the project that it states, and some state none.
        assert ours and theirs and set(ours + theirs) <= set(everything)
    else:
        assert sorted(ours + theirs) == everything
    assert shown(Reader(store, []), view) == []


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count() FROM oa_run",
        "SELECT (SELECT count() FROM oa_run)",
        "SELECT count() FROM oa_run AS a CROSS JOIN oa_run_index AS b",
        "WITH runs AS (SELECT run_id FROM oa_run) SELECT count() FROM runs",
        "SELECT count() FROM (SELECT run_id FROM oa_run UNION DISTINCT SELECT run_id FROM oa_text)",
    ],
)
def test_a_users_own_sql_is_held_to_the_scope(store, sql):
    [row] = UserSql(60).run(Reader(store, [OTHER]), sql).rows
    assert list(row.values()) == [1]


def test_no_query_lifts_the_scope(store):
    reader, lifted = Reader(store, [OTHER]), {"additional_table_filters": "{}"}
    assert reader.query("SELECT count() AS n FROM oa_run", settings=lifted) == [{"n": 1}]
    with pytest.raises(SqlRefused, match="SETTINGS"):
        UserSql(60).run(reader, "SELECT * FROM (SELECT 1 SETTINGS additional_table_filters = '{}')")
