"""A real `obagent serve` in a process of its own, on free ports."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import urllib3
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from tests.support.waiting import wait_for

OBAGENT = [sys.executable, "-m", "obagent_otel"]
_PORT_FLAGS = {
    "Console": "--port",
    "OTLP/HTTP": "--otlp-http-port",
    "OTLP/gRPC": "--otlp-grpc-port",
}
_LABELS = {"serve": list(_PORT_FLAGS), "console": ["Console"], "collector": list(_PORT_FLAGS)[1:]}


class Server:
    """Use it in a `with`. Started again, it comes back on the same ports with the same data."""

    def __init__(
        self,
        *flags,
        command="serve",
        data_dir=None,
        api_key="",
        console_key="",
        env=None,
        obagent=OBAGENT,
    ):
        self._scratch = tempfile.TemporaryDirectory(prefix="obagent-test-server-")
        self._log_path = Path(self._scratch.name) / "log"
        self._ports = dict.fromkeys(_LABELS[command], 0)
        self._obagent, self._command = obagent, command
        self._flags = [str(flag) for flag in flags]
        self._env = {"OBAGENT_API_KEY": api_key, "OBAGENT_CONSOLE_KEY": console_key, **(env or {})}
        self._pool = urllib3.PoolManager(retries=False, timeout=120, maxsize=200)
        self.data_dir = Path(data_dir or Path(self._scratch.name) / "data")
        if command == "serve" and "--clickhouse" not in self._flags:
            self._flags += ["--data-dir", str(self.data_dir)]
        self.api_key, self.console_key = api_key, console_key
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self._scratch.cleanup()

    def start(self):
        ports = [f"{_PORT_FLAGS[label]}={port}" for label, port in self._ports.items()]
        with self._log_path.open("w") as log:
            self.process = subprocess.Popen(
                [*self._obagent, self._command, *ports, *self._flags],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                env=os.environ | self._env,
            )
        try:
            wait_for(lambda: "Ctrl-C" in self.log or self.process.poll() is not None, timeout_s=120)
            assert self.process.poll() is None, f"the server did not start:\n{self.log}"
        except BaseException:
            self.kill()
            raise
        for label, port in re.findall(r"^  (Console|OTLP/\w+) .*:(\d+)$", self.log, re.MULTILINE):
            self._ports[label] = int(port)
        return self

    def stop(self, signal_number=signal.SIGTERM):
        """The exit code."""
        self.process.send_signal(signal_number)
        code = self.process.wait(timeout=120)
        self._pool.clear()
        return code

    def kill(self):
        self.stop(signal.SIGKILL)

    @property
    def log(self):
        """What it has printed since it was last started."""
        return self._log_path.read_text()

    @property
    def url(self):
        """The console, which takes OTLP/HTTP too. For a collector, its OTLP/HTTP port."""
        return f"http://127.0.0.1:{self._ports.get('Console') or self._ports['OTLP/HTTP']}"

    @property
    def otlp_http_url(self):
        return f"http://127.0.0.1:{self._ports['OTLP/HTTP']}"

    @property
    def grpc_address(self):
        return f"127.0.0.1:{self._ports['OTLP/gRPC']}"

    @property
    def env(self):
        """The environment for a program or a command that should use this server."""
        keys = {"OBAGENT_API_KEY": self.api_key, "OBAGENT_CONSOLE_KEY": self.console_key}
        return {**os.environ, "OBAGENT_ENDPOINT": self.url, **keys}

    def request(self, method, path, *, key=None, headers=None, **details):
        """The raw urllib3 answer. The console key goes along unless `key` is given, even as ""."""
        key = self.console_key if key is None else key
        headers = ({"Authorization": f"Bearer {key}"} if key else {}) | (headers or {})
        url = path if "://" in path else self.url + path
        return self._pool.request(method, url, headers=headers, redirect=False, **details)

    def get_json(self, path):
        return _ok(self.request("GET", path)).json()

    def sql(self, query):
        """The rows, as dicts."""
        return _ok(self.request("POST", "/api/sql", json={"sql": query})).json()["rows"]

    def send(self, request):
        """Stores an ExportTraceServiceRequest, its bytes, or OTLP/JSON as a dict."""
        if isinstance(request, dict):
            body, media_type = json.dumps(request), "application/json"
        else:
            body = request if isinstance(request, bytes) else request.SerializeToString()
            media_type = "application/x-protobuf"
        headers = {"Content-Type": media_type}
        reply = _ok(
            self.request("POST", "/v1/traces", key=self.api_key, headers=headers, body=body)
        )
        if isinstance(request, dict):
            return reply.json()
        return ExportTraceServiceResponse.FromString(reply.data)

    def obagent(self, *arguments, env=None, **details):
        """Runs a command of ours against this server, and gives the CompletedProcess."""
        return subprocess.run(
            [*self._obagent, *map(str, arguments)],
            env=self.env | (env or {}),
            capture_output=True,
            timeout=120,
            **({"text": True} | details),
        )

    def metric(self, name):
        """One sample from /metrics, named with its labels; 0 if it is not there yet."""
        lines = _ok(self.request("GET", "/metrics")).data.decode().splitlines()
        return next((float(line.split()[-1]) for line in lines if line.startswith(f"{name} ")), 0)


def _ok(response):
    assert response.status == 200, f"{response.status}: {response.data[:2000]!r}"
    return response
