"""What a notice says. It holds names and figures, and never a slot or an output."""

from datetime import UTC, datetime
from typing import Any, Final, NamedTuple
from urllib.parse import urlencode

from obagent_console.modules.traffic import named_environment
from obagent_console.monitors.storage import Monitor
from obagent_console.web.formats import clipped

# In chat services these begin a mention or a link. Their full-width forms do not.
_NO_MENTIONS: Final = str.maketrans("@<>[]", "＠＜＞［］")


class Notice(NamedTuple):
    """`path` and `query` lead to the page with the evidence. `details` are for programs."""

    type: str
    title: str
    text: str
    path: str
    query: dict[str, str]
    details: dict[str, Any]


class StateChange(NamedTuple):
    """A new state of a rule, a module or a version, and the notice to send about it, if any."""

    subject: str
    state: str
    notice: Notice | None = None


def body_of(notice: Notice, monitor: Monitor, public_url: str | None) -> dict[str, Any]:
    query = urlencode({name: value for name, value in notice.query.items() if value})
    console_url = (public_url or monitor.console_url).rstrip("/")
    return {
        "type": notice.type,
        "timestamp": datetime.now(UTC).isoformat(),
        "monitor_id": monitor.id,
        "project": monitor.config.project,
        "module_key": monitor.config.module_key,
        "environment": monitor.config.environment,
        "title": clipped(notice.title, 250).translate(_NO_MENTIONS),
        "text": clipped(notice.text, 1500).translate(_NO_MENTIONS),
        "url": f"{console_url}{notice.path}?{query}".removesuffix("?"),
        **notice.details,
    }


def in_environment(environment: str) -> str:
    name = named_environment(environment)
    return name and f" in {name}"
