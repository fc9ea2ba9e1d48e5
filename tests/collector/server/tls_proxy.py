"""A reverse proxy that ends TLS and serves one upstream under a path prefix."""

import http.client
import ssl
import subprocess
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from tests.support import needs

_HOP_BY_HOP = {"connection", "transfer-encoding", "content-length"}


def make_certificate(folder):
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    arguments = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 "
        "-subj /CN=localhost -addext subjectAltName=DNS:localhost,IP:127.0.0.1"
    )
    subprocess.run(
        [needs.program("openssl"), *arguments.split(), "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    return certificate, key


@contextmanager
def tls_proxy(folder, prefix, host="localhost"):
    """Set `upstream` (host:port) on what it gives. `rewrites` cuts the prefix and replaces Host."""
    certificate, key = make_certificate(folder)
    proxy = SimpleNamespace(upstream=None, rewrites=True, certificate=certificate)

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            if not self.path.startswith(prefix):
                return self.send_error(404)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {name.lower(): value for name, value in self.headers.items()}
            path = self.path
            if proxy.rewrites:
                path, headers["host"] = path.removeprefix(prefix) or "/", proxy.upstream
            with closing(http.client.HTTPConnection(proxy.upstream)) as upstream:
                upstream.request(self.command, path, body, headers)
                answer = upstream.getresponse()
                content = answer.read()
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                if name.lower() not in _HOP_BY_HOP:
                    self.send_header(name, value)
            self.send_header("Content-Length", len(content))
            self.end_headers()
            return self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_DELETE = forward

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        proxy.origin = f"https://{host}:{server.server_port}"
        proxy.url = proxy.origin + prefix
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            server.shutdown()
