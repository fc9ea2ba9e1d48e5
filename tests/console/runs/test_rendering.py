import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from obagent_console.rendering.builtin import BUILTIN
from obagent_console.rendering.markdown import markdown
from obagent_console.rendering.media import media
from obagent_console.rendering.shortening import Limits, shortened
from obagent_console.run.sections import apply_view
from obagent_console.web import formats

MARKUP = '"><u onclick=x>'
keys = st.sampled_from(["a", "b", MARKUP])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | keys | st.just(f"http://host/{MARKUP}"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner),
    max_leaves=8,
)
parts = st.sampled_from(["label", "label_map", "icon", "image", "note", "primary", "language"])


@given(values, st.dictionaries(parts, values))
def test_every_renderer_takes_any_value_and_keeps_it_text(value, view):
    for renderer in BUILTIN.values():
        assert "<u " not in renderer(value, view)


@pytest.mark.parametrize(
    "source",
    [
        "<script>x</script> <img src=x>",
        "[a](javascript:x) [a](JaVaScRiPt:x) [a](java&#115;cript:x) <javascript:x>",
        "[a](data:text/html,x) [a](data:image/png;base64,AA) [a](/logout) [a](//host) [a](file:///x)",
        "![a](//host/x.png) ![a](/api/runs) ![a](https://host/x.png)",
        "|a|\n|:-:|\n|b|",
        '```"><b style=x\nx\n```',
    ],
)
def test_markdown_makes_no_link_load_or_style_of_its_own(source):
    tags = " ".join(re.findall(r"<[^>]*>", markdown(source)))
    assert not re.search(r'<script|<img| src=| style=| href="(?!#icon)', tags)


def test_markdown_links_to_the_web_and_tells_it_nothing():
    assert (
        'href="https://example.com/a" title="https://example.com/a" rel="noreferrer"'
        in markdown("[docs](https://example.com/a)")
    )


def test_a_remote_image_names_its_real_host():
    assert "from real.example<" in media("https://trusted.example@real.example/a.png", "image")
    assert "from real.example<" in media("https://real.example\\@trusted.example/a.png", "image")


def test_an_inline_file_can_only_be_downloaded():
    html = media("data:text/html;base64,PGI+", name="page.html")
    assert 'href="data:application/octet-stream;base64,PGI+" download="page.html"' in html


def test_a_list_places_what_its_view_names_and_keeps_the_rest():
    view = {"label": "kind", "label_map": {"png": "Picture"}, "note": "why", "primary": "main"}
    html = BUILTIN["list"]([{"kind": "png", "why": "sharpest", "main": True, "bytes": 12}], view)
    assert re.sub(r"<[^>]*>", " ", html).split() == [
        "Picture",
        "primary",
        "sharpest",
        "bytes",
        "12",
    ]


def test_a_table_has_a_column_for_every_key():
    html = BUILTIN["table"]([{"a": 1}, {"b": 2}], {})
    assert re.findall(r"<th>(.*?)</th>", html) == ["a", "b"]
    assert html.count("<td>") == 4


def test_a_view_leaves_nothing_out_but_what_it_hides():
    output = {"title": "T", "body": {"text": "B", "lang": "en"}, "debug": 1, "rows": [1], "n": 0}
    view = {
        "summary": "title",
        "fields": [{"key": "body.text", "as": "md"}, {"key": "gone"}],
        "items": {"key": "rows"},
        "hide": ["debug"],
    }
    shown = apply_view(output, view)
    assert shown.summary == "T"
    assert [(f.renderer, f.is_absent) for f in shown.fields] == [
        ("md", False),
        ("text", True),
        ("list", False),
    ]
    assert shown.rest == {"body": {"lang": "en"}, "n": 0}


@given(values, values, values, values)
def test_any_view_of_any_output_leaves_the_output_as_it_was(output, summary, field, hide):
    before = repr(output)
    apply_view(
        output, {"summary": summary, "fields": [{"key": field}], "items": field, "hide": hide}
    )
    assert repr(output) == before


@given(values)
def test_a_value_is_called_shortened_exactly_when_it_was(value):
    start, was_cut = shortened(value, Limits(chars=10, lines=1, elements=2, values=4))
    assert was_cut == (start != value)


@pytest.mark.parametrize(
    ("format", "value", "text"),
    [
        (formats.duration, 999.6, "1.00 s"),
        (formats.duration, 59_990, "1 min 0 s"),
        (formats.duration, 7_260_000, "2 h 1 min"),
        (formats.compact, 9_999, "9,999"),
        (formats.compact, 999_960, "1.0M"),
        (formats.usd, 0.000041, "$0.000041"),
        (formats.usd, 0, "$0"),
        (formats.usd, None, "–"),
        (formats.percent, 0.9999, "99.9%"),
    ],
)
def test_figures_round_without_misleading(format, value, text):
    assert format(value) == text
