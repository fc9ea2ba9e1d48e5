"""Runs as the SDK sends them, with about 2 KB in each span and no text repeated between them."""

import functools
import random
from pydoc_data.topics import topics

from tests.support.spans import Trace, message

AGENTS = ("support", "research", "billing", "triage")
STEPS = ("plan", "retrieve", "draft", "review", "answer", "classify", "summarize")


@functools.cache
def _corpus():
    """English words at their natural frequencies, in an order that no compressor has seen."""
    words = " ".join(topics.values()).split()
    return " ".join(random.Random(0).choices([w for w in words if w.isalpha()], k=2_000_000))


def prose(chance, size_bytes):
    start = chance.randrange(len(_corpus()) - size_bytes)
    return _corpus()[start : start + size_bytes]


def _begin(chance, start_ns):
    agent = chance.choice(AGENTS)
    resource = {
        "service.name": agent,
        "service.version": "1.4.0",
        "deployment.environment.name": "staging" if chance.random() < 0.1 else "production",
    }
    trace = Trace(chance.randbytes(16).hex(), start_ns, resource)
    root = trace.root(
        f"acme.{agent}",
        {"session.id": chance.randbytes(8).hex(), "user.id": f"user-{chance.randrange(500)}"},
        objective=prose(chance, 200),
        output={"text": prose(chance, 1400)},
        error="The upstream service timed out" if chance.random() < 0.05 else None,
        span_id=chance.randbytes(8).hex(),
        start=0,
        end=chance.uniform(20, 40),
    )
    return trace, root


def _module(chance, trace, caller, key, start, **more):
    return trace.module(
        key,
        caller,
        slots={"question": prose(chance, 200), "context": prose(chance, 800)},
        output={"text": prose(chance, 560)},
        kind="agent",
        ok=chance.random() < 0.9,
        span_id=chance.randbytes(8).hex(),
        start=start,
        end=start + chance.lognormvariate(0, 0.4),
        **more,
    )


def module_run(chance, size, start_ns=None):
    """Only modules, each of which says where it belongs, so that nothing needs settling."""
    trace, root = _begin(chance, start_ns)
    for place in range(size - 1):
        key = f"{root.attributes['obagent.module_key']}.{STEPS[place % len(STEPS)]}"
        _module(chance, trace, root, key, place, fingerprint="5" * 32)
    return trace


def agent_run(chance, size, start_ns=None):
    """A root, and modules that each make a model call and a tool call."""
    trace, root = _begin(chance, start_ns)
    for place in range(size // 3 + 1):
        step, start = STEPS[place % len(STEPS)], place * 60 / size
        key = f"{root.attributes['obagent.module_key']}.{step}"
        prompt = prose(random.Random(key), 400)
        stated = {"structure": {"system_prompt": prompt}} if place < len(STEPS) else {}
        version = random.Random(key).randbytes(16).hex()
        stated |= {"fingerprint": version, "variant": version[::-1]}
        module = _module(chance, trace, root, key, start, **stated)
        trace.llm(
            module,
            messages=[message("user", prose(chance, 900))],
            reply=prose(chance, 500),
            input_tokens=chance.randrange(500, 3000),
            output_tokens=chance.randrange(50, 400),
            span_id=chance.randbytes(8).hex(),
            start=start,
            end=start + 0.2,
        )
        trace.tool(
            "search",
            module,
            {"query": prose(chance, 80)},
            {"passages": [prose(chance, 480) for _ in range(3)]},
            span_id=chance.randbytes(8).hex(),
            start=start + 0.2,
            end=start + 0.3,
        )
    del trace.spans[size:]
    return trace


def foreign_run(chance, size=11):
    """Plain GenAI spans, which show only once their trace is settled."""
    trace = Trace(chance.randbytes(16).hex())
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "helper"}
    root = trace.span("invoke_agent helper", None, agent)
    for _ in range(size // 2):
        asked = [message("user", prose(chance, 1200))]
        trace.llm(root, placed=False, messages=asked, reply=prose(chance, 500), input_tokens=400)
        trace.tool("search", root, {"query": "parcel"}, prose(chance, 1600), placed=False)
    del trace.spans[size:]
    return trace
