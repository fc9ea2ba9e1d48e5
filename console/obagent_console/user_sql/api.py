"""`POST /api/sql`."""

from typing import Any, Final, Literal
from urllib.parse import parse_qsl

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ValidationError

from obagent_collector.store.reader import Reader
from obagent_console.user_sql import SqlRefused, UserSql
from obagent_console.user_sql.csv_text import to_csv
from obagent_console.web.dependencies import TheReader
from obagent_semconv import json_text

_FORM: Final = "application/x-www-form-urlencoded"

router = APIRouter(tags=["SQL"])


class Query(BaseModel):
    sql: str
    format: Literal["json", "csv"] = "json"


_BODY: Final[dict[str, Any]] = {"schema": Query.model_json_schema()}


@router.post(
    "/api/sql",
    summary="Run a query",
    openapi_extra={"requestBody": {"content": {"application/json": _BODY, _FORM: _BODY}}},
)
async def run_sql(request: Request, reader: TheReader) -> Response:
    """Runs one read-only SELECT and gives `columns`, `types` and `rows`. A refusal is 400."""
    body = await request.body()
    try:
        # `curl -d` labels JSON as a form, so the body decides.
        if body.lstrip().startswith(b"{"):
            query = Query.model_validate_json(body)
        else:
            query = Query.model_validate(dict(parse_qsl(body.decode(), keep_blank_values=True)))
    except (ValidationError, UnicodeDecodeError):
        detail = 'The body must be {"sql": "SELECT ..."} in UTF-8. "format" may be "json" or "csv".'
        raise HTTPException(400, detail) from None
    return await run_in_threadpool(_answer, request.app.state.user_sql, reader, query)


def _answer(user_sql: UserSql, reader: Reader, query: Query) -> Response:
    try:
        answer = user_sql.run(reader, query.sql)
    except SqlRefused as refusal:
        raise HTTPException(400, str(refusal)) from None
    if query.format == "csv":
        download = {"Content-Disposition": 'attachment; filename="query.csv"'}
        # Without the byte-order mark, Excel reads UTF-8 as the system's code page.
        return Response(to_csv(answer).encode("utf-8-sig"), 200, download, "text/csv")
    return Response(json_text.dumps(answer._asdict()), media_type="application/json")
