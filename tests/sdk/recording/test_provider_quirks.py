"""Replies that LangChain or a client garbles or refuses, through the real OpenAI client."""

import pytest
from pydantic import BaseModel

from obagent_otel import observe
from obagent_otel.observers import TokenMonitor
from tests.support.model_server import ModelServer

HEAD = {"id": "c1", "created": 1, "model": "openai/gpt-4o-mini"}


class Parcel(BaseModel):
    weight: int


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


def usage(output_tokens):
    counts = {"prompt_tokens": 80, "completion_tokens": output_tokens}
    return {"usage": counts | {"total_tokens": 80 + output_tokens}}


def chunk(delta, reason=None):
    return HEAD | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}


@pytest.mark.parametrize("reason", ["length", "content_filter", "stop"])
def test_a_paid_reply_that_fits_no_schema_is_kept_and_counted(seen, server, reason):
    message = {"role": "assistant", "content": '{"weight": 1'}
    choice = {"index": 0, "message": message, "finish_reason": reason}
    server.verbatim(HEAD | {"choices": [choice]} | usage(40))
    budget = TokenMonitor()
    with observe.run("a", observers=[budget]), pytest.raises(Exception):  # noqa: B017
        server.openai_model().with_structured_output(Parcel).invoke("weigh it")

    (call,) = seen.run.flow
    assert (call.status, call.input_tokens, call.output_tokens) == ("failed", 80, 40)
    assert call.output[0]["parts"] == [{"type": "text", "content": '{"weight": 1'}]
    assert (call.output[0]["finish_reason"], budget.total_tokens) == (reason, 120)


def test_the_same_holds_for_the_responses_api(seen, server):
    part = {"type": "output_text", "text": '{"weight": 1', "annotations": []}
    message = {"type": "message", "id": "m", "role": "assistant", "content": [part]}
    counts = {"input_tokens": 80, "output_tokens": 40, "total_tokens": 120}
    server.verbatim(HEAD | {"status": "incomplete", "output": [message], "usage": counts})
    model = server.openai_model(use_responses_api=True).with_structured_output(Parcel)
    with observe.run("a"), pytest.raises(Exception):  # noqa: B017
        model.invoke("weigh it")

    (call,) = seen.run.flow
    assert (call.output_tokens, call.output[0]["finish_reason"]) == (40, "length")


@pytest.mark.parametrize(
    ("reasons", "expected"), [(["stop"] * 3, "stop"), (["tool_calls", "stop"], "tool_calls")]
)
def test_a_stream_with_several_last_chunks_names_its_model_and_reason_once(
    seen, server, reasons, expected
):
    first = chunk({"role": "assistant", "content": "Hi"})
    server.verbatim([first, *(chunk({}, reason) for reason in reasons)])
    with observe.run("a"):
        list(server.openai_model().stream("hi"))

    recorded = seen.run.flow[0].span.attributes
    assert recorded["gen_ai.response.model"] == "openai/gpt-4o-mini"
    assert recorded["gen_ai.response.finish_reasons"] == [expected]


def test_running_totals_in_every_chunk_are_not_added_up(seen, server):
    texts = [chunk({"role": "assistant", "content": "Hi"}) | usage(n) for n in (1, 2)]
    server.verbatim([*texts, chunk({}, "stop") | usage(2)])
    with observe.run("a"):
        list(server.openai_model().stream("hi"))

    assert (seen.run.flow[0].input_tokens, seen.run.flow[0].output_tokens) == (80, 2)
