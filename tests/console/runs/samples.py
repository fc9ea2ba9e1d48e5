"""Runs that several of the console's tests read."""

import base64
import io
import json
import struct
import wave
import zlib

from tests.support.spans import Trace, message

PROMPT = "You are a support agent for Acme.\nLook up the order before you promise anything."
LOOKUP = {
    "name": "lookup_order",
    "description": "Find an order by its number.",
    "parameters": {"type": "object", "properties": {"number": {"type": "string"}}},
}
GRAPH = {
    "nodes": [
        {"key": name, "module_key": f"acme.support.{name}"}
        for name in ("route", "answer", "escalate", "tidy", "judge")
    ],
    "edges": [
        {"from": "__start__", "to": "route"},
        {"from": "route", "to": "answer", "conditional": True},
        {"from": "route", "to": "escalate", "conditional": True},
        {"from": "answer", "to": "tidy"},
        {"from": "tidy", "to": "judge"},
        {"from": "judge", "to": "answer", "conditional": True, "loop": True},
        {"from": "judge", "to": "__end__", "conditional": True},
        {"from": "escalate", "to": "__end__"},
    ],
}


def png(width=96, height=64):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    pixels = zlib.compress((b"\0" + b"\x8b\x5c\xf6" * width) * height)
    image = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels)
    return base64.b64encode(image + chunk(b"IEND", b"")).decode()


def silence(seconds=0.5):
    with wave.open(sound := io.BytesIO(), "wb") as file:
        file.setparams((1, 1, 8000, 0, "NONE", ""))
        file.writeframes(b"\x80" * int(8000 * seconds))
    return base64.b64encode(sound.getvalue()).decode()


def numbered(scope, context, delivered, reply=None):
    """The attributes of a model call whose messages cross once."""
    return {
        "obagent.payload.scope": scope,
        "obagent.payload.input": context,
        "obagent.payload.items": json.dumps(delivered),
        "obagent.payload.reply": reply,
    }


def support_run():
    """A router, a tool loop, a code stage and three judges, one of which fails."""
    trace, question = Trace(), "Where is my order 1042? 订单还没到。"
    root = trace.root(
        attributes={"session.id": "chat-7", "deployment.environment.name": "production"},
        objective="Answer the customer about order 1042",
        structure={"graph": GRAPH},
        output={"reply": "Your order ships tomorrow.", "approved": False},
        start=0,
        end=6.4,
    )
    route = trace.module(
        "acme.support.route", root, kind="llm", title="Route", start=0.1, end=0.8, ok=True,
        structure={"system_prompt": "Name the topic.", "model": "gpt-4o-mini"},
        slots=[{"key": "question", "name": "Question", "value": question}, {"key": "history"}],
        output={"topic": "shipping", "confidence": 0.93},
    )  # fmt: skip
    trace.llm(
        route, messages=[message("system", "Name the topic."), message("user", question)],
        reply='{"topic": "shipping"}', input_tokens=120, output_tokens=8, start=0.1, end=0.8,
    )  # fmt: skip
    origin = [{"kind": "invocation", "inst_id": route.id, "field": "topic"}]
    answer = trace.module(
        "acme.support.answer", root, kind="agent", title="Answer", start=0.9, end=4.1, ok=True,
        structure={
            "system_prompt": PROMPT, "tools": [LOOKUP], "model": "gpt-4o-mini",
            "parameters": {"temperature": 0.2},
        },
        slots=[{"key": "topic", "name": "Topic", "value": "shipping", "origin": origin}],
        output={"headline": "Ships tomorrow", "body": "It ships **tomorrow**.", "debug": "secret"},
        view={"summary": "headline", "fields": [{"key": "body", "name": "Reply", "as": "md"}],
              "hide": ["debug"]},
    )  # fmt: skip
    call = {
        "type": "tool_call",
        "id": "c1",
        "name": "lookup_order",
        "arguments": {"number": "1042"},
    }
    thinking = {"type": "reasoning", "content": "I need the order first."}
    opening = {"0": message("system", PROMPT), "1": message("user", question)}
    trace.llm(
        answer, numbered("s", "0-1", opening, "2"), input_tokens=410, output_tokens=31,
        reply={"role": "assistant", "parts": [thinking, call]}, start=0.9, end=1.9,
    )  # fmt: skip
    order = {"state": "packed", "carrier": "DHL"}
    tool = trace.tool(
        "lookup_order", answer, call["arguments"], order, call_id="c1", start=2, end=2.6
    )
    request = {"http.request.method": "GET", "url.full": "https://shop.example/orders/1042"}
    trace.span("GET /orders", tool, request, start=2.1, end=2.5)
    trace.alert(answer, "warning", "Half of the token budget is spent.", start=2.6, end=2.6)
    result = {
        "role": "tool",
        "parts": [{"type": "tool_call_response", "id": "c1", "response": order}],
    }
    trace.llm(
        answer, numbered("s", "0-3", {"3": result}, "4"), reply="It ships **tomorrow**.",
        input_tokens=480, output_tokens=22, start=2.7, end=4.1,
    )  # fmt: skip
    trace.module(
        "acme.support.tidy", root, kind="code", title="Tidy", start=4.1, end=4.11, ok=True,
        structure={"source": "def tidy(text: str) -> str:\n    return text.strip()  # no more"},
        slots={"text": " It ships tomorrow. "}, output="It ships tomorrow.",
    )  # fmt: skip
    judges = [
        trace.module(
            "acme.support.judge", root, kind="llm", title="Judge", seq=3, fanout_group="g",
            branch_key=aspect, structure={"system_prompt": "Rate the reply."}, start=4.2, end=end,
            slots={"aspect": aspect}, output=None if error else {"score": 0.9}, error=error,
        )
        for aspect, end, error in [
            ("tone", 5.1, None), ("facts", 6.3, "the verdict is no JSON"), ("policy", 5.6, None),
        ]
    ]  # fmt: skip
    trace.llm(
        judges[0],
        model="house-model",
        reply="0.9",
        input_tokens=90,
        output_tokens=2,
        start=4.2,
        end=5.1,
    )
    trace.named = {
        "root": root,
        "route": route,
        "answer": answer,
        "tool": tool,
        "failed": judges[1],
    }
    return trace


def planning_run(rounds=3, anchor="plan"):
    """A prelude, and then a loop around a plan and two checks for each round."""
    trace = Trace()
    root = trace.root("acme.planner", round_anchor=anchor, start=0, end=rounds + 2)
    trace.module("acme.planner.prepare", root, start=0.1, end=0.5)
    loop = trace.module("acme.planner.loop", root, start=0.6, end=rounds + 1)
    for number in range(1, rounds + 1):
        plan = {"start": number, "end": number + 0.3, "output": f"plan {number}"}
        trace.llm(trace.module("acme.planner.loop.plan", loop, **plan), input_tokens=number,
                  output_tokens=0, start=number, end=number + 0.2)  # fmt: skip
        for branch in "ab":
            trace.module(
                "acme.planner.loop.check", loop, seq=2 * number - 1, fanout_group=f"g{number}",
                branch_key=f"{number}{branch}", start=number + 0.4, end=number + 0.9,
            )  # fmt: skip
    return trace
