"""What each instance spent, together with everything that it called."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Final

from obagent_collector.projection.rows import Row

SUMMED: Final = ("input_tokens", "output_tokens", "cached_input_tokens", "cost")
_COUNTED: Final = ("llm_calls", "uncounted_calls", "unpriced_calls")


def instance_totals(steps: Sequence[Row]) -> dict[str, Row]:
    """By span id, for the modules of one trace that spent anything.

    A sum is `None` when no call gave its part. Modules in a cycle of callers count only what
    hangs off them, not each other.
    """
    callers = {
        step["span_id"]: step.get("caller", "") for step in steps if step["type"] == "module"
    }
    totals: dict[str, Row] = defaultdict(_nothing)
    for step in steps:
        if step["type"] == "llm":
            _add(totals[step.get("caller", "")], _spent_by_call(step))
        elif step.get("input_tokens") or step.get("output_tokens"):
            # A root's tokens from outside any recorded call, which name no model to price them by.
            spent = _nothing() | {column: step.get(column) for column in SUMMED}
            _add(totals[step["span_id"]], spent | {"unpriced_calls": 1})
    callees_left = Counter(callers.values())
    ready = [module for module in callers if not callees_left[module]]
    for module in ready:
        caller = callers[module]
        if module in totals:
            _add(totals[caller], totals[module])
        callees_left[caller] -= 1
        if not callees_left[caller] and caller in callers:
            ready.append(caller)
    return {
        module: total | {"models": sorted(total["models"])}
        for module, total in totals.items()
        if module in callers
    }


def _nothing() -> Row:
    return {**dict.fromkeys(SUMMED), **dict.fromkeys(_COUNTED, 0), "models": set()}


def _spent_by_call(step: Row) -> Row:
    return {
        **{column: step.get(column) for column in SUMMED},
        "llm_calls": 1,
        "uncounted_calls": step.get("input_tokens") is None or step.get("output_tokens") is None,
        "unpriced_calls": step.get("cost") is None,
        "models": {step.get("model", "")} - {""},
    }


def _add(total: Row, spent: Row) -> None:
    total["models"] |= spent["models"]
    for column in (*SUMMED, *_COUNTED):
        if spent[column] is not None:
            total[column] = min((total[column] or 0) + spent[column], 2**63 - 1)
