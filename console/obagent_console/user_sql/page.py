"""The SQL page."""

import re
import time
from typing import Annotated, Final, NamedTuple

from fastapi import APIRouter, Form, Request, Response

from obagent_collector.refusals import Overloaded
from obagent_collector.store.cookbook import recipes
from obagent_collector.store.reader import Reader
from obagent_console.user_sql import SqlRefused, UserSql
from obagent_console.user_sql.answer_table import answer_table, plain_type
from obagent_console.user_sql.views import read_views
from obagent_console.web.dependencies import TheReader
from obagent_console.web.language import N_
from obagent_console.web.templating import page

router = APIRouter(include_in_schema=False)

_POSITION: Final = re.compile(r"failed at position (\d+)")
_EXCERPT_CHARS: Final = 80
# Short enough for the side of the page. A recipe that is not here shows its whole title.
_RECIPE_LABELS: Final = {
    "recent_runs": N_("Latest runs"),
    "costliest_modules": N_("Costliest modules"),
    "success_by_version": N_("Success by version"),
    "latency_by_module": N_("Latency by module"),
    "slowest_branch": N_("Slowest branch of a fan-out"),
    "tool_failures": N_("Tools that failed"),
    "rows_of_a_task": N_("All work on one task"),
    "cost_by_day_and_model": N_("Cost by day and model"),
    "context_of_a_call": N_("What a model was given"),
    "inputs_of_failures": N_("Inputs of failures"),
    "scores_by_version": N_("Scores by version"),
    "search": N_("Runs that mention a word"),
}


class ErrorPosition(NamedTuple):
    """A line of the query, cut where the parser gave up."""

    line_number: int
    before: str
    at: str
    after: str


@router.get("/sql")
def query_in_address(request: Request, reader: TheReader, sql: str = "") -> Response:
    return _sql_page(request, reader, sql)


@router.post("/sql")
def long_query(request: Request, reader: TheReader, sql: Annotated[str, Form()] = "") -> Response:
    """For a query that an address cannot carry. It only reads."""
    return _sql_page(request, reader, sql)


def _sql_page(request: Request, reader: Reader, sql: str) -> Response:
    user_sql: UserSql = request.app.state.user_sql
    sql = sql.replace("\r\n", "\n")
    table, refusal, began = None, "", time.monotonic()
    try:
        table = answer_table(user_sql.run(reader, sql)) if sql.strip() else None
    except (SqlRefused, Overloaded) as error:
        refusal = str(error)
    return page(
        request,
        "sql/page.html",
        status_code=400 if refusal else 200,
        sql=sql,
        table=table,
        refusal=refusal,
        fault=_error_position(sql, refusal),
        elapsed_ms=(time.monotonic() - began) * 1000,
        recipes=[(_RECIPE_LABELS.get(one.name, one.title), one) for one in recipes()],
        views=read_views(reader),
        plain_type=plain_type,
    )


def _error_position(sql: str, refusal: str) -> ErrorPosition | None:
    position = _POSITION.search(refusal)
    if position is None:
        return None
    # ClickHouse counts bytes, from 1.
    head = sql.encode()[: int(position[1]) - 1].decode(errors="ignore")
    before, rest = head.rpartition("\n")[2], sql[len(head) :].partition("\n")[0]
    at = re.split(r"(?<=.)\b|\s", rest, maxsplit=1)[0][:_EXCERPT_CHARS]
    after = rest[len(at) :][:_EXCERPT_CHARS]
    return ErrorPosition(head.count("\n") + 1, before[-_EXCERPT_CHARS:], at or " ", after)
