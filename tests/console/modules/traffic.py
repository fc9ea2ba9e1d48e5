"""Made-up production runs, and ways to ask a server about them."""

import itertools
import time
from urllib.parse import urlencode

from click.testing import CliRunner

from obagent_cli.main import main
from obagent_otel import config
from tests.support.spans import Trace, decoded, message, request_of

_minutes = itertools.count()


class Runs:
    def __init__(self):
        self.spans = []

    def add(
        self,
        key,
        prompt,
        ok,
        *,
        ticket="",
        declared=True,
        score=None,
        model="gpt-4o-mini",
        environment=None,
        release=None,
        session=None,
        thumbs=None,
        callee=None,
        **more,
    ):
        """One run, later than all before it, in which the module makes one model call."""
        start_ns = time.time_ns() + (next(_minutes) - 10_000) * 60 * 10**9
        resource = {"deployment.environment.name": environment, "service.version": release}
        trace = Trace(start_ns=start_ns, resource={k: v for k, v in resource.items() if v})
        session = {"session.id": session}
        agent = more.pop("agent", "shop.support")
        root = trace.root(agent, session, trial_id=more.pop("trial_id", None))
        structure = {"system_prompt": prompt} if declared else None
        more |= {"structure": structure, "declared": declared, "kind": "llm", "ok": ok}
        module = trace.module(
            key, root, session, slots={"ticket": ticket}, output=f"re: {ticket}", **more
        )
        said = [message("system", prompt), message("user", ticket)]
        trace.llm(
            module, model=model, messages=said, input_tokens=10 * len(prompt), output_tokens=5
        )
        if callee:
            trace.module(f"{key}.helper", module, structure={"source": callee})
        if score is not None:
            trace.annotation(module, f"rating-{trace.id}", name=score[0], score=score[1])
        if thumbs is not None:
            trace.annotation(root, f"thumbs-{trace.id}", name="thumbs", score=thumbs)
        self.spans += trace.spans
        return trace, module

    def decoded(self):
        return decoded(self.spans)

    def send(self, server):
        """Returns once they are settled."""
        server.send(request_of(self.spans))
        assert server.request("POST", "/api/import?settle=true", body=b"").status == 200


def compared(server, **query):
    return server.get_json(f"/api/compare?{urlencode(query)}")


def compare_command(server, *arguments):
    """In this process, which saves starting one. An earlier test may have read the settings."""
    config._reset()
    try:
        words = ["compare", *arguments]
        return CliRunner().invoke(main, words, env=server.env, catch_exceptions=False)
    finally:
        config._reset()


def findings(comparison):
    return {finding["metric"]: finding for finding in comparison["findings"]}
