"""The two hashes that tell versions of a module apart.

`docs/reference/fingerprints.md` defines them.
"""

import hashlib
import math
from collections.abc import Iterable, Mapping
from typing import Any

import rfc8785

from obagent_semconv.text import well_formed

_MAX_SAFE_INTEGER = 2**53 - 1


def fingerprint(module_key: str, kind: str, structure: Mapping[str, Any]) -> str:
    """The version of a module, from its declared structure, which must hold only JSON values."""
    return _digest({"module_key": module_key, "kind": kind, "structure": structure})


def variant(system_prompt: str, tools: Iterable[Mapping[str, Any]], model: str) -> str:
    """The version of what a model call was seen to use.

    `tools` are flat definitions, with `name`, `description` and `parameters`.
    """
    described = [
        {key: tool.get(key) or None for key in ("name", "description", "parameters")}
        for tool in tools
    ]
    return _digest({"system_prompt": system_prompt, "tools": described, "model": model})


def _digest(value: Any) -> str:
    return hashlib.sha256(rfc8785.dumps(_portable(value))).hexdigest()[:32]


def _portable(value: Any) -> Any:
    """Rewrites what RFC 8785 refuses, in a way that any language can repeat."""
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, Mapping):
        return {well_formed(key): _portable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_portable(item) for item in value]
    if isinstance(value, int) and abs(value) > _MAX_SAFE_INTEGER:
        return str(value)
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value
