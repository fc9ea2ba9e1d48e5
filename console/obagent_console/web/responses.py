"""JSON responses that keep every digit, whole or as a stream of lines."""

import json
from collections.abc import AsyncIterator, Generator
from contextlib import suppress
from dataclasses import is_dataclass
from datetime import datetime
from typing import Any, Final

from starlette.concurrency import iterate_in_threadpool
from starlette.responses import Response, StreamingResponse

from obagent_semconv.text import well_formed

JSON_LINES: Final = "application/x-ndjson"


class ExactJSON(Response):
    """Writes dataclasses and times itself. A route names its shape with `response_model`."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        text = json.dumps(content, ensure_ascii=False, separators=(",", ":"), default=_plain)
        return well_formed(text).encode()


def streamed(chunks: Generator[bytes], headers: dict[str, str]) -> StreamingResponse:
    async def closing() -> AsyncIterator[bytes]:
        try:
            async for chunk in iterate_in_threadpool(chunks):
                yield chunk
        finally:
            # A server that stops can cancel this while a thread is still inside the generator.
            with suppress(ValueError):
                chunks.close()

    # nginx would otherwise hold progress back until its buffer is full.
    return StreamingResponse(closing(), 200, headers | {"X-Accel-Buffering": "no"}, JSON_LINES)


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    if is_dataclass(value):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    raise TypeError(f"JSON has no form for {type(value).__name__}")
