"""Keeps our own failures out of the host program, and our warnings from flooding its log."""

import logging
from types import TracebackType

log = logging.getLogger("obagent_otel")

_MAX_REMEMBERED = 1000
_TOO_MANY = f"obagent: {_MAX_REMEMBERED:,} different warnings have been logged. No more will be."
# Unlocked, because a fork could copy a lock while it is held.
_warned: dict[str, object] = {}


class Guard:
    """`with guard:` logs an Exception from our own code instead of raising it.

    Never run the user's code under it: their exceptions must pass through untouched.
    """

    # Our tests set this, so that a fault of ours fails them.
    raises = False

    def __enter__(self) -> None:
        return None

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        if not isinstance(error, Exception) or self.raises:
            return False
        place = (
            f"{traceback.tb_frame.f_code.co_qualname}:{traceback.tb_lineno}" if traceback else ""
        )
        if _is_first(f"{type(error).__name__} in {place}"):
            log.error(
                "obagent failed to record something. Your program is unaffected, but its trace "
                "may be incomplete. Please report this traceback.",
                exc_info=error,
            )
        return True


guard = Guard()


def warn_once(message: str) -> None:
    """Logs each distinct message once in a process."""
    if _is_first(message):
        log.warning("%s", message)


def forget_warnings() -> None:
    _warned.clear()


def _is_first(key: str) -> bool:
    mine = object()
    if len(_warned) < _MAX_REMEMBERED:
        return _warned.setdefault(key, mine) is mine
    if _warned.setdefault(_TOO_MANY, mine) is mine:
        log.warning(_TOO_MANY)
    return False
