"""Hides duplicates: a call or module that two spans of one trace both report."""

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from typing import Final

from obagent_collector.projection import gaps
from obagent_collector.projection.calls import merge_usage
from obagent_collector.projection.rows import FLOW_TYPES, Step
from obagent_collector.projection.tree import Tree
from obagent_semconv.dialects.readings import ModelCall
from obagent_semconv.messages import parts_in, text_of

# Two instrumentations read different clocks, some only to the millisecond.
_CLOCK_SLACK_NS: Final = 5_000_000

# What a step takes from its hidden duplicate. A group is copied whole if its first column is empty.
_COPIED_COLUMNS: Final = (
    ("payloads", "payload_numbers", "payload_scope", "reply_count", "input_ranges", "tools_number"),
    ("input", "slots_hash"),
    *((column,) for column in ("output", "model", "request_model", "provider", "response_id")),
    *((column,) for column in ("parameters", "finish_reason", "first_chunk_s", "tool_call_id")),
    *((column,) for column in ("session_id", "user_id")),
)
_EMPTY: Final[tuple[object, ...]] = (None, "", [])


def hide_duplicates(tree: Tree) -> None:
    """A placed step is never hidden, since its row is in the views before any settling."""
    _hide_idle_hooks(tree)
    _hide_nested_duplicates(tree)
    in_module = tree.nearest_above(frozenset({"module"}))
    for identity in (_response_id, _token_counts, _tool_call_id, _reply_if_needed(tree)):
        alike: dict[Hashable, list[Step]] = defaultdict(list)
        for step in tree.by_id.values():
            if not step.hidden and (key := identity(step)):
                alike[key].append(step)
        for steps in alike.values():
            _hide_overlapping_duplicates(steps, lambda step: (step.is_placed, step in in_module))


def _hide_idle_hooks(tree: Tree) -> None:
    busy: set[Step | None] = set()
    for step in reversed(tree.top_down):
        is_hook = step.is_undeclared_module and getattr(step.reading, "hide_if_idle", False)
        if is_hook and step not in busy and step.row["status"] != "failed":
            step.hidden = True
        if step in busy or not step.hidden:
            busy.add(tree.above.get(step))


def _hide_nested_duplicates(tree: Tree) -> None:
    """A call or module whose span is wrapped in a second span for the same thing."""
    outer_of = tree.nearest_above(FLOW_TYPES)
    inner_counts = Counter(
        outer for step, outer in outer_of.items() if step.type in FLOW_TYPES and not step.hidden
    )
    model_calls_within: dict[Step, list[Step]] = defaultdict(list)
    for step in reversed(tree.top_down):
        outer = outer_of.get(step)
        calls = model_calls_within.pop(step, [])
        if calls and not step.is_placed and (len(calls) > 1 or calls[0].is_placed):
            # It wraps real calls, and any usage that it has is their sum.
            step.hidden = True
        else:
            for call in calls:
                _merge(step, call)
            calls = [step]
        if outer is None or outer.type != step.type:
            continue
        if step.type == "llm":
            model_calls_within[outer] += calls
        elif not step.hidden and inner_counts[outer] == 1 and _is_same(outer, step):
            _merge(*((step, outer) if step.is_placed else (outer, step)))


def _is_same(outer: Step, inner: Step) -> bool:
    if outer.row["name"] != inner.row["name"]:
        return False
    if inner.type == "module":
        return inner.is_undeclared_module and outer.is_undeclared_module
    if inner.type != "tool":
        return False
    ids = {outer.row["tool_call_id"], inner.row["tool_call_id"]} - {""}
    same_call = outer.row["tool_call_id"] and inner.row["tool_call_id"]
    # A tool that calls itself is two real calls, both from one instrumentation.
    return len(ids) <= 1 and bool(same_call or outer.scope_name != inner.scope_name)


def _response_id(step: Step) -> Hashable:
    return step.row.get("response_id")


def _token_counts(step: Step) -> Hashable:
    if step.type == "llm" and step.row.get("input_tokens"):
        return step.row["input_tokens"], step.row.get("output_tokens")
    return None


def _reply_if_needed(tree: Tree) -> Callable[[Step], Hashable]:
    """Replies are compared only where a call has no counts, since that reads their content."""
    calls = [step for step in tree.by_id.values() if step.type == "llm" and not step.hidden]
    may_have_duplicates = len({step.scope_name for step in calls}) > 1
    lacks_counts = any(not step.row.get("input_tokens") for step in calls)
    return _reply if may_have_duplicates and lacks_counts else lambda _: None


def _reply(step: Step) -> Hashable:
    if not (isinstance(step.reading, ModelCall) and step.reading.replies):
        return None
    reply = step.reading.replies[0]
    called = tuple(str(part.get("name")) for part in parts_in([reply], "tool_call"))
    said = text_of([reply]).strip()
    return (said, called) if said or called else None


def _tool_call_id(step: Step) -> Hashable:
    return step.row.get("tool_call_id") and (step.row["tool_call_id"], step.row["name"])


def _hide_overlapping_duplicates(
    steps: list[Step], rank: Callable[[Step], tuple[bool, bool]]
) -> None:
    """Pairs off similar steps, in order of start, where one lasts throughout the other.

    Duplicates come from different instrumentations, so equal calls made in parallel stay apart.
    """
    # By scope, the steps that have no duplicate from it yet, in order of their end.
    waiting: dict[str, list[tuple[int, int]]] = {step.scope_name: [] for step in steps}
    if len(waiting) == 1:
        return
    kept = list(steps)
    for index, step in enumerate(steps):
        candidates = waiting[step.scope_name]
        found = bisect_left(candidates, (step.row["end_ns"] - _CLOCK_SLACK_NS, 0))
        if found < len(candidates) and _may_be_duplicates(kept[candidates[found][1]], step):
            first = candidates.pop(found)[1]
            best, other = sorted((kept[first], step), key=rank, reverse=True)
            _merge(best, other)
            kept[first] = best
            continue
        for scope_name, others in waiting.items():
            if scope_name != step.scope_name:
                insort(others, (step.row["end_ns"], index))


def _may_be_duplicates(earlier: Step, later: Step) -> bool:
    if later.row["start_ns"] > earlier.row["end_ns"]:
        return False
    for identity in (_response_id, _token_counts):
        if identity(earlier) and identity(later):
            return identity(earlier) == identity(later)
    # Two models that are asked in parallel often give one answer.
    shorter, longer = sorted((step.row.get("model", "") for step in (earlier, later)), key=len)
    return shorter.rpartition("/")[2] in longer


def _has_more_content(duplicate: Step, kept: Step) -> bool:
    """A span with no messages may still have payloads, which are its tools' definitions."""
    lacks_all, duplicate_lacks_all = (
        {"messages", "reply"} <= set(step.row.get("missing", ())) for step in (kept, duplicate)
    )
    return not kept.row["payloads"] or (lacks_all and not duplicate_lacks_all)


def _close_gaps(kept: Step, duplicate: Step) -> None:
    found = set(kept.row.get("missing", ())) - set(duplicate.row.get("missing", ()))
    if kept.type == "llm" and kept.row["payloads"]:
        # Messages and replies are taken together or not at all.
        found &= {"model", "tokens"}
    if found:
        gaps.close(kept.row, found)


def _merge(kept: Step, duplicate: Step) -> None:
    if duplicate.is_placed:
        return
    duplicate.hidden = True
    if kept.is_placed:
        # Its producer may have masked or withheld just what the duplicate would fill in.
        return
    if kept.type == "llm" and _has_more_content(duplicate, kept):
        kept.reading = duplicate.reading
        kept.row["payloads"] = []
    merge_usage(kept, duplicate)
    _close_gaps(kept, duplicate)
    for group in _COPIED_COLUMNS:
        if kept.row.get(group[0]) in _EMPTY and duplicate.row.get(group[0]) not in _EMPTY:
            kept.row.update(
                {column: duplicate.row[column] for column in group if column in duplicate.row}
            )
