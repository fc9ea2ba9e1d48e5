import json
import uuid

import pytest

from tests.support.browser import browser, page  # noqa: F401
from tests.support.judge_model import JudgeModel
from tests.support.quick_jobs import QUICK_JOBS
from tests.support.server import Server
from tests.support.spans import Trace, request_of
from tests.support.waiting import wait_for


@pytest.fixture(scope="session")
def judge_model():
    with JudgeModel() as model:
        yield model


@pytest.fixture
def model(judge_model):
    judge_model.asked.clear()
    return judge_model


@pytest.fixture(scope="session")
def server(judge_model):
    with Server("--allow-models", env=judge_model.env, obagent=QUICK_JOBS) as running:
        yield running


class Module:
    """A module in a project of its own."""

    def __init__(self, server):
        self.server, self.project = server, f"p{uuid.uuid4().hex[:8]}"
        self.key = f"{self.project}.support.reply"
        self.sent = 0

    def send(self, outputs, version="a", root=None, **more):
        """Gives each instance's `run_id` and `inst_id`."""
        spans, ids = [], []
        for output in outputs:
            self.sent += 1
            trace = Trace()
            top = trace.root(f"{self.project}.support", root, objective="help", output=[output])
            slots = [{"key": "ticket", "name": "Ticket", "value": f"ticket {self.sent}"}]
            details = {"slots": slots, "output": json.dumps(output), "fingerprint": version * 64}
            inst = trace.module(self.key, top, kind="llm", **details | more)
            trace.tool("look_up", inst, {"order": self.sent}, {"status": "shipped"})
            spans += trace.spans
            ids.append({"run_id": trace.id, "inst_id": inst.id})
        self.server.send(request_of(spans))
        count = f"SELECT count() AS n FROM oa_module_outcome WHERE module_key = '{self.key}'"
        wait_for(lambda: self.server.sql(count) == [{"n": self.sent}], timeout_s=120)
        return ids

    def said(self, count):
        """The judges' annotations, once so many count for the module."""
        sql = (
            "SELECT inst_id, score, text, author, source FROM oa_annotation "
            f"WHERE module_key = '{self.key}' AND author LIKE 'judge:%' ORDER BY text"
        )
        wait_for(lambda: len(self.server.sql(sql)) >= count, timeout_s=120)
        return self.server.sql(sql)

    def score(self, ids, scores, *, source="v1", name="good"):
        """As a judge with that source would."""
        said = [
            one | {"score": score, "problem": "failed" * (score is None), "reason": "Because."}
            for one, score in zip(ids, scores, strict=True)
        ]
        body = {"module_key": self.key, "name": name, "structure": {"source": source}}
        before = self.said(0)
        answer = self.server.request(
            "POST", "/api/judges/judgements", json=body | {"judgements": said}
        )
        assert answer.status == 204, answer.data
        self.said(len(before) + len(said))

    def rate(self, ids, scores, source="person"):
        rating = {"name": "good (random rating)", "source": source}
        said = [one | rating | {"score": score} for one, score in zip(ids, scores, strict=True)]
        answer = self.server.request("POST", "/api/annotations", json={"annotations": said})
        assert answer.status == 200, answer.data

    def report(self, name="good"):
        return self.server.get_json(f"/api/judges/report?key={self.key}&name={name}")


@pytest.fixture
def module(server):
    return Module(server)
