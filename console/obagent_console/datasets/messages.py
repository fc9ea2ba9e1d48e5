"""Resolves references to numbered messages, for instances and calls of many runs at once."""

from collections.abc import Sequence
from typing import Any

from obagent_collector.store.reader import Reader
from obagent_console.reads.rows import parsed
from obagent_semconv.payloads import MESSAGES_KEY, parse_ranges

Row = dict[str, Any]


def flaw_of(row: Row, column: str, *attributes: str) -> str:
    """`withheld`, `masked` or `cut` if the span says so of this column, and otherwise empty."""
    if row["withheld"] and not row[column]:
        return "withheld"
    return next((flaw for flaw in ("masked", "cut") if set(attributes) & set(row[flaw])), "")


class MessageResolver:
    """Reads the payloads of those rows, of instances and model calls, that refer to any.

    Each result comes with its flaw: `masked`, `cut`, `withheld`, `missing`, or empty for none.
    """

    def __init__(self, reader: Reader, rows: Sequence[Row]) -> None:
        self._payloads: dict[tuple[str, str, int], Row] = {}
        if referring := [row for row in rows if _refers(row)]:
            found = reader.query(
                "SELECT trace_id, payload_scope, number, payload, cut, masked FROM oa_payload "
                "WHERE trace_id IN {trace_ids:Array(String)} "
                "AND payload_scope IN {payload_scopes:Array(String)}",
                {
                    f"{name}s": list({row[name] for row in referring})
                    for name in ("trace_id", "payload_scope")
                },
            )
            self._payloads = {(r["trace_id"], r["payload_scope"], r["number"]): r for r in found}

    def resolve(self, row: Row, column: str) -> tuple[Any, str]:
        """A JSON column's value, in which each reference has become its list of messages."""
        flaws: list[str] = []

        def join(value: Any) -> Any:
            if isinstance(value, list):
                return [join(item) for item in value]
            if not isinstance(value, dict):
                return value
            if (numbers := _numbers(value)) is None:
                return {key: join(item) for key, item in value.items()}
            found = [self._payload(row, number) for number in numbers]
            flaws.extend(flaw for _, flaw in found if flaw)
            return [message for message, _ in found]

        value = parsed(row[column])
        return (join(value) if MESSAGES_KEY in row[column] else value), next(iter(flaws), "")

    def tools(self, call: Row) -> tuple[Any, str]:
        number = call["tools_number"]
        return ([], "") if number is None else self._payload(call, number)

    def _payload(self, row: Row, number: int) -> tuple[Any, str]:
        found = self._payloads.get((row["trace_id"], row["payload_scope"], number))
        if found is None:
            return None, "missing"
        payload = parsed(found["payload"])
        # A mask that raises leaves a message with no parts.
        is_emptied = isinstance(payload, dict) and payload.get("parts") == []
        is_withheld = is_emptied and (row["withheld"] or payload.get("role") != "assistant")
        flaw = next((flaw for flaw in ("masked", "cut") if found[flaw]), "")
        return payload, flaw or ("withheld" if is_withheld else "")


def _refers(row: Row) -> bool:
    texts = (row.get(column, "") for column in ("slots", "output", "input"))
    return row.get("tools_number") is not None or any(MESSAGES_KEY in text for text in texts)


def _numbers(value: Row) -> list[int] | None:
    """None unless the object is a reference."""
    ranges = value.get(MESSAGES_KEY)
    try:
        parts = parse_ranges(ranges) if isinstance(ranges, str) else None
    except ValueError:
        return None
    return None if parts is None else [number for part in parts for number in part]
