"""Adds up tokens and cost: for a run, and for each instance with everything that it called."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Final

from obagent_collector.projection.calls import USAGE_COLUMNS
from obagent_collector.projection.rows import Row

_RUN_SUMS: Final = (*USAGE_COLUMNS, "cost")
_INSTANCE_SUMS: Final = ("input_tokens", "output_tokens", "cached_input_tokens", "cost")
_COUNTS: Final = ("llm_calls", "uncounted_calls", "unpriced_calls")
_MAX_SUM: Final = 2**63 - 1


def run_totals(steps: Iterable[Row]) -> Row:
    """A sum is left out when no step gave its part."""
    total: Row = dict.fromkeys(_COUNTS, 0)
    for step in filter(_has_usage, steps):
        _add_step(total, step, _RUN_SUMS)
    return total


def instance_totals(steps: Sequence[Row]) -> dict[str, Row]:
    """By span id, for the modules of one trace that spent anything.

    Modules in a cycle of callers count their own calls, and not each other's.
    """
    callers = {
        step["span_id"]: step.get("caller", "") for step in steps if step["type"] == "module"
    }
    totals: dict[str, Row] = defaultdict(lambda: {**dict.fromkeys(_COUNTS, 0), "models": set()})
    for step in filter(_has_usage, steps):
        total = totals[step.get("caller", "") if step["type"] == "llm" else step["span_id"]]
        _add_step(total, step, _INSTANCE_SUMS)
        if step.get("model"):
            total["models"].add(step["model"])
    callees_left = Counter(callers.values())
    ready = [module for module in callers if not callees_left[module]]
    for module in ready:
        caller = callers[module]
        if module in totals:
            _add(totals[caller], totals[module], _INSTANCE_SUMS + _COUNTS)
            totals[caller]["models"] |= totals[module]["models"]
        callees_left[caller] -= 1
        if not callees_left[caller] and caller in callers:
            ready.append(caller)
    return {
        module: total | {"models": sorted(total["models"])}
        for module, total in totals.items()
        if module in callers
    }


def _has_usage(step: Row) -> bool:
    """A model call, or a root with tokens from outside any recorded call."""
    tokens = step.get("input_tokens"), step.get("output_tokens")
    return step["type"] == "llm" or tokens != (None, None)


def _add_step(total: Row, step: Row, columns: Sequence[str]) -> None:
    _add(total, step, columns)
    tokens, is_call = (step.get("input_tokens"), step.get("output_tokens")), step["type"] == "llm"
    total["llm_calls"] += is_call
    total["uncounted_calls"] += is_call and None in tokens
    total["unpriced_calls"] += step.get("cost") is None and (is_call or any(tokens))


def _add(total: Row, part: Row, columns: Sequence[str]) -> None:
    for column in columns:
        if (value := part.get(column)) is not None:
            total[column] = min(total.get(column, 0) + value, _MAX_SUM)
