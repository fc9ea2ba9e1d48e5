"""Filters for lists: a time period, a paging cursor, and WHERE clauses with bound values."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Final, NamedTuple, Protocol, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from obagent_console.web.language import _

# From the least to the most severe.
SEVERITIES: Final = ("info", "warning", "critical", "fatal")

_AGO: Final = re.compile(r"([0-9]{1,5})([mhd])")
_UNITS: Final = {"m": "minutes", "h": "hours", "d": "days"}
# About what the store can hold.
_EARLIEST: Final = datetime(1970, 1, 1, tzinfo=UTC)
_LATEST: Final = datetime(2106, 1, 1, tzinfo=UTC)
_CURSOR: Final = r"^([0-8]?[0-9]{1,18}-[0-9a-f]{1,64})?$"


def length_of(text: str) -> timedelta | None:
    """The duration that `30m`, `24h` or `7d` stands for, or None for any other text."""
    found = _AGO.fullmatch(text)
    return timedelta(**{_UNITS[found[2]]: int(found[1])}) if found else None


def moment(text: str) -> datetime:
    """`30m`, `24h` or `7d` before now, or an ISO 8601 time, which without an offset is UTC."""
    if (ago := length_of(text)) is not None:
        at = datetime.now(UTC) - ago
    else:
        # An offset's plus sign, typed into an address, arrives as a space.
        at = datetime.fromisoformat(re.sub(r"(?<=:\d\d) (?=\d\d:\d\d$)", "+", text))
    return min(max(at.replace(tzinfo=at.tzinfo or UTC), _EARLIEST), _LATEST).astimezone(UTC)


def _is_moment(text: str) -> str:
    try:
        if text:
            moment(text)
    except ValueError:
        raise ValueError(_("give a time such as 24h, 7d or 2026-01-31T09:00:00Z")) from None
    return text


Moment = Annotated[str, AfterValidator(_is_moment)]


class Cursor(NamedTuple):
    """A row's place in a list by time. Rows that arrive later do not move it."""

    at_ns: int
    id: str

    @classmethod
    def parse(cls, text: str) -> "Cursor":
        at_ns, _dash, id = text.partition("-")
        return cls(int(at_ns), id)

    def __str__(self) -> str:
        return f"{self.at_ns}-{self.id}"


class Placed(Protocol):
    @property
    def cursor(self) -> Cursor: ...


Row = TypeVar("Row", bound=Placed)


class Neighbours(NamedTuple):
    """The cursors of the pages on either side, where there may be one."""

    newer: str | None
    older: str | None


class Paging(BaseModel):
    """Where a list is read from. A parameter that is empty counts as absent."""

    model_config = ConfigDict(frozen=True)

    before: str = Field(
        default="", pattern=_CURSOR, description="An answer's `older`: what follows it."
    )
    after: str = Field(
        default="", pattern=_CURSOR, description="An answer's `newer`: what precedes it."
    )

    @model_validator(mode="before")
    @classmethod
    def _without_empty(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in given.items() if value != ""}

    @property
    def cursor(self) -> Cursor | None:
        text = self.after or self.before
        return Cursor.parse(text) if text else None

    @property
    def direction(self) -> str:
        """Rows are read away from the cursor."""
        return "ASC" if self.after else "DESC"

    def page_of(
        self, read: list[Row], size: int, stopped_at: Cursor | None = None
    ) -> tuple[list[Row], Neighbours]:
        """The newest first. `read` has a row more than `size` if the list goes on."""
        rows = read[:size]
        last = rows[-1].cursor if len(read) > size else stopped_at
        onward = str(last) if last else None
        back = str(rows[0].cursor if rows else self.cursor) if self.cursor else None
        if self.after:
            return rows[::-1], Neighbours(onward, back)
        return rows, Neighbours(back, onward)


class Period(BaseModel):
    since: Moment = Field(default="", description="`30m`, `24h`, `7d` ago, or an ISO 8601 time.")
    until: Moment = Field(default="", description="The same. It is not included.")

    def bound(self, name: str) -> datetime | None:
        """`since` or `until` as a time."""
        text = getattr(self, name)
        return moment(text) if text else None

    @property
    def is_reversed(self) -> bool:
        since, until = self.bound("since"), self.bound("until")
        return since is not None and until is not None and since > until


class Conditions:
    """A WHERE clause whose values are all bound as parameters."""

    def __init__(self, *clauses: str, **values: object) -> None:
        self._clauses = clauses
        self.values = values

    def __str__(self) -> str:
        return " AND ".join(self._clauses) or "true"

    def also(self, clause: str, **values: object) -> "Conditions":
        return Conditions(*self._clauses, f"({clause})", **self.values | values)

    def equal(self, **columns: str) -> "Conditions":
        """Empty values are no condition."""
        given = {name: value for name, value in columns.items() if value}
        clauses = (f"{name} = {{{name}:String}}" for name in given)
        return Conditions(*self._clauses, *clauses, **self.values | given)

    def within(self, period: Period, column: str) -> "Conditions":
        narrowed = self
        for name, sign in (("since", ">="), ("until", "<")):
            if at := period.bound(name):
                clause = f"{column} {sign} fromUnixTimestamp64Micro({{{name}:Int64}}, 'UTC')"
                at_us = (at - _EARLIEST) // timedelta(microseconds=1)
                narrowed = narrowed.also(clause, **{name: at_us})
        return narrowed

    def beyond(self, cursor: Cursor | None, direction: str, place: str) -> "Conditions":
        """The rows after `cursor`. `place` is SQL for a row's nanoseconds and id."""
        if cursor is None:
            return self
        sign = "<" if direction == "DESC" else ">"
        clause = f"({place}) {sign} ({{cursor_ns:Int64}}, {{cursor_id:String}})"
        return self.also(clause, cursor_ns=cursor.at_ns, cursor_id=cursor.id)
