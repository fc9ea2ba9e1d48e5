"""Values that several commands take."""

import re
from datetime import datetime


def moment(value: str) -> str:
    """ISO 8601 with an offset, so that the server's time zone plays no part."""
    try:
        return datetime.fromisoformat(value.strip()).astimezone().isoformat()
    except (ValueError, OverflowError):
        raise ValueError(
            f"{value!r} is not a time. Write 2026-03-01 or 2026-03-01T14:30 for local time, "
            "or 2026-03-01T14:30Z for UTC."
        ) from None


def run_id(value: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{32}", digits := value.strip().lower()):
        raise ValueError(f"{value!r} is not a whole run id, which is 32 hex digits.")
    return digits
