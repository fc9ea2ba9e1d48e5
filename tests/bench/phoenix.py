"""Arize Phoenix as a peer, on loopback, with its telemetry and outside resources switched off."""

import os
import sqlite3
import subprocess
from contextlib import closing, suppress

import urllib3

from tests.bench.environments import python_with
from tests.support.waiting import free_port, wait_for

REQUIREMENT = "arize-phoenix==20.26.1"
# As its own container pins them. With the newest releases it does not import.
_OTEL = ("opentelemetry-sdk==1.45.0", "opentelemetry-instrumentation==0.66b0")
# Its gRPC port would listen on every interface, and no setting turns it off.
_LAUNCH = """
from phoenix.server.grpc_server import GrpcServer
from phoenix.server.main import main

async def stay_closed(self): pass
GrpcServer.__aenter__ = stay_closed
main()
"""
_SETTINGS = {
    "PHOENIX_HOST": "127.0.0.1",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ENABLE_MCP_SERVER": "false",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
}


class Phoenix:
    """Use it in a `with`. It keeps its default store, SQLite, in `folder`."""

    def __init__(self, folder):
        self._folder = folder
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"

    def __enter__(self):
        python = python_with(REQUIREMENT, *_OTEL, constrained=False)
        self._folder.mkdir(parents=True, exist_ok=True)
        own = {"PHOENIX_PORT": str(self._port), "PHOENIX_WORKING_DIR": str(self._folder)}
        with (self._folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [python, "-c", _LAUNCH, "serve"],
                env={"PATH": os.environ["PATH"], "HOME": str(self._folder), **_SETTINGS, **own},
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        try:
            wait_for(self._answers, timeout_s=300, interval_s=0.2)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def send(self, body):
        """It answers before the spans are stored."""
        headers = {"Content-Type": "application/x-protobuf"}
        reply = urllib3.request(
            "POST", f"{self.url}/v1/traces", body=body, headers=headers, timeout=120
        )
        assert reply.status == 200, reply.data

    def count(self):
        """Read from its file, so that asking costs it nothing."""
        with closing(sqlite3.connect(f"file:{self._folder}/phoenix.db?mode=ro", uri=True)) as db:
            return db.execute("SELECT count(*) FROM spans").fetchone()[0]

    def _answers(self):
        assert self.process.poll() is None, (self._folder / "log").read_text()
        with suppress(urllib3.exceptions.HTTPError):
            return urllib3.request("GET", f"{self.url}/healthz", retries=False).status == 200
