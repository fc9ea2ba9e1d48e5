"""The built-in scorers. Each compares an output with what the example expects."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Final, NamedTuple

from obagent_evals.datasets.files import parsed_cell
from obagent_semconv import json_text

NAMES: Final = ("exact", "contains", "json", "close", "tools")
_FENCED: Final = re.compile(r"```\w*\n(.*)```", re.DOTALL)
# Where a comma could mark either fractions or thousands, as in 1,250, it is not guessed.
_DECIMAL_COMMA: Final = re.compile(r"(?![-+]?[1-9]\d{0,2},\d{3}$)[-+]?\d+,\d+")
_ROUNDING: Final = 1e-9


class BuiltIn(NamedTuple):
    """`check` raises ValueError for an `expected` that the scorer cannot use."""

    name: str
    function: Callable[..., bool | None]
    check: Callable[[Any], object] = lambda expected: None


def built_in(reference: str) -> BuiltIn:
    """From `NAME` or `NAME=OPTION`. Raises ValueError."""
    match [part.strip() for part in reference.split("=", 1)]:
        case ["exact"]:
            return BuiltIn("exact", _exact)
        case ["contains"]:
            return BuiltIn("contains", _contains, _pieces)
        case ["json"] | ["json", "subset" | "equal"] as parts:
            return BuiltIn("json", partial(_json, is_exact="equal" in parts))
        case ["close"]:
            return BuiltIn("close", partial(_close, within=0, share=0), _expected_number)
        case ["close", bound] if (
            size := _number(bound.removesuffix("%"))
        ) is not None and size >= 0:
            within, share = (0, size / 100) if bound.endswith("%") else (size, 0)
            return BuiltIn("close", partial(_close, within=within, share=share), _expected_number)
        case ["tools"] | ["tools", "ordered"] as parts:
            return BuiltIn("tools", partial(_tools, is_ordered="ordered" in parts), _wanted_calls)
    raise ValueError(
        f"{reference!r} is not a built-in scorer. They are exact, contains, json, json=equal, "
        "close, close=0.01, close=1%, tools and tools=ordered. Name your own as checks.py:correct."
    )


def answer_of(value: Any) -> Any:
    """The last message's text, for messages or an agent's state. Any other value as it is."""
    messages = value.get("messages") if isinstance(value, dict) else value
    last = messages[-1] if isinstance(messages, list) and messages else None
    if isinstance(last, dict) and "role" in last and isinstance(last.get("parts"), list):
        parts = (part for part in last["parts"] if isinstance(part, dict))
        return "".join(str(part.get("content", "")) for part in parts if part.get("type") == "text")
    return value


def _exact(output: Any, expected: Any) -> bool | None:
    if (wanted := _wanted_output(expected)) is None:
        return None
    got, wanted = answer_of(output), answer_of(wanted)
    if isinstance(got, str) and isinstance(wanted, str):
        return got.strip() == wanted.strip()
    return _matches(got, wanted, is_exact=True)


def _contains(output: Any, expected: Any) -> bool | None:
    text = _text(answer_of(output)).casefold()
    pieces = _pieces(expected)
    return all(piece.casefold() in text for piece in pieces) if pieces else None


def _json(output: Any, expected: Any, *, is_exact: bool) -> bool | None:
    if (wanted := _wanted_output(expected)) is None:
        return None
    wanted = _parsed(wanted)
    # An agent's state is compared as it is if fields of it are expected, and else by its answer.
    got = (_parsed(output), _parsed(answer_of(output)))
    return any(_matches(one, wanted, is_exact=is_exact) for one in got)


def _close(output: Any, expected: Any, *, within: float, share: float) -> bool | None:
    got, wanted = _number(answer_of(output)), _expected_number(expected)
    if wanted is None:
        return None
    allowed = within + share * abs(wanted) + _ROUNDING * max(abs(wanted), 1e-3)
    return got is not None and abs(got - wanted) <= allowed


def _tools(output: Any, expected: Any, tool_calls: Any, *, is_ordered: bool) -> bool | None:
    wanted = _wanted_calls(expected)
    if wanted is None:
        return None
    if len(wanted) != len(tool_calls):
        return False
    if is_ordered:
        return all(map(_is_call, tool_calls, wanted))
    return _can_pair(
        [[n for n, got in enumerate(tool_calls) if _is_call(got, one)] for one in wanted]
    )


def _has_output_and_tools(expected: Any) -> bool:
    """`{"output": …, "tools": […]}` lets one example serve `tools` and another scorer."""
    return (
        isinstance(expected, dict)
        and "tools" in expected
        and expected.keys() <= {"output", "tools"}
    )


def _wanted_output(expected: Any) -> Any:
    both = _parsed(expected)
    return both.get("output") if _has_output_and_tools(both) else expected


def _pieces(expected: Any) -> list[str]:
    wanted = answer_of(_wanted_output(expected))
    if wanted is None:
        return []
    pieces = list(map(_text, wanted if isinstance(wanted, list) else [wanted]))
    if not pieces or not all(map(str.strip, pieces)):
        raise ValueError("is empty, which any output contains")
    return pieces


def _expected_number(expected: Any) -> float | None:
    if (wanted := _wanted_output(expected)) is None:
        return None
    if (number := _number(wanted)) is None:
        raise ValueError("is not a number such as 1250.5")
    return number


def _wanted_calls(expected: Any) -> list[dict[str, Any]] | None:
    wanted = _parsed(expected)
    if isinstance(wanted, dict) and "name" not in wanted:
        if "tools" not in wanted:
            raise ValueError("has no `tools`")
        if (wanted := wanted["tools"]) is None:
            return None
    if isinstance(wanted, str):
        wanted = [name.strip() for name in wanted.split(",")]
    calls = [
        {"name": one} if isinstance(one, str) else one
        for one in (wanted if isinstance(wanted, list) else [wanted])
    ]
    for call in calls:
        is_named = isinstance(call, dict) and re.fullmatch(r"\S+", str(call.get("name", "")))
        if not (is_named and call.keys() <= {"name", "args", "arguments", "id", "type"}):
            raise ValueError('is not a list of tools\' names, or of {"name": …, "args": {…}}')
    return calls


def _is_call(got: dict[str, Any], wanted: dict[str, Any]) -> bool:
    arguments = wanted.get("args", wanted.get("arguments"))
    return got["name"] == wanted["name"] and (
        arguments is None or _matches(got["args"], arguments, is_exact=False)
    )


def _can_pair(candidates: Sequence[Sequence[int]]) -> bool:
    """Whether each expected call can be matched to a different actual one (bipartite matching)."""
    taken: dict[int, int] = {}

    def assign(wanted: int, tried: set[int]) -> bool:
        for call in sorted(candidates[wanted], key=taken.__contains__):
            if call not in tried:
                tried.add(call)
                if call not in taken or assign(taken[call], tried):
                    taken[call] = wanted
                    return True
        return False

    return all(assign(wanted, set()) for wanted in range(len(candidates)))


def _matches(got: Any, wanted: Any, *, is_exact: bool) -> bool:
    if isinstance(got, dict) and isinstance(wanted, dict):
        has_keys = got.keys() == wanted.keys() if is_exact else got.keys() >= wanted.keys()
        return has_keys and all(_matches(got[k], v, is_exact=is_exact) for k, v in wanted.items())
    if isinstance(got, list) and isinstance(wanted, list):
        each = map(partial(_matches, is_exact=is_exact), got, wanted)
        return len(got) == len(wanted) and all(each)
    # To Python, True is 1.
    return isinstance(got, bool) == isinstance(wanted, bool) and bool(got == wanted)


def _parsed(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    fenced = _FENCED.fullmatch(value.strip())
    return parsed_cell(fenced[1] if fenced else value)


def _number(value: Any) -> float | None:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    if isinstance(value, str) and _DECIMAL_COMMA.fullmatch(value.strip()):
        value = value.replace(",", ".")
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json_text.dumps(value)
