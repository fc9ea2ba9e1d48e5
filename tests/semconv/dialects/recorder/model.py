"""The scripted model, in the words of three APIs. It asks for both tools, and then answers."""

import json

import priced_calls
import scenario

CALLS = [
    ("call_weather_1", "get_weather", {"city": "北京"}),
    ("call_stock_2", "get_stock_price", {"symbol": "ACME"}),
]
THOUGHT = "Two look-ups are needed."


def answer(path, request):
    """A JSON document, or the list of them that makes a stream."""
    if "/priced/" in path:
        return priced_calls.answer(request)
    offered = [tool.get("function", tool).get("name", "") for tool in request.get("tools") or ()]
    # Claude Code puts the name of a tool's server in front of the tool's.
    calls = [
        (id_, name, given) for id_, end, given in CALLS for name in offered if name.endswith(end)
    ]
    turn = 2 if offered and "call_weather_1" in json.dumps(request) else 1
    if "Agent" in offered:
        given = {"subagent_type": "demo_agent", "description": "Ask", "prompt": scenario.QUESTION}
        asked = "call_agent_0" in json.dumps(request)
        calls = [] if asked else [("call_agent_0", "Agent", given | {"run_in_background": False})]
    elif turn == 2:
        calls = []
    elif not calls and (handoffs := [name for name in offered if name.startswith("transfer_to_")]):
        given = {"agent_name": "demo_agent"} if handoffs[0] == "transfer_to_agent" else {}
        calls = [("call_handoff_0", handoffs[0], given)]
    if not calls and "final_answer" in offered:
        calls = [("call_answer_3", "final_answer", {"answer": scenario.ANSWER})]
    if path.partition("?")[0].endswith("/messages"):
        message = _anthropic(turn, calls)
        return _anthropic_events(message) if request.get("stream") else message
    if path.endswith("/responses"):
        return _response(turn, calls) | {k: request.get(k) for k in ("instructions", "tools")}
    return _completion(turn, calls, request.get("stream"))


def _completion(turn, calls, is_streamed):
    head = {"id": f"chatcmpl-mock-{turn}", "created": 1, "model": "gpt-4o-mini-2024-07-18"}
    usage = {
        "prompt_tokens": 101 * turn,
        "completion_tokens": 11 * turn,
        "total_tokens": 112 * turn,
        "prompt_tokens_details": {"cached_tokens": 32 * turn},
        "completion_tokens_details": {"reasoning_tokens": 4 * turn},
    }
    asked = [
        {"id": id_, "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
        for id_, name, given in calls
    ]
    ending = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    if not is_streamed:
        said = {"content": None, "tool_calls": asked} if calls else {"content": scenario.ANSWER}
        choices = [ending | {"message": {"role": "assistant", **said}}]
        return head | {"object": "chat.completion", "choices": choices, "usage": usage}
    deltas = [{"tool_calls": [call | {"index": i}]} for i, call in enumerate(asked)]
    deltas = deltas or [{"content": scenario.ANSWER[:5]}, {"content": scenario.ANSWER[5:]}]
    deltas[0]["role"] = "assistant"
    choices = [{"index": 0, "delta": delta} for delta in deltas] + [ending | {"delta": {}}]
    head["object"] = "chat.completion.chunk"
    return [head | {"choices": [c]} for c in choices] + [head | {"choices": [], "usage": usage}]


def _response(turn, calls):
    text = {"type": "output_text", "text": scenario.ANSWER, "annotations": []}
    output = [{"type": "message", "id": "msg_1", "role": "assistant", "content": [text]}]
    if calls:
        summary = [{"type": "summary_text", "text": THOUGHT}]
        output = [{"type": "reasoning", "id": "rs_1", "summary": summary}] + [
            {"type": "function_call", "call_id": id_, "name": name, "arguments": json.dumps(given)}
            for id_, name, given in calls
        ]
    return {
        "id": f"resp_mock_{turn}",
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "model": "gpt-4o-mini-2024-07-18",
        "output": output,
        "usage": {
            "input_tokens": 101 * turn,
            "output_tokens": 11 * turn,
            "total_tokens": 112 * turn,
            "input_tokens_details": {"cached_tokens": 32 * turn},
            "output_tokens_details": {"reasoning_tokens": 4 * turn},
        },
    }


def _anthropic(turn, calls):
    content = [{"type": "text", "text": scenario.ANSWER}]
    if calls:
        content = [{"type": "thinking", "thinking": THOUGHT, "signature": "c2ln"}] + [
            {"type": "tool_use", "id": id_, "name": name, "input": given}
            for id_, name, given in calls
        ]
    return {
        "id": f"msg_mock_{turn}",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-4-5-20250929",
        "content": content,
        "stop_reason": "tool_use" if calls else "end_turn",
        "usage": {
            "input_tokens": 59 * turn,
            "cache_read_input_tokens": 32 * turn,
            "cache_creation_input_tokens": 10 * turn,
            "output_tokens": 11 * turn,
        },
    }


def _anthropic_events(message):
    events = [{"type": "message_start", "message": message | {"content": [], "stop_reason": None}}]
    for index, block in enumerate(message["content"]):
        if block["type"] == "tool_use":
            start = block | {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        else:
            kind = block["type"]
            start, delta = block | {kind: ""}, {"type": f"{kind}_delta", kind: block[kind]}
        events += [
            {"type": "content_block_start", "index": index, "content_block": start},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    ending = {"delta": {"stop_reason": message["stop_reason"]}, "usage": message["usage"]}
    return [*events, {"type": "message_delta", **ending}, {"type": "message_stop"}]
