"""An error quotes the row that caused it, so a user's query must never meet another's row."""

from contextlib import ExitStack

import pytest

from obagent_collector.store import PUBLIC_VIEWS
from obagent_collector.store.reader import Reader
from obagent_console.user_sql import SqlRefused, UserSql
from tests.console.accounts.test_projects_apart import add_run
from tests.support.clickhouse import Cluster
from tests.support.spans import Trace
from tests.support.stores import deliver, new_store

pytestmark = pytest.mark.slow
THEIR_TRACE = "7" * 32


@pytest.fixture(params=["embedded", "two shards"])
def store(request, tmp_path):
    with ExitStack() as stack:
        if request.param == "embedded":
            filled = stack.enter_context(new_store())
        else:
            cluster = stack.enter_context(Cluster(tmp_path, shards=2))
            filled = stack.enter_context(cluster.store("scoped"))
            filled.migrate()
        traces = [Trace(THEIR_TRACE), *(Trace(digit * 32) for digit in "1234abcd")]
        for trace in traces:
            add_run(trace, *(("theirs", "x7777777") if trace is traces[0] else ("ours", "plain")))
        deliver(filled, [span for trace in traces for span in trace.decoded()])
        yield filled


def test_a_condition_that_fails_only_on_another_projects_rows_never_fails(store):
    user_sql, quoted = UserSql(120), 0
    for view in PUBLIC_VIEWS:
        columns = {row["name"] for row in store.query(f"DESCRIBE {view}")}
        for column in sorted(columns & {"trace_id", "TraceId", "module_key"}):
            failing = f"toInt64(if(position({column}, '7777777') > 0, concat('x', {column}), '1'))"
            sql = f"SELECT count() FROM {view} WHERE {failing} = 1"
            user_sql.run(Reader(store, ["ours"]), sql)
            try:
                user_sql.run(Reader(store, ["theirs"]), sql)
            except SqlRefused as refusal:
                quoted += "Cannot parse string" in str(refusal)
    assert quoted > 10
    with pytest.raises(SqlRefused) as refused:
        sql = "SELECT count() FROM oa_run PREWHERE toInt64(concat('x', trace_id)) = 1"
        user_sql.run(Reader(store, ["nobody's"]), sql)
    assert "Cannot parse" not in str(refused.value)
