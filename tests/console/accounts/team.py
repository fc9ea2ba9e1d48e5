"""A server that a team shares, and ways to be one of the team."""

import secrets
from urllib.parse import urlencode

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from tests.collector.server.traffic import PROTOBUF
from tests.support.server import Server

API_KEY, CONSOLE_KEY = "send-0123456789abcdef", "read-0123456789abcdef"
PASSWORD = "correct horse é"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def keyed_server(*flags, **details):
    return Server(*flags, api_key=API_KEY, console_key=CONSOLE_KEY, **details)


def unique(stem):
    return f"{stem}-{secrets.token_hex(4)}"


def ok(answer):
    assert answer.status < 300, answer.data[:500]
    return answer.json() if answer.data else None


def new_key(server, role, *projects, name=None, key=None):
    wanted = {"name": name or unique(role), "role": role, "projects": projects or None}
    return ok(server.request("POST", "/api/keys", key=key, json=wanted))["key"]


def send(server, key, request):
    """Gives what the answer says of spans that were left out."""
    body = request.SerializeToString()
    answer = server.request("POST", "/v1/traces", key=key, headers=PROTOBUF, body=body)
    assert answer.status == 200, answer.data
    return ExportTraceServiceResponse.FromString(answer.data).partial_success


def invite(server, role, *projects):
    """Gives the address and the link's token."""
    wanted = {"name": f"{unique(role)}@example.com", "role": role, "projects": projects or None}
    invited = ok(server.request("POST", "/api/users", json=wanted))
    return invited["name"], invited["link"].partition("token=")[2]


class Visitor:
    """Keeps its cookie as a browser would, but goes on sending one that was taken back."""

    def __init__(self, server, cookie=""):
        self.server, self.cookie = server, cookie

    def request(self, method, path, headers=None, **details):
        headers = {"Cookie": self.cookie} | (headers or {})
        answer = self.server.request(method, path, key="", headers=headers, **details)
        if "Max-Age=0" not in (given := answer.headers.get("Set-Cookie", "Max-Age=0")):
            self.cookie = given.partition(";")[0]
        return answer

    def post(self, path, **form):
        return self.request("POST", path, FORM, body=urlencode(form))

    @property
    def is_in(self):
        status = self.request("GET", "/api/scores").status
        assert status in (200, 401)
        return status == 200


def member(server, role, *projects):
    """Gives the address, and a visitor who is signed in with it."""
    address, token = invite(server, role, *projects)
    visitor = Visitor(server)
    assert visitor.post("/join", token=token, password=PASSWORD).status == 303
    return address, visitor
