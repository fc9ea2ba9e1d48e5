import subprocess
import sys
from datetime import date

import pytest
from opentelemetry.sdk.trace import TracerProvider

from obagent_semconv import module_attributes, read_attributes, set_output, validate


def test_helpers_make_a_valid_module_of_a_stock_span():
    attributes = module_attributes(
        "shop.triage",
        kind="llm",
        title="分诊\ud800",
        structure={"system_prompt": "Be brief."},
        slots={"day": date(2026, 1, 2), "score": float("nan")},
        run_root=True,
    )
    span = TracerProvider().get_tracer("shop").start_span("triage", attributes=attributes)
    set_output(span, "42", ok=True)

    assert validate(span.attributes) == []
    assert read_attributes(span.attributes)[0] == {
        "obagent.module_key": "shop.triage",
        "obagent.kind": "llm",
        "obagent.title": "分诊\ufffd",
        "obagent.structure": {"system_prompt": "Be brief."},
        "obagent.slots": [
            {"key": "day", "name": "day", "value": "2026-01-02"},
            {"key": "score", "name": "score", "value": "NaN"},
        ],
        "obagent.run_root": True,
        "obagent.output": "42",
        "obagent.ok": True,
    }


def test_an_unwritable_value_is_labelled_and_spares_its_neighbours():
    cycle = []
    cycle.append(cycle)
    slots = [{"key": "bad", "value": cycle}, {"key": "good", "value": 1}]
    bad, good = read_attributes(module_attributes("k", slots=slots))[0]["obagent.slots"]
    assert bad["value"].startswith("[not recorded")
    assert good["value"] == 1


def test_a_structure_with_an_object_in_it_is_refused():
    with pytest.raises(TypeError, match="not JSON serializable"):
        module_attributes("k", structure={"tools": [object()]})


def test_the_conventions_load_none_of_the_sdk():
    program = "import obagent_semconv, sys; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"obagent_otel", "langchain_core", "opentelemetry"} & set(loaded)
