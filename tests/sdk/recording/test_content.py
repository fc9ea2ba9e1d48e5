import json
import re
import threading
from collections.abc import Mapping
from types import MappingProxyType

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool

from obagent_otel import configure, observe
from obagent_otel._core import values
from obagent_otel.observe import InputBlock
from obagent_otel.testing import ScriptedChatModel, capture
from tests.support.graphs import line

SECRET = "4111-1111"


def output_of(value):
    with capture() as seen, observe.run("a") as run:
        run.finish(final_output={"v": value})
    attributes = seen.run.span.attributes
    json.loads(attributes["obagent.output"].encode(), parse_constant=pytest.fail)
    return seen.run.output["v"], attributes.get("obagent.cut")


class Unprintable:
    def __repr__(self):
        raise RuntimeError("no repr")


def nested(depth):
    return [nested(depth - 1)] if depth else "core"


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ([float("nan"), float("-inf")], ["NaN", "-Infinity"]),
        ([2**53 + 1, 2**64 - 1, -(2**70)], [2**53 + 1, 2**64 - 1, -(2**70)]),
        ({"k\ud800\0": "中\udc00\0文"}, {"k\ufffd\ufffd": "中\ufffd\ufffd文"}),
        ({1: "a", "1": "b", (2, 3): "c"}, {"1": "a", "1'": "b", "[2,3]": "c"}),
        (nested(100), nested(100)),
    ],
)
def test_awkward_values_arrive_exactly_as_strict_json(value, shown):
    assert output_of(value) == (shown, None)


def test_what_cannot_be_shown_is_labelled_as_cut():
    cyclic = []
    cyclic.append(cyclic)
    shown, cut = output_of([cyclic, Unprintable(), 10**5000, b"x" * 1000, nested(500)])
    labels = ["[cut: unreadable Unprintable]", "[cut: huge integer]", "[cut: 1,000 bytes]"]
    assert shown[:4] == [["[cut: cycle]"], *labels]
    assert "[cut: deeper than" in str(shown[4]) and cut == ["obagent.output"]


def test_a_value_that_doubles_at_every_level_is_bounded(monkeypatch):
    monkeypatch.setattr(values, "MAX_ITEMS", 1000)
    value = []
    for _ in range(60):
        value = [value, value]
    assert output_of(value)[1] == ["obagent.output"]


# Drawing each character of a long text would take most of the test's time.
LONG_TEXTS = st.builds(lambda text, times: text * times, st.text(max_size=6), st.integers(1, 500))


@given(
    st.recursive(
        st.none() | st.integers() | st.floats() | LONG_TEXTS | st.binary(),
        lambda inner: st.lists(inner, max_size=40) | st.dictionaries(LONG_TEXTS, inner),
        max_leaves=20,
    )
)
def test_any_value_fits_the_limit(value):
    configure(max_value_bytes=1024)
    shown, _ = output_of([value] * 20)
    # The SDK's own encoder, since others spell a float's exponent differently.
    assert len(values.dumps(shown)) <= 1024


def test_bad_characters_in_names_and_errors_cost_only_themselves(seen):
    with pytest.raises(ValueError), observe.run("a\0"), observe.module("m\ud800"):
        raise ValueError("x\udc00y\0z")
    module = seen.run.module("m\ufffd")
    assert module.span.status_message == "ValueError: x\ufffdy\ufffdz"


def test_state_is_neither_consumed_nor_changed_nor_shown_as_it_later_became(seen):
    extra = {"numbers": (n for n in range(3)), "lock": threading.Lock(), "odd": Unprintable()}

    def node(state):
        state["extra"]["later"] = True
        return {"log": list(state["extra"]["numbers"])}

    with observe.run("a"):
        assert line(node=node).invoke({"extra": extra})["log"] == [0, 1, 2]
    assert list(seen.run.module("node").slots["extra"]) == ["numbers", "lock", "odd"]


def test_two_hundred_slots_and_messages_take_few_attributes(seen):
    with observe.run("a"), observe.module("m") as module:
        module.declare(blocks=[InputBlock(f"s{n}", str(n)) for n in range(200)])
        ScriptedChatModel("ok").invoke([HumanMessage(str(n)) for n in range(200)])
    assert len(seen.run.module("m").slots) == len(seen.run.nodes("llm")[0].input) == 200
    assert max(len(span.attributes) for span in seen.spans) < 32


def test_a_huge_image_is_cut_and_marked_and_its_neighbours_stay_whole(seen):
    url = "data:image/png;base64," + "A" * 8_000_000
    content = [{"type": "text", "text": "Look."}, {"type": "image_url", "image_url": {"url": url}}]
    with observe.run("a"), observe.module("m") as module:
        module.declare(blocks=[InputBlock("Photo", url), InputBlock("Question", "What is it?")])
        ScriptedChatModel("ok").invoke([HumanMessage("first"), HumanMessage(content)])
    module = seen.run.module("m")
    (call,) = module.flow
    text, image = call.input[1]["parts"]
    assert text["content"] == "Look." and image["content"].endswith("more characters]")
    assert call.span.attributes["obagent.cut"] == ["obagent.payload.items.1"]
    assert len(call.span.attributes["obagent.payload.items"]) < 1_100_000
    assert module.slots["Question"] == "What is it?"
    assert module.span.attributes["obagent.cut"] == ["obagent.slots"]


def leaky_program(seen):
    """Puts the secret everywhere that content can go, and returns all that was recorded."""

    @tool(description=SECRET)
    def charge(card: str) -> str:
        raise ValueError(f"declined {card}")

    with pytest.raises(ValueError), observe.run("a", objective=SECRET, payload={"card": SECRET}):
        module = observe.current()
        module.declare(system_prompt=SECRET, tools=[charge], blocks=[InputBlock("Card", SECRET)])
        answer = ScriptedChatModel(SECRET).bind_tools([charge]).invoke(SECRET, stop=[SECRET])
        module.record_stage("s", output=[answer, f"https://example.com/{SECRET}.png"], note=SECRET)
        module.record_note(SECRET)
        module.record_llm(content=SECRET, payload=SECRET)
        live = seen.open_spans()
        line(pay=lambda state: charge.invoke(state["log"][0])).invoke({"log": [SECRET]})
    return repr([*live, *seen.spans])


def redact(name, value):
    return json.loads(re.sub(r"\d{4}-\d{4}", "[card]", json.dumps(value)))


def broken(name, value):
    raise RuntimeError(f"cannot mask {value}")


@pytest.mark.parametrize("self_contained", [False, True])
@pytest.mark.parametrize(
    ("settings", "mark"),
    [
        ({"capture_content": False}, "obagent.withheld"),
        ({"mask": redact}, "obagent.masked"),
        ({"mask": lambda name, value: None}, "obagent.masked"),
        ({"mask": broken}, "obagent.withheld"),
    ],
)
def test_content_is_screened_and_everything_else_stays(
    seen, caplog, settings, mark, self_contained
):
    with capture() as plain:
        assert SECRET in leaky_program(plain)
    configure(**settings, self_contained=self_contained)
    assert SECRET not in leaky_program(seen) + caplog.text
    assert seen.run.outline() == plain.run.outline()
    assert seen.run.fingerprint == plain.run.fingerprint
    assert seen.run.flow[0].input_tokens == plain.run.flow[0].input_tokens
    assert all(mark in span.attributes for span in seen.spans)


def test_a_mask_sees_each_message_once_and_cannot_break_its_number(seen):
    masked = []

    def no_digits(name, value):
        masked.append(name)
        return json.loads(re.sub(r'(?<=")\d+(?=")', "#", json.dumps(value)))

    configure(mask=no_digits)
    history = [HumanMessage("42")]
    with observe.run("a") as run:
        ScriptedChatModel("first").invoke([HumanMessage("42")])
        history.append(ScriptedChatModel("ok").invoke(history))
        run.finish(final_output=history)
    assert [message["parts"][0]["content"] for message in seen.run.output] == ["#", "ok"]
    assert masked.count("gen_ai.input.messages") == 1


def test_numpy_values_are_numbers_and_a_large_array_is_described(seen):
    numpy = pytest.importorskip("numpy")
    small = [numpy.float32(0.1), numpy.int64(3), numpy.bool_(True), numpy.eye(2, dtype="float16")]
    with observe.run("a"), observe.module("m") as module:
        module.set_output([*small, numpy.datetime64("2026-01-02"), numpy.zeros((200, 200))])

    assert seen.run.module("m").output == [
        *(0.1, 3, True, [[1, 0], [0, 1]], "2026-01-02"),
        "[cut: float64 array of shape (200, 200)]",
    ]


def test_only_a_few_values_of_a_mapping_that_may_be_lazy_are_read(seen):
    read = []

    class Shelf(Mapping):
        def __len__(self):
            return 5000

        def __iter__(self):
            return map(str, range(5000))

        def __getitem__(self, key):
            read.append(key)
            return "document"

    with observe.run("a"):
        observe.code(key="m")(lambda shelf, known: 1)(
            Shelf(), MappingProxyType(dict.fromkeys(map(str, range(99))))
        )

    slots = seen.run.module("m").slots
    assert (len(read), len(slots["known"])) == (50, 99)
    assert slots["shelf"]["…"] == "[cut: more keys of a Shelf, not read]"


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text("a\0\ud800\\u0")
KEYS = st.text("ab\0", max_size=2) | st.integers(0, 2)


@given(
    st.recursive(
        LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner) | st.tuples(inner)
    )
)
def test_the_quick_copy_is_the_careful_one_or_none(value):
    careful = values.Copier().copy(value)
    assert values.small_copy(value) in (None, (careful, values.dumps(careful)))


def test_a_deep_tree_of_objects_fits_the_limit_and_its_slot_and_message_stay_readable(seen):
    tree = "leaf"
    for _ in range(6):
        tree = dict.fromkeys(("type", "left", "middle", "right"), tree)
    configure(max_value_bytes=1024)
    with observe.run("a"), observe.module("m") as module:
        module.declare(blocks=[observe.InputBlock("Tree", value=tree)])
        module.record_llm(tool_calls=[{"name": "plant", "args": tree}])
        module.set_output(tree)
    module = seen.run.module("m")
    sizes = [len(module.span.attributes[name]) for name in ("obagent.slots", "obagent.output")]
    assert max(sizes) <= 1024
    assert list(module.slots["Tree"]) == list(module.output) == list(tree)
    assert module.flow[0].output[0]["parts"][0]["name"] == "plant"
    assert "[cut: deeper levels]" in str(module.flow[0].output)
