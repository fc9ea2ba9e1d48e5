"""The part of a generated name that stays the same from run to run, which a key can be made of."""

import re
from collections.abc import Mapping
from typing import Any, Final

_GAP: Final = r"[ _:#/-]?"
_ID: Final = re.compile(
    rf"{_GAP}[(\[]?(?<![a-z0-9])(?:"
    r"[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}"  # a UUID
    r"|\d{4}-\d\d-\d\d[T _]\d\d[:-]\d\d(?:[:-]\d\d)?(?:\.\d{1,9})?(?:Z|[+-]\d\d:\d\d)?"
    r"|0x[0-9a-f]{6,16}"
    r"|\d{9,20}"  # longer than a date, which often names a model's release
    r"|(?=[0-9]{0,63}[a-f])(?=[a-f]{0,63}[0-9])[0-9a-f]{8,64}|[0-9a-f]{16,64}"
    r"|(?-i:[0-7][0-9A-HJKMNP-TV-Z]{25})"  # a ULID
    r"|(?:(?<=asst_)|(?<=thread_)|(?<=run_)|(?<=call_))(?=[a-z]{0,40}\d)[a-z0-9]{20,40}"
    r")(?![a-z0-9])[)\]]?",
    re.IGNORECASE,
)
# `step_1` and `step1` are left alone, as authors call their functions so.
_COUNTER: Final = re.compile(
    r"(?<![a-z0-9])(step(?=[ #:-])|turn|iteration|iter|round|cycle|loop|attempt|retry)"
    r"[ _#:-]{0,2}\d{1,9}(?:(?:/| of )\d{1,9})?(?![a-z0-9])"
    r"| ?(?:#\d{1,9}|\[\d{1,9}\])$",
    re.IGNORECASE,
)


def without_ids(name: str) -> str:
    """Empty if the name is nothing else."""
    found, count = _ID.subn("", name)
    return found.strip(" _:#/.-") if count else name


def without_counters(name: str) -> str:
    return _COUNTER.sub(lambda found: found[1] or "", name)


def is_counter(name: str) -> bool:
    """Whether it names a turn of a loop, such as `Step 3`, and nothing of its own."""
    return bool(_COUNTER.fullmatch(name))


def template_of(filled: str, inputs: Mapping[str, Any]) -> str:
    """`{topic} analyst`, from `Market analyst` and the input that was filled in."""
    # One character would be found by chance.
    keys = {said: key for key, said in inputs.items() if isinstance(said, str) and said.strip()[1:]}
    used = sorted((said for said in keys if said in filled), key=len, reverse=True)
    if not used:
        return filled
    pattern = rf"(?<![A-Za-z0-9])({'|'.join(map(re.escape, used))})(?![A-Za-z0-9])"
    return re.sub(pattern, lambda found: f"{{{keys[found[1]]}}}", filled)
