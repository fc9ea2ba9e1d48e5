from collections import defaultdict

import pytest

from obagent_otel import testing
from obagent_otel._core import context
from obagent_otel._integrations.langchain import tracked_runs
from obagent_semconv import read_attributes


@pytest.fixture
def seen():
    """An in-memory capture. Whatever a test records must also be a sound, finished trace."""
    with testing.capture() as captured:
        yield captured
    assert captured.open_spans() == []
    assert not tracked_runs._by_id
    assert not context._in_generators
    ids = [span.span_id for span in captured.spans]
    assert len(ids) == len(set(ids))
    places = defaultdict(list)
    for span in captured.spans:
        values, problems = read_attributes(span.attributes)
        assert problems == []
        assert not span.parent_id or span.parent_id in ids or values.get("obagent.run_root")
        if not values.get("obagent.run_root") and "obagent.alert.source" not in values:
            assert values["obagent.caller"] in ids
            place = values["obagent.caller"], values["obagent.seq"]
            places[place].append(values.get("obagent.fanout_group"))
    for groups in places.values():
        assert len(groups) == 1 or (len(set(groups)) == 1 and groups[0])
