"""Parses the times and ids that several commands take."""

import re
from datetime import datetime
from urllib.parse import parse_qs, urlsplit


def moment(value: str) -> str:
    """ISO 8601 with an offset, so that the server's time zone plays no part."""
    try:
        return datetime.fromisoformat(value.strip()).astimezone().isoformat()
    except (ValueError, OverflowError):
        raise ValueError(
            f"{value!r} is not a time. Write 2026-03-01 or 2026-03-01T14:30 for local time, "
            "or 2026-03-01T14:30Z for UTC."
        ) from None


def moment_or_age(value: str) -> str:
    """Also an age such as `24h`, which the server resolves."""
    return value if re.fullmatch(r"[0-9]+[mhd]", value) else moment(value)


def run_id(value: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{32}", digits := value.strip().lower()):
        raise ValueError(f"{value!r} is not a whole run id, which is 32 hex digits.")
    return digits


def span_id(value: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{16}", digits := value.strip().lower()):
        raise ValueError(f"{value!r} is not an instance or flow node id, which is 16 hex digits.")
    return digits


def run_and_selection(value: str) -> tuple[str, str]:
    """A run's id or its beginning, and the span that the address of its page selects, if any."""
    address = value.strip().lower()
    found = re.fullmatch(r"(?:https?://.*/runs/)?([0-9a-f]{8,32})(?:[?#].*)?", address)
    if found is None:
        raise ValueError(f"{value!r} is not a run id. Give its first 8 hex digits or more.")
    query = parse_qs(urlsplit(address).query)
    chosen = query.get("select") or query.get("at")
    return found[1], span_id(chosen[0]) if chosen else ""


def run_reference(value: str) -> str:
    """A run's id, its beginning, or the address of its page."""
    return run_and_selection(value)[0]
