"""A stand-in for a ClickHouse server: its HTTP interface in front of chDB, in a process of its own.

It drives clickhouse-connect's HTTP path, and holds a client to the server's rules on passwords,
sessions and the size of a field. It has no users, grants or replication.

    with ClickHouseFront(tmp_path) as front:
        Store.connect(front.url)
"""

import base64
import email.parser
import email.policy
import re
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, quote, urlsplit

USER, PASSWORD = "tester", "p@ss/word"

_MAX_FIELD_BYTES = 128 * 1024
_NOT_SETTINGS = {"query", "database", "session_id", "query_id", "client_protocol_version"}
_NOT_SETTINGS |= {"wait_end_of_query", "buffer_size", "compress", "decompress"}
_INSERT = re.compile(rb"\s*(INSERT INTO [^\n]*?) FORMAT (\w+)\n")
# A cluster of one. The engine knows the replica for itself by the port, and connects to nothing.
_CONFIG = """<clickhouse><tcp_port>{port}</tcp_port><remote_servers><alone><shard><replica>
<host>127.0.0.1</host><port>{port}</port></replica></shard></alone></remote_servers></clickhouse>"""


class ClickHouseFront:
    """`stop()` and `start()` make an outage; the port and the data stay."""

    def __init__(self, directory):
        self._directory = directory
        self._process = None
        self.port = 0

    @property
    def url(self):
        return f"http://{USER}:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}"

    def start(self):
        command = [sys.executable, "-P", __file__, str(self._directory), str(self.port)]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE)
        self.port = int(self._process.stdout.readline())

    def stop(self):
        self._process.kill()
        self._process.communicate()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        if self._process.poll() is None:
            self.stop()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        if self.path == "/ping":
            self._reply(200, b"Ok.\n")
        else:
            self.do_POST()

    def do_POST(self):
        fields, body = self._read()
        expected = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        if self.headers["Authorization"] != f"Basic {expected}":
            return self._refuse(403, "Code: 516. DB::Exception: Authentication failed")
        if any(len(value.encode()) > _MAX_FIELD_BYTES for value in fields.values()):
            return self._refuse(400, "Code: 1000. HTML Form Exception: Field value too long")
        session = self.server.sessions.setdefault(fields.get("session_id"), threading.Lock())
        if "session_id" in fields and not session.acquire(blocking=False):
            return self._refuse(500, "Code: 373. DB::Exception: Session is locked")
        try:
            result = self._execute(fields, body)
        except Exception as error:
            return self._refuse(500, str(error))
        finally:
            if "session_id" in fields:
                session.release()
        return self._reply(200, result)

    def _read(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        fields = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
        content_type = self.headers["Content-Type"] or ""
        if not content_type.startswith("multipart/"):
            return fields, body
        parser = email.parser.BytesParser(policy=email.policy.HTTP)
        form = parser.parsebytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body)
        for part in form.iter_parts():
            name = part.get_param("name", header="content-disposition")
            fields[name] = part.get_payload(decode=True).decode()
        return fields, b""

    def _execute(self, fields, body):
        statement = f"{fields['query']}\n".encode() + body if "query" in fields else body
        parameters = {k.removeprefix("param_"): v for k, v in fields.items() if k[:6] == "param_"}
        settings = [
            f"{name} = '{value}'"
            for name, value in fields.items()
            if name not in _NOT_SETTINGS and not name.startswith("param_")
        ]
        connection = self.server.connect()
        try:
            connection.query(f"USE `{fields.get('database', 'default')}`")
            if settings:
                connection.query(f"SET {', '.join(settings)}")
            insert = _INSERT.match(statement)
            if insert is None:
                return connection.query(statement.decode(), "TSV", params=parameters).bytes()
            with tempfile.NamedTemporaryFile() as data:
                data.write(statement[insert.end() :])
                data.flush()
                into, data_format = insert[1].decode(), insert[2].decode()
                connection.query(f"{into} FROM INFILE '{data.name}' FORMAT {data_format}")
            return b""
        finally:
            connection.close()

    def _refuse(self, status, text):
        code = re.search(r"Code: (\d+)", text)
        self._reply(status, text.encode(), {"X-ClickHouse-Exception-Code": code[1] if code else 0})

    def _reply(self, status, body, headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _serve(directory, port):
    import chdb

    server = ThreadingHTTPServer(("127.0.0.1", int(port)), _Handler)
    config = Path(directory) / "config.xml"
    config.parent.mkdir(parents=True, exist_ok=True)
    config.write_text(_CONFIG.format(port=server.server_port))
    server.connect, server.sessions = lambda: chdb.connect(f"{directory}?config-file={config}"), {}
    # The engine stops whenever its last connection closes.
    with server.connect():
        print(server.server_port, flush=True)
        server.serve_forever()


if __name__ == "__main__":
    _serve(*sys.argv[1:])
