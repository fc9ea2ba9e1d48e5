"""The expected bytes and parameter names here were read off observation-agent 0.2.4 as it ran."""

import enum
import inspect
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal

import pytest
from pydantic import BaseModel

from obagent_otel import configure, observe, runtime
from obagent_otel.integrations import langgraph
from obagent_otel.observe import InputBlock as B
from obagent_otel.observe import OutRef

URL = "https://example.com/a.png"


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Point:
    x: int = 1


class Event(BaseModel):
    at: datetime = datetime.fromisoformat("2020-01-02T03:00")


SAME_BYTES = [
    (B("A", " x \n"), "【A】\n x \n"),
    (B("A", "  "), "【A】\n  "),
    (B("A", ""), ""),
    (B("A", "text", value="value"), "【A】\ntext\nvalue"),
    (B("A", ["a"]), "【A】\n['a']"),
    (B("A", {"a": 1}), "【A】\n{'a': 1}"),
    (B("A", []), "【A】\n[]"),
    (B("A", 1.5), "【A】\n1.5"),
    (B("A", value={"a": [1, None], "b": "中"}), '【A】\n{"a": [1, null], "b": "中"}'),
    (B("A", value={}), "【A】\n{}"),
    (B("A", value=[]), ""),
    (
        B("A", value=["a", 1, {"k": "中"}, [1, 2], None, "", True]),
        '【A】\na\n1\n{"k": "中"}\n[1, 2]\ntrue',
    ),
    (B("A", value=(1, 2.5)), "【A】\n1\n2.5"),
    (B("A", value={1}), "【A】\n[1]"),
    (B("A", value=b"ab"), "【A】\n\"b'ab'\""),
    (B("A", value={None: 1, (1, 2): 2}), '【A】\n{"None": 1, "(1, 2)": 2}'),
    (
        B("A", value=[Colour.RED, Decimal("1.5"), date(2020, 1, 2), float("nan")]),
        '【A】\n"Colour.RED"\n"1.5"\n"2020-01-02"\nNaN',
    ),
    (B("A", value=Point()), '【A】\n{"x": 1}'),
    (B("A", value=Event()), '【A】\n{"at": "2020-01-02 03:00:00"}'),
    (B("A", (), value="v"), "【A】\nv"),
    (B("A", value=OutRef("text")), "【A】\ntext"),
    (B("A", OutRef("text")), "【A】\ntext"),
    (B("A", OutRef({"k": ["中", True]})), '【A】\n{"k": ["中", true]}'),
    (B("A", value=OutRef(None)), ""),
    (B("A", value=OutRef([])), "【A】\n[]"),
    (B("A", value=OutRef(["a", "中"])), '【A】\n["a", "中"]'),
    (B("A", value=[OutRef("a"), OutRef(["b"]), "c"]), '【A】\na\n["b"]\nc'),
    (
        B("A", value=OutRef([URL, URL + "?2"])),
        "【A】\nhttps://example.com/a.png\nhttps://example.com/a.png?2",
    ),
    (B("A", value=[URL, "text", URL]), "【A】\ntext\nhttps://example.com/a.png"),
    (
        B("A", value=[URL + " is nice", "https://example.com/page", "text"]),
        "【A】\nhttps://example.com/a.png is nice\nhttps://example.com/page\ntext",
    ),
    (B("A", value=URL, images=["first"]), "【A】\nfirst\nhttps://example.com/a.png"),
    (B("A", URL, images=[URL]), "【A】\nhttps://example.com/a.png\nhttps://example.com/a.png"),
    (B("A", items=[1]), ""),
    (B("A", "text", items=[1]), "【A】\ntext"),
    (B.from_content("hi"), "【输入】\nhi"),
    (
        B.from_content(
            [{"type": "image_url", "image_url": {"url": URL}}, {"type": "text", "text": "a"}, "b"]
        ),
        "【输入】\na\nb\nhttps://example.com/a.png",
    ),
]
SAME_PARAMETERS = [
    (
        observe.run,
        (
            "agent * objective project pattern model_name payload spec parent_run_id "
            "parent_inst_id auto_collect tags round_anchor project_name"
        ),
    ),
    (
        observe.module,
        ("key * kind title task_id module_key summary spec view declared source_hint branch_key"),
    ),
    (observe.render, ("blocks *")),
    (
        observe.InputBlock,
        ("name text images source optional key items item_type origin value derived *"),
    ),
    (observe.Slot, ("name required image source key item_type *")),
    (observe.Ref, ("kind path field at label *")),
    (observe.OutRef, ("value ref *")),
    (observe.ViewSpec, ("summary fields items hide *")),
    (observe.ViewField, ("key name as_ *")),
    (observe.ViewItems, ("key as_ label label_map icon image note primary *")),
    (observe.run_parallel, ("fns * max_workers")),
    (observe.spawn, ("executor fn *")),
    (observe.jsonable, ("x *")),
    (observe.collect_images, ("*")),
    (observe.RunHandle.finish, ("* status final_output error ok close")),
    (observe.RunHandle.account, ("din dout *")),
    (observe.OutRef.field, ("path *")),
    (observe.InputBlock.from_content, ("content name * key source")),
    (
        observe.ModuleHandle.declare,
        (
            "* system_prompt blocks tools title kind module_key summary view model runtime "
            "source_fn extra"
        ),
    ),
    (observe.ModuleHandle.set_output, ("data * ok images")),
    (observe.ModuleHandle.out, ("field *")),
    (
        observe.ModuleHandle.map,
        ("node_key fn items * kind module_key keys titles max_workers spec view"),
    ),
    (observe.ModuleHandle.record_stage, ("key * fn title blocks output ok note module_key view")),
    (
        observe.ModuleHandle.record_llm,
        ("* content reasoning tool_calls label ok input_tokens output_tokens payload"),
    ),
    (observe.ModuleHandle.record_tool, ("name args result * ok tool_call_id")),
    (observe.ModuleHandle.record_note, ("text * label ok")),
    (observe.ModuleHandle.record_messages, ("messages *")),
    (runtime.call, ("* model schema system_prompt user temperature max_tokens")),
    (runtime.react, ("* tools model system_prompt user schema recursion_limit")),
    (runtime.build_chat_model, ("name * max_tokens temperature")),
    (langgraph.graph_spec, ("app * module_keys titles note")),
]


@pytest.mark.parametrize(("block", "expected"), SAME_BYTES)
def test_render_gives_the_same_bytes(block, expected):
    assert observe.render([block]) == expected


@pytest.mark.parametrize(("function", "expected"), SAME_PARAMETERS)
def test_the_same_arguments_are_taken_in_the_same_order(function, expected):
    positional, by_name = (part.split() for part in expected.split("*"))
    ours = [name for name in inspect.signature(function).parameters if name != "self"]
    assert ours[: len(positional)] == positional
    assert set(by_name) <= set(ours)


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        (B("A", optional=False), "【A】\n"),
        (B("A", None), ""),
        (B("A", OutRef(None)), ""),
        (B("A", "None"), "【A】\nNone"),
        (B("A", value="null"), "【A】\nnull"),
        (B("A", 0), "【A】\n0"),
        (B("A", value=False), "【A】\nfalse"),
        (B("A", value={"n": 1, "url": URL}), f'【A】\n{{"n": 1, "url": "{URL}"}}'),
        (B("A", value=OutRef(["text", URL])), f'【A】\n["text", "{URL}"]'),
        (B("A", value={"k": OutRef("v")}), '【A】\n{"k": "v"}'),
    ],
)
def test_render_differs_where_data_was_lost_or_invented(block, expected):
    assert observe.render([block]) == expected


@pytest.mark.parametrize(
    ("style", "expected"),
    [
        ("brackets", "【A b】\n1\n\n【问】\n2"),
        ("markdown", "## A b\n1\n\n## 问\n2"),
        ("xml", "<A_b>\n1\n</A_b>\n\n<问>\n2\n</问>"),
    ],
)
def test_the_heading_style_is_a_setting(style, expected):
    configure(heading_style=style)
    assert observe.render([B("A b", "1"), B("empty"), B("问", "2")]) == expected
