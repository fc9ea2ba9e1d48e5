"""JSON answers that keep every digit."""

import json
from dataclasses import is_dataclass
from datetime import datetime
from typing import Any

from starlette.responses import Response

from obagent_semconv.text import well_formed


class ExactJSON(Response):
    """Writes dataclasses and times itself. A route names its shape with `response_model`."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        text = json.dumps(content, ensure_ascii=False, separators=(",", ":"), default=_plain)
        return well_formed(text).encode()


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    if is_dataclass(value):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    raise TypeError(f"JSON has no form for {type(value).__name__}")
