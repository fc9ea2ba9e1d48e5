"""What the run's page says of another producer's span that lacks what we can read."""

from tests.support.spans import Trace


def test_a_half_read_span_shows_a_note_and_its_attributes_as_text(server, send):
    trace = Trace()
    agent = trace.span("invoke_agent a", None, {"gen_ai.operation.name": "invoke_agent"})
    tool = trace.span(
        "execute_tool find", agent, {"gen_ai.operation.name": "execute_tool", "acme.in": "<b>x"}
    )
    unknown = trace.span("ask", agent, {"acme.prompt_tokens": 4321})
    send(trace)

    def page(span):
        return server.request("GET", f"/runs/{trace.id}?select={span.id}").data.decode()

    assert "Not found in this span:</strong> the arguments · the result" in page(tool)
    assert "&lt;b&gt;x" in page(tool)
    assert "It is not counted." in page(unknown)
    assert "acme.prompt_tokens" in page(unknown)
