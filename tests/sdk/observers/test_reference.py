import re

import pytest

from obagent_otel import events, observers, policies, streams, watch
from tests.support.needs import ROOT


@pytest.mark.parametrize("module", [events, observers, policies, streams, watch])
def test_the_manual_names_everything_public(module):
    text = "".join(
        (ROOT / "docs" / "reference" / page).read_text() for page in ("observers.md", "streams.md")
    )
    named = {name for code in re.findall(r"`([^`\n]+)`", text) for name in re.findall(r"\w+", code)}
    assert set(module.__all__) - named == set()
