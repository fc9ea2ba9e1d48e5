"""Tells a producer everything that is wrong with one span's `obagent.*` attributes."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from obagent_semconv import attributes as oa
from obagent_semconv.reading import Problem, read_attributes

_MODULE_ONLY = (
    oa.FINGERPRINT,
    oa.STRUCTURE,
    oa.DISPLAY,
    oa.KIND,
    oa.DECLARED,
    oa.SLOTS,
    oa.OUTPUT,
    oa.IMAGES,
    oa.VIEW,
    oa.RUN_ROOT,
)
_FAMILY_HEADS = {
    "obagent.payload.": oa.PAYLOAD_SCOPE,
    "obagent.pending.": oa.PENDING,
    "obagent.annotation.": oa.ANNOTATION_ID,
    "obagent.alert.": oa.ALERT_SEVERITY,
}
# Each attribute here is ignored unless the other one is on the span too.
_NEEDS = {
    **dict.fromkeys(_MODULE_ONLY, oa.MODULE_KEY),
    **dict.fromkeys((oa.ROUND_ANCHOR, oa.PARENT_RUN_ID, oa.PARENT_INST_ID), oa.RUN_ROOT),
    **{
        name: head
        for prefix, head in _FAMILY_HEADS.items()
        for name in oa.FORMATS
        if name.startswith(prefix) and name != head
    },
    oa.FANOUT_GROUP: oa.SEQ,
}
_STRUCTURE_SHAPES: dict[str, tuple[type, str]] = {
    "system_prompt": (str, "a string"),
    "model": (str, "a string"),
    "source": (str, "a string"),
    "slots": (list, "an array"),
    "tools": (list, "an array"),
    "parameters": (dict, "an object"),
    "graph": (dict, "an object"),
}


def validate(attributes: Mapping[str, Any]) -> list[Problem]:
    """Values that cannot be read, attributes that would be ignored, and misshapen JSON."""
    values, problems = read_attributes(attributes)
    problems += [
        Problem(name, f"has no effect without {_NEEDS[name]}")
        for name in values
        if name in _NEEDS and _NEEDS[name] not in attributes
    ]
    problems += [Problem(oa.STRUCTURE, text) for text in _structure(values.get(oa.STRUCTURE, {}))]
    keys = Counter(slot["key"] for slot in values.get(oa.SLOTS, ()))
    if any(count > 1 for count in keys.values()):
        problems.append(Problem(oa.SLOTS, "gives two slots the same key"))
    return problems


def _structure(structure: dict[str, Any]) -> Iterator[str]:
    for key, (shape, name) in _STRUCTURE_SHAPES.items():
        if structure.get(key) is not None and not isinstance(structure[key], shape):
            yield f"must give {key} as {name}"
    slots = structure.get("slots")
    if isinstance(slots, list) and any(isinstance(s, dict) and "value" in s for s in slots):
        yield f"holds slot values, so each input would be a new version; put them in {oa.SLOTS}"
