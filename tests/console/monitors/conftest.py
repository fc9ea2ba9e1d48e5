import pytest

from tests.support.quick_jobs import QUICK_JOBS
from tests.support.receiver import Receiver
from tests.support.server import Server


@pytest.fixture(scope="session")
def server():
    with Server(obagent=QUICK_JOBS) as running:
        yield running


@pytest.fixture
def receiver():
    with Receiver() as listening:
        yield listening


@pytest.fixture
def monitor(server, receiver):
    """Makes monitors that notify `receiver`, and deletes them after the test."""
    made = []

    def make(project, **fields):
        new = {"project": project, "notify": [receiver.url], **fields}
        answer = server.request("POST", "/api/monitors", json=new)
        assert answer.status == 200, answer.data
        made.append(answer.json())
        return made[-1]

    yield make
    for one in made:
        server.request("DELETE", f"/api/monitors/{one['id']}")
