"""What an example is, whether it came from a file, a named dataset or a recorded instance."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, Final

from obagent_evals.tables import BadFile, Row, letters_of, named_faults
from obagent_semconv import json_text

# A line of a dataset.
Example = dict[str, Any]

MAX_EXAMPLES: Final = 100_000
MAX_EXAMPLE_BYTES: Final = 4 * 2**20
MAX_ID_CHARS: Final = 200

# What a person writes. The other fields describe the recording and its source.
OWN_FIELDS: Final = ("id", "slots", "expected", "metadata")
# These are stale once the slots are edited.
RECORDING: Final = (
    *("output", "status", "ok", "ok_stated", "error", "duration_ms", "scores", "annotations"),
    *("flaws", "call", "by_outcome", "input_id"),
)
_ALIASES: Final = {
    **{name: name for name in OWN_FIELDS},
    "expectedoutput": "expected",
}
_KINDS: Final[dict[str, tuple[type, str]]] = {
    **dict.fromkeys(("slots", "metadata", "slot_details", "flaws", "call"), (dict, "an object")),
    **dict.fromkeys(("module_key", "kind", "project", "agent", "user_id"), (str, "text")),
    **dict.fromkeys(("status", "error", "run_id", "inst_id", "session_id"), (str, "text")),
    **dict.fromkeys(("ok", "ok_stated", "by_outcome", "from_csv"), (bool, "true or false")),
    "tool_calls": (list, "a list"),
}
_FILE_NAME: Final = re.compile(r".*[/\\].*|.*\.(jsonl?|ndjson|csv|tsv|txt|gz|xlsx?)", re.IGNORECASE)
_ID_DIGITS: Final = {"run_id": 32, "inst_id": 16}


def is_file_name(reference: str) -> bool:
    """Whether `--dataset` reads it as a file rather than as a name on the server."""
    return _FILE_NAME.fullmatch(reference) is not None


def own_field(heading: str) -> str | None:
    """`Expected output` and `ID` are `expected` and `id`."""
    return _ALIASES.get(letters_of(heading))


def example_of(fields: Mapping[str, Any]) -> Example:
    """A checked copy, perhaps still without its id. Raises ValueError.

    With no `slots`, every field that is not the example's own is a slot.
    """
    own = {own_field(name) or "": value for name, value in fields.items()}
    rest = {name: value for name, value in fields.items() if not own_field(name)}
    if len(own) - ("" in own) + len(rest) < len(fields):
        raise ValueError("two of its fields mean the same")
    own.pop("", None)
    if "slots" not in own:
        own["slots"], rest = rest, {}
    # A table's missing cell is exported as null. An output of null is still an output.
    given = {name: own[name] for name in OWN_FIELDS if name in own} | rest
    example = {name: one for name, one in given.items() if one is not None or name == "output"}
    for name, (kind, description) in _KINDS.items():
        if name in example and not isinstance(example[name], kind):
            raise ValueError(f"`{name}` must be {description}")
    # A recorded instance may have had none. A trial skips it, and says so.
    if "slots" not in example or not (example["slots"] or example.get("inst_id")):
        raise ValueError('it has no slot. Write {"slots": {"question": "…"}, "expected": "…"}')
    if example_id := _checked_id(example.pop("id", "")) or example.get("inst_id"):
        example = {"id": example_id} | example
    if "input_id" in example and example["input_id"] != input_id(example):
        # Someone has edited the slots in the file.
        example = {name: value for name, value in example.items() if name not in RECORDING}
    _check_recording(example)
    if len(json_text.dumps(example).encode()) > MAX_EXAMPLE_BYTES:
        raise ValueError(f"it is larger than {MAX_EXAMPLE_BYTES >> 20} MiB")
    return example


def examples_of(rows: Iterable[Row]) -> list[Example]:
    """All of them, each with an id of its own, or `BadFile` with the rows that are wrong."""
    rows = list(islice(rows, MAX_EXAMPLES + 1))
    if len(rows) > MAX_EXAMPLES:
        raise BadFile(f"A dataset holds {MAX_EXAMPLES:,} examples at most. Split it.")
    examples, faults, places = list[Example](), list[str](), dict[str, str]()
    repeats, is_nested = Counter[str](), None
    for place, fields in rows:
        try:
            if isinstance(fields, str):
                raise ValueError(fields)
            has_slots = "slots" in map(own_field, fields)
            is_nested = has_slots if is_nested is None else is_nested
            if is_nested != has_slots:
                raise ValueError(f"it has {'no ' * is_nested}`slots`, unlike the first")
            example = example_of(fields)
            if "id" not in example:
                # From the input, so that it survives reordering and a corrected `expected`.
                repeats[digest := input_id(example)] += 1
                suffix = f"-{repeats[digest]}" * (repeats[digest] > 1)
                example = {"id": digest + suffix} | example
            if (earlier := places.setdefault(example["id"], place)) != place:
                raise ValueError(f"its id {example['id']!r} is also that of {earlier}")
            examples.append(example)
        except ValueError as fault:
            faults.append(f"{place}: {fault}.")
    if faults:
        raise BadFile("\n".join(named_faults(faults)))
    if not examples:
        raise BadFile("It holds no example.")
    return examples


def edited(old: Example, new: Example) -> Example:
    """`new` replacing `old`. If it has no recording, as from a CSV, it keeps the old one's."""
    is_same_input = new["slots"] == old["slots"]
    dropped = {*OWN_FIELDS, *(() if is_same_input else RECORDING)}
    kept = {name: value for name, value in old.items() if name not in dropped}
    own = {name: value for name, value in new.items() if name != "from_csv" or not is_same_input}
    return own | kept | own


def brief(example: Example) -> Example:
    """Without the recording. Where it came from stays, so that deleting its user can find it."""
    names = (*OWN_FIELDS, "module_key", "run_id", "inst_id", "user_id", "from_csv")
    return {name: example[name] for name in names if name in example}


def input_id(example: Example) -> str:
    return hashlib.sha256(json.dumps(example["slots"], sort_keys=True).encode()).hexdigest()[:12]


def revision_of(examples: Iterable[Example]) -> str:
    """A digest that serves as the revision of a dataset file."""
    digest = hashlib.sha256()
    for example in examples:
        digest.update(json.dumps(example, sort_keys=True).encode())
    return digest.hexdigest()[:12]


def _checked_id(value: Any) -> str:
    if type(value) not in (str, int):
        raise ValueError("`id` must be text or a whole number")
    text = str(value).strip()
    if len(text) > MAX_ID_CHARS or not text.isprintable():
        raise ValueError(f"`id` must be one line of at most {MAX_ID_CHARS} characters")
    return text


def _check_recording(example: Example) -> None:
    for name, digits in _ID_DIGITS.items():
        if not re.fullmatch(f"([0-9a-f]{{{digits}}})?", example.get(name, "")):
            raise ValueError(f"`{name}` must be {digits} hex digits")
    for details in example.get("slot_details", {}).values():
        if not (isinstance(details, dict) and details.keys() <= {"name", "images", "items"}):
            raise ValueError("`slot_details` may hold only each slot's name, images and items")
    for call in example.get("tool_calls", ()):
        if not (isinstance(call, dict) and isinstance(call.get("name"), str)):
            raise ValueError("each of `tool_calls` must have a name, arguments and a result")
    if (call := example.get("call")) and not (
        call.keys() >= {"parameters", "messages", "tools"}
        and all(isinstance(call.get(name), str) for name in ("provider", "model"))
    ):
        raise ValueError("`call` must have provider, model, parameters, messages and tools")
