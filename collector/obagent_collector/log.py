"""The server's log."""

import logging
import time
from collections import Counter
from typing import Final

logger: Final = logging.getLogger("obagent.server")

_QUIET_S: Final = 60
_quiet_until: dict[str, float] = {}
_unlogged: Counter[str] = Counter()


def warn_rate_limited(topic: str, message: str, cause: BaseException | None = None) -> None:
    """Logs once a minute for each topic, of which there must be few, and counts the rest."""
    now = time.monotonic()
    if now < _quiet_until.get(topic, 0):
        _unlogged[topic] += 1
        return
    _quiet_until[topic] = now + _QUIET_S
    more = _unlogged.pop(topic, 0)
    suffix = f" ({more} more like it since the last such line)" if more else ""
    logger.warning("%s%s", message, suffix, exc_info=cause)
