import csv
import io
import json
import os
import pty
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from obagent_collector.store import PUBLIC_VIEWS, cookbook
from tests.collector.server.traffic import new_id, run_bytes
from tests.support.server import OBAGENT


def ask(server, sql, **more):
    return server.request("POST", "/api/sql", json={"sql": sql, **more})


def refusal(server, sql):
    answer = ask(server, sql)
    assert answer.status == 400, answer.data
    return answer.json()["detail"]


def values(server, sql):
    return [list(row.values()) for row in server.sql(sql)]


@pytest.fixture(scope="module")
def run_id(server):
    server.send(run_bytes(trace_id := new_id(), steps=3))
    return trace_id


@pytest.fixture(scope="module")
def secret(tmp_path_factory):
    path = tmp_path_factory.mktemp("private") / "secret.csv"
    path.write_text("swordfish")
    return path


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("select 1;", [[1]]),
        ("\ufeff-- it's; fine\r\nSELECT /* file('x') */ 1 ; -- end", [[1]]),
        ("SELECT 'a; DROP TABLE x', 'file(1)', $$it's$$", [["a; DROP TABLE x", "file(1)", "it's"]]),
        (r"SELECT '%s {a} 100%', 'a\nb\\', hex('\xff')", [["%s {a} 100%", "a\nb\\", "FF"]]),
        ("SELECT 'x INTO OUTFILE y FORMAT CSV SETTINGS z = 1' != ''", [[1]]),
        ('SELECT 1 AS "运行 数", 2 AS `a, b (c)`', [[1, 2]]),
        ("WITH spans AS (SELECT * FROM oa_flow_node WHERE RUN) SELECT count() FROM spans", [[3]]),
        ("WITH a AS (SELECT 1 AS n UNION ALL SELECT 2) SELECT sum(n) FROM a WHERE n IN a", [[3]]),
        (
            "WITH RECURSIVE t AS (SELECT 1 n UNION ALL SELECT n + 1 FROM t WHERE n < 4)"
            " SELECT sum(n) FROM t",
            [[10]],
        ),
        (
            "SELECT i.module_key, COUNT(*), countIf(n.seq > 0), count(DISTINCT n.seq)"
            " FROM obagent.oa_flow_node n JOIN oa_module_inst AS i ON i.inst_id = n.callee_inst_id"
            " AND i.run_id = n.run_id WHERE n.RUN GROUP BY 1 HAVING count() > 1",
            [["test.step", 3, 2, 3]],
        ),
        (
            "SELECT seq, sum(seq) OVER w, row_number() OVER (ORDER BY seq DESC), lag(seq) OVER w"
            " FROM oa_flow_node WHERE RUN WINDOW w AS (ORDER BY seq) QUALIFY seq = 2",
            [[2, 3, 1, 1]],
        ),
        ("SELECT arrayMap(x -> x * 2, [1, 2]), arrayMap(toString, [1])", [[[2, 4], ["1"]]]),
        ("SELECT * APPLY sum APPLY (x -> x + 1) FROM numbers(3)", [[4]]),
        (
            "SELECT t.* EXCEPT a REPLACE (b + 1 AS b), COLUMNS('^a') FROM (SELECT 1 a, 2 b) t",
            [[3, 1]],
        ),
        ("SELECT COLUMNS(a), t.COLUMNS('b') FROM (SELECT 1 a, 2 b) t", [[1, 2]]),
        ("SELECT x FROM (SELECT [1, 2] AS a) ARRAY JOIN a AS x ORDER BY x DESC LIMIT 1", [[2]]),
        ("SELECT quantileIf(0.5)(number, number > 0), median(number) FROM numbers(4)", [[2, 1.5]]),
        (
            "SELECT CASE 1 WHEN 1 THEN 'a' END, 1::String, CAST(2 AS Nullable(Int8))",
            [["a", "1", 2]],
        ),
        ("SELECT now() - INTERVAL 1 DAY < now(), EXTRACT(YEAR FROM toDate(0))", [[1, 1970]]),
        ("SELECT EXISTS (SELECT 1), 2 > ALL (SELECT 1), 1 BETWEEN 0 AND 2", [[1, 1, 1]]),
        ("SELECT 1 IS NOT DISTINCT FROM 1, 'a' ILIKE 'A', (1, 2).2, NOT 1 IN (2)", [[1, 1, 2, 1]]),
        ("SELECT 1 INTERSECT SELECT 1 EXCEPT SELECT 2", [[1]]),
        ("(SELECT 1) UNION DISTINCT (SELECT 1)", [[1]]),
        ("SELECT count() FROM numbers(2) GROUP BY number WITH TOTALS", [[1], [1], [2]]),
        (
            "SELECT grouping(number) g FROM numbers(1) GROUP BY ROLLUP(number) ORDER BY g",
            [[0], [1]],
        ),
        (
            "SELECT 0 AS n, 5 AS v ORDER BY n WITH FILL TO 2 INTERPOLATE (v AS v + 1)",
            [[0, 5], [1, 6]],
        ),
        ("SELECT * FROM values('n UInt8', 7)", [[7]]),
        (
            "SELECT 'a.b' AS file, 1 AS user, 2 AS version, upper(file), substring(file, 1, 1)"
            " WHERE file != '' AND user = 1 GROUP BY file, user, version",
            [["a.b", 1, 2, "A.B", "a"]],
        ),
        (
            "SELECT JSONExtractString(output), formatReadableSize(1024)"
            " FROM oa_module_inst WHERE RUN LIMIT 1 BY run_id",
            [["北京 ☀", "1.00 KiB"]],
        ),
    ],
)
def test_ordinary_analytic_sql_works(server, run_id, sql, expected):
    assert values(server, sql.replace("RUN", f"run_id = '{run_id}'")) == expected


def test_every_public_view_and_recipe_can_be_queried(server):
    for sql in [f"SELECT * FROM {view} LIMIT 0" for view in PUBLIC_VIEWS]:
        assert ask(server, sql).json()["columns"]
    for recipe in cookbook.recipes():
        assert ask(server, recipe.sql).json().get("columns"), recipe.name


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("", "empty"),
        ("SELEC 1", "Syntax error"),
        ("SELECT nothing FROM oa_run", "nothing"),
        ("SELECT nothing(1) + unheardOf(1)", "unheardOf does not exist"),
        ("DROP VIEW oa_run", "Only a SELECT"),
        ("SET readonly = 0", "Only a SELECT"),
        ("EXPLAIN SELECT 1", "Only a SELECT"),
        ("INSERT INTO FUNCTION file('WRITTEN') SELECT 1", "Only a SELECT"),
        ("WITH 1 AS n INSERT INTO FUNCTION file('WRITTEN') SELECT n", "SELECT"),
        ("SELECT 1; SELECT 2 INTO OUTFILE 'WRITTEN'", "Multi-statements"),
        ("SELECT 1) INTO OUTFILE 'WRITTEN' --", "Syntax error"),
        ("SELECT 1 INTO OUTFILE 'WRITTEN'", "INTO OUTFILE"),
        ("SELECT 1 FORMAT CSV", "FORMAT"),
        ("SELECT 1 SETTINGS max_execution_time = 0", "SETTINGS"),
        ("SELECT * APPLY (x -> (SELECT 1 SETTINGS max_threads = 9)) FROM numbers(1)", "SETTINGS"),
        ("SELECT file('SECRET')", "function file is not allowed"),
        ("SELECT `\\x66ile`('SECRET')", "function file is not allowed"),
        ("SELECT arrayMap(file, ['SECRET'])", "could stand for the function"),
        ("WITH file AS f SELECT arrayMap(f, ['SECRET'])", "could stand for the function"),
        ("SELECT * APPLY file FROM (SELECT 'SECRET')", "function file"),
        ("SELECT * APPLY (p -> arrayMap(file, [p])) FROM (SELECT 'SECRET')", "could stand for"),
        ("SELECT count() OVER (ORDER BY file('SECRET'))", "function file"),
        ("SELECT * FROM file('SECRET')", "table function file"),
        ("SELECT * FROM numbers(length(file('SECRET')))", "function file"),
        ("SELECT 'swordfish' IN file('SECRET')", "function file"),
        ("SELECT * FROM 'SECRET'", "There is no view"),
        ("SELECT * FROM default.`SECRET`", "outside the database"),
        ("SELECT * FROM url('OWN_URL/healthz', 'RawBLOB')", "table function url"),
        ("SELECT * FROM merge('system', '^one$')", "table function merge"),
        ("SELECT * FROM view(SELECT 1)", "table function view"),
        ("SELECT * FROM (EXPLAIN SELECT 1)", "not allowed"),
        ("SELECT * FROM system.users", "outside the database"),
        ("SELECT * FROM information_schema.tables", "outside the database"),
        ("SELECT 0 IN system.users", "outside the database"),
        ("WITH system.users AS t SELECT 0 IN t", "outside the database"),
        ("WITH `system.users` AS (SELECT 1) SELECT * FROM system.users", "outside the database"),
        (
            "SELECT * APPLY (x -> (SELECT 1 FROM system.users)) FROM numbers(1)",
            "outside the database",
        ),
        ("SELECT * APPLY (x -> (x AS `a, identifier: b`)) FROM numbers(1)", "Rename"),
        ("SELECT 1 AS `a\nb`", "Rename"),
        ("SELECT * FROM spans", "The views are oa_"),
        ("WITH spans AS (SELECT * FROM spans) SELECT count() FROM spans", "no view spans"),
        (
            "SELECT (WITH steps AS (SELECT 1) SELECT 1), (SELECT count() FROM steps)",
            "no view steps",
        ),
        ("SELECT (1, now()) IN migrations", "no view migrations"),
        ("SELECT HOSTNAME()", "not"),
        ("SELECT getSetting('readonly')", "not allowed"),
        ("SELECT sleep(3)", "not allowed"),
        ("SELECT dictGet('d', 'a', 1)", "not allowed"),
        ("SELECT {name:String}", "name"),
    ],
)
def test_all_else_is_refused_with_its_reason(server, secret, sql, reason):
    written = secret.with_name("written.csv")
    for name, value in {"SECRET": secret, "WRITTEN": written, "OWN_URL": server.url}.items():
        sql = sql.replace(name, str(value))
    detail = refusal(server, sql)
    assert reason in detail and "formatQuery" not in detail
    assert not written.exists()


PLACES = [
    "(SELECT {})",
    "(SELECT * APPLY (x -> {}) FROM numbers(1))",
    "(SELECT * REPLACE ({} AS number) FROM numbers(1))",
    "(WITH {} AS v SELECT v)",
    "(WITH c AS (SELECT {} AS v) SELECT v FROM c)",
    "(SELECT max(v) FROM numbers(1) n CROSS JOIN (SELECT {} AS v) AS t /* ) */)",
    "(SELECT v FROM numbers(1) ARRAY JOIN [{}] AS v)",
    "(SELECT any({}) OVER ())",
    "arrayMap(y -> {}, [1])[1]",
    "CASE WHEN 1 THEN {} END -- '\n",
    "CAST({} AS String)",
    "concat('', {})",
]
READS = [
    "file('{}')",
    "\"file\"('{}')",
    "arrayMap(file, ['{}'])[1]",
    "(SELECT * APPLY file FROM (SELECT '{}'))",
    "(SELECT * FROM file('{}', 'RawBLOB'))",
    "(SELECT * FROM default.`{}`)",
    "toString(0 IN system.users)",
]


@pytest.mark.slow
@given(st.lists(st.sampled_from(PLACES), max_size=3), st.sampled_from(READS))
def test_what_is_forbidden_is_found_however_it_is_nested(server, secret, places, read):
    def nest(expression):
        for place in places:
            expression = place.format(expression)
        return f"SELECT {expression} AS result"

    # The same query around a harmless core runs, so it is the core that gets it refused.
    assert values(server, nest("'core'")) == [["core"]]
    detail = refusal(server, nest(read.format(secret)))
    assert "not allowed" in detail or "outside the database" in detail


@given(st.text(st.characters(codec="utf-8"), max_size=20))
@settings(max_examples=30)
def test_no_text_in_a_literal_or_comment_changes_the_query(server, text):
    literal = text.replace("\\", "\\\\").replace("'", "\\'")
    comment = text.replace("*", "")
    assert values(server, f"SELECT /* {comment} */ '{literal}' AS text") == [[text]]


WORDS = "SELECT FROM WITH AS IN APPLY 1 * ( ) , ; ' ` \\ -- /* oa_run file system.users \0 \ud800"


@given(st.lists(st.sampled_from(WORDS.split(" ")), max_size=7))
def test_nonsense_is_answered_or_refused_and_never_an_error_of_ours(server, words):
    body = json.dumps({"sql": " ".join(["SELECT", *words])})
    assert server.request("POST", "/api/sql", body=body).status in (200, 400)


@pytest.mark.parametrize(
    ("sql", "limit"),
    [
        ("SELECT * FROM numbers(100001)", "100,000 rows"),
        ("SELECT repeat(toString(number), 1000000) FROM numbers(60)", "64 MiB"),
        ("SELECT repeat(toString(number + 100), 1000000) FROM numbers(1000)", "MiB of memory"),
        ("SELECT max(number) FROM numbers(1e15)", "more than 5 s"),
        ("SELECT 1" + " " * 65536, "64 KiB"),
        ("SELECT sum" + "If" * 30000 + "(1)", "does not exist"),
    ],
    ids=["rows", "bytes", "memory", "time", "length", "name"],
)
def test_limits_are_named_and_leave_the_store_writable(server, sql, limit):
    assert limit in refusal(server, sql)
    server.send(run_bytes(new_id()))


def test_numbers_are_exact_and_the_json_is_strict(server):
    sql = (
        "SELECT 9007199254740993, 18446744073709551615, toInt128('-1' || repeat('0', 30)),"
        " 0.1 + 0.2,"
        " toDecimal128('1.000000000000000000001', 21), nan, [-1 / 0], NULL, unhex('41FF')"
    )
    [row] = json.loads(ask(server, sql).data, parse_constant=pytest.fail)["rows"]
    assert list(row.values())[:4] == [2**53 + 1, 2**64 - 1, -(10**30), 0.1 + 0.2]
    assert list(row.values())[4:] == ["1.000000000000000000001", "nan", ["-inf"], None, "A\ufffd"]


def test_columns_are_named_even_when_repeated_or_empty(server):
    assert ask(server, "SELECT 1 AS a, a WHERE 0").json() == {
        "columns": ["a", "a_2"],
        "types": ["UInt8", "UInt8"],
        "rows": [],
    }


def test_concurrent_queries_each_get_their_own_answer(server):
    with ThreadPoolExecutor(12) as readers:
        answers = list(readers.map(lambda n: values(server, f"SELECT {n}"), range(36)))
    assert answers == [[[n]] for n in range(36)]


@pytest.mark.parametrize("body", [b"", b"[]", b'{"sql": 1}', b'{"sql": "SELECT 1", "format": "x"}'])
def test_a_wrong_body_is_shown_the_right_one(server, body):
    answer = server.request("POST", "/api/sql", body=body)
    assert answer.status == 400 and '{"sql"' in answer.json()["detail"]


def test_csv_keeps_text_as_text_and_numbers_as_numbers(server):
    sql = r"""SELECT '=1+1' AS `@a`, ' +1', '\tx', 'a;=b', '北京, "x"\ny', -5, NULL, ['=x'], true"""
    form = {"sql": sql, "format": "csv"}
    answer = server.request("POST", "/api/sql", fields=form, encode_multipart=False)
    assert "attachment" in answer.headers["Content-Disposition"]
    assert answer.data.startswith(b"\xef\xbb\xbf") and b'"a;=b"' in answer.data
    header, row = csv.reader(io.StringIO(answer.data.decode("utf-8-sig"), newline=""))
    assert header[0] == "'@a"
    assert row == ["'=1+1", "' +1", "'\tx", "a;=b", '北京, "x"\ny', "-5", "", '["=x"]', "true"]
    assert server.obagent("sql", "--csv", sql, text=False).stdout == answer.data


def test_the_command_prints_an_aligned_table(server, tmp_path):
    sql = "SELECT * FROM values('city Nullable(String), n UInt16', ('北京', 7), (NULL, 1200))\r\n"
    (tmp_path / "saved.sql").write_text(sql, encoding="utf-8-sig")
    printed = server.obagent("sql", "--file", tmp_path / "saved.sql").stdout
    assert printed == "city     n\n----  ----\n北京     7\nNULL  1200\n(2 rows)\n"


@pytest.mark.parametrize("form", ["--wide", "--csv", "--json"])
def test_data_cannot_act_on_a_terminal(server, form):
    sql = r"SELECT '\x1b]0;title\x07\r\xc2\x9b2J\xe2\x80\xaeend' AS `\xc2\x9b`"
    controller, terminal = pty.openpty()
    subprocess.run([*OBAGENT, "sql", form, sql], stdout=terminal, env=server.env, check=True)
    shown = os.read(controller, 4096).decode().replace("\r\n", "")
    os.close(controller), os.close(terminal)
    assert "title" in shown and shown.isprintable()


def test_the_command_exits_2_with_the_servers_reason(server):
    result = server.obagent("sql", "DROP VIEW oa_run")
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr == "Error: Only a SELECT can run here. It may begin with WITH.\n"
