"""Values that several commands take."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Any, Final
from urllib.parse import parse_qs, urlsplit

import click

from obagent_otel._settings import readers

url_option: Final[Callable[[Callable[..., Any]], Callable[..., Any]]] = click.option(
    "--url",
    type=readers.web_address,
    # The settings would pass over a mistyped address, and a deletion would go to another server.
    envvar="OBAGENT_CONSOLE_URL",
    show_envvar=True,
    metavar="URL",
    help="The console. If not given: OBAGENT_ENDPOINT, then the local server. "
    "Its key is read from OBAGENT_CONSOLE_KEY.",
)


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


def span_id(value: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{16}", digits := value.strip().lower()):
        raise ValueError(f"{value!r} is no id of an instance or flow node, which is 16 hex digits.")
    return digits


def run_and_selection(value: str) -> tuple[str, str]:
    """A run's id or its beginning, and the span that the address of its page selects, if any."""
    address = value.strip().lower()
    found = re.fullmatch(r"(?:https?://.*/runs/)?([0-9a-f]{8,32})(?:[?#].*)?", address)
    if found is None:
        raise ValueError(f"{value!r} is no run id. Give its first 8 hex digits or more.")
    query = parse_qs(urlsplit(address).query)
    chosen = query.get("select") or query.get("at")
    return found[1], span_id(chosen[0]) if chosen else ""


def run_reference(value: str) -> str:
    """A run's id, its beginning, or the address of its page."""
    return run_and_selection(value)[0]
