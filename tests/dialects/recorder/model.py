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
    asks = bool(request.get("tools")) and "call_weather_1" not in json.dumps(request)
    turn = 1 if asks or not request.get("tools") else 2
    calls = CALLS if asks else []
    if path.endswith("/messages"):
        return _anthropic(turn, calls)
    if path.endswith("/responses"):
        return _response(turn, calls)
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
