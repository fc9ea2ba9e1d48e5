import inspect
import re

import pytest

import obagent_otel
from obagent_otel import observe, runtime, testing
from obagent_otel.integrations import langchain, langgraph
from tests.support.needs import ROOT


def names_in_code(*pages):
    text = "".join((ROOT / "docs" / "reference" / page).read_text() for page in pages)
    return {name for code in re.findall(r"`([^`\n]+)`", text) for name in re.findall(r"\w+", code)}


@pytest.mark.parametrize("module", [obagent_otel, observe, runtime, langchain, langgraph, testing])
def test_the_reference_names_everything_public(module):
    public = set(module.__all__)
    for name in module.__all__:
        member = getattr(module, name)
        if inspect.isclass(member) and name != "ScriptedChatModel":
            public |= {field for field in vars(member) if not field.startswith("_")}
    assert public - names_in_code("testing.md" if module is testing else "api.md") == set()


@pytest.mark.parametrize("function", [observe.run, observe.module, observe.ModuleHandle.declare])
def test_the_reference_names_every_argument(function):
    assert set(inspect.signature(function).parameters) - names_in_code("api.md") <= {"self"}
