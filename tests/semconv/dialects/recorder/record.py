"""Usage: record.py NAME COMMAND...

Runs a producer against a scripted model on loopback, and saves what it exports as the capture NAME,
or in the folder that RECORDER_FOLDER names.
"""

import gzip
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

import model
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from obagent_collector.receivers import protobuf
from obagent_semconv import otlp_json, trace_files

HERE = Path(__file__).resolve().parent
exported, logged = ExportTraceServiceRequest(), ExportLogsServiceRequest()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, kind, reply = self._body(), self.headers["Content-Type"], b""
        if self.path.endswith("/v1/traces"):
            exported.MergeFrom((otlp_json if "json" in kind else protobuf).loads(body).request)
        elif self.path.endswith("/v1/logs"):
            logged.MergeFromString(body)
        elif self.path.startswith("/model/"):
            answer = model.answer(self.path, json.loads(body))
            kind, reply = "application/json", json.dumps(answer).encode()
            if isinstance(answer, list):
                kind, reply = "text/event-stream", event_stream(answer).encode()
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def _body(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Transfer-Encoding") == "chunked":
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:size]
        return gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body

    def log_message(self, *arguments):
        pass


def event_stream(events):
    if "type" in events[0]:
        return "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
    return "".join(f"data: {data}\n\n" for data in [*map(json.dumps, events), "[DONE]"])


def environment(name, url, home):
    """Nothing is inherited, so no producer can find a real key or a real service."""
    return {
        "PATH": os.environ["PATH"],
        "HOME": home,
        "PYTHONDONTWRITEBYTECODE": "1",
        "RECORDER_URL": url,
        "OTEL_SERVICE_NAME": name,
        "OTEL_EXPORTER_OTLP_ENDPOINT": url,
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY",
        "OPENAI_BASE_URL": f"{url}/model/v1",
        "ANTHROPIC_BASE_URL": f"{url}/model",
        **dict.fromkeys(["LANGFUSE_HOST", "LANGSMITH_ENDPOINT", "TRACELOOP_BASE_URL"], url),
        **dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "LANGSMITH_API_KEY"], "none"),
        **dict.fromkeys(["LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY"], "none"),
        **dict.fromkeys(["TRACELOOP_TELEMETRY", "TRACELOOP_METRICS_ENABLED"], "false"),
        "LANGFUSE_MEDIA_UPLOAD_ENABLED": "false",
        "OPENAI_API_BASE": f"{url}/model/v1",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
        "CREWAI_TRACING_ENABLED": "false",
        **dict.fromkeys(["CREWAI_DISABLE_TELEMETRY", "CREWAI_DISABLE_VERSION_CHECK"], "true"),
        **dict.fromkeys(["DO_NOT_TRACK", "DISABLE_TELEMETRY", "HF_HUB_OFFLINE"], "1"),
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }


def without_vendor_text(request):
    """Claude Code's reminders describe the machine that recorded, in its vendor's words."""
    for resource_spans in request.resource_spans:
        for span in (span for scope in resource_spans.scope_spans for span in scope.spans):
            for pair in span.attributes:
                if pair.key == "system_reminders":
                    pair.value.string_value = "(left out)"
                elif pair.key == "system_prompt_preview" and len(pair.value.string_value) > 200:
                    pair.value.string_value = pair.value.string_value[:200]
    return request


def without_paths(request):
    text = otlp_json.dumps(request).decode()
    text = re.sub(r"(?:file://)?/[\w./-]*?/(site-packages|node_modules)/", r"<\1>/", text)
    text = re.sub(r"/[\w./-]*/lib/python3\.\d+/", "<python>/", text)
    for folder in (HERE, Path.cwd()):
        text = text.replace(str(folder), "<app>")
    return trace_files.loads(text.encode()).request


def main(name, *command):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, TemporaryDirectory() as home:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        subprocess.run(command, env=environment(name, url, home), check=True, timeout=300)
        server.shutdown()
    if not exported.resource_spans:
        sys.exit(f"{name} exported no spans.")
    content = gzip.compress(
        without_paths(without_vendor_text(exported)).SerializeToString(), mtime=0
    )
    folder = Path(os.environ.get("RECORDER_FOLDER", HERE.parent / "captures"))
    (folder / f"{name}.pb.gz").write_bytes(content)
    if logged.resource_logs:
        content = gzip.compress(logged.SerializeToString(), mtime=0)
        (folder / f"{name}.logs.pb.gz").write_bytes(content)


if __name__ == "__main__":
    main(*sys.argv[1:])
