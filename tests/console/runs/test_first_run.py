"""The empty console's lines, run just as its buttons copy them, on a server that has keys."""

import os
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.support import needs
from tests.support.browser import browser, opened_page, serious_findings  # noqa: F401
from tests.support.server import Server
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

# ruff: noqa: F811

TRACED_PROGRAM = """
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
provider.get_tracer("app").start_span("chat", attributes={"gen_ai.operation.name": "chat"}).end()
"""


def test_each_way_sends_a_run_and_the_page_turns_into_the_list(browser, tmp_path):
    for program in ("bash", "curl", "openssl"):
        needs.program(program)
    keys = {"api_key": "sending-key-0123456789", "console_key": "reading-key-0123456789"}
    reader = {"Authorization": f"Bearer {keys['console_key']}"}
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "OBAGENT_API_KEY": keys["api_key"]}
    with Server(**keys) as server, opened_page(browser, extra_http_headers=reader) as page:
        page.goto(server.url)
        assert keys["api_key"] not in page.content()
        lines = {}
        for way, scheme in (("Python", "light"), ("OpenTelemetry", "dark"), ("curl", "light")):
            page.emulate_media(color_scheme=scheme)
            page.get_by_role("radio", name=way).check()
            lines[way] = page.get_by_role("button", name="Copy").get_attribute("data-copy")
            assert page.locator("pre:visible").inner_text() == lines[way].rstrip()
            assert serious_findings(page) == []

        (tmp_path / "first.py").write_text(lines["Python"])
        (tmp_path / "traced.py").write_text(TRACED_PROGRAM)
        scripts = ['"$0" first.py', lines["OpenTelemetry"] + '"$0" traced.py', lines["curl"]]
        for count, script in enumerate(scripts, 1):
            subprocess.run(
                ["bash", "-ec", script, sys.executable], env=env, cwd=tmp_path, check=True
            )
            wait_for(lambda count=count: len(server.get_json("/api/runs")["runs"]) == count)
        expect(page.get_by_role("link", name="Send a first run").first).to_be_visible()

        page.goto(f"{server.url}/docs")
        example = page.locator("section", has_text="List runs").locator("pre").inner_text()
        env["OBAGENT_CONSOLE_KEY"] = keys["console_key"]
        assert b"Send a first run" in subprocess.check_output(["bash", "-c", example], env=env)
