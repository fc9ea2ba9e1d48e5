"""Dataset files, as people save them."""

import csv
import io
import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from obagent_evals.datasets import examples as shapes
from obagent_evals.datasets.files import csv_lines, read_dataset
from obagent_evals.tables import BadFile

HEAD = "id,ticket,expected\n"
CLEAN = f'{HEAD}a,"café, 好\nmore",billing\nb,007,\n'
SEMICOLONS = 'id;ticket;expected\na;"café, 好\nmore";billing\nb;007;\n'
EXAMPLES = [
    {"id": "a", "slots": {"ticket": "café, 好\nmore"}, "expected": "billing"},
    {"id": "b", "slots": {"ticket": "007"}},
]
LINES = "".join(json.dumps(one) + "\n" for one in EXAMPLES)
SAVED_AS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "semicolons": SEMICOLONS,
    "sep line": "sep=;\n" + SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "title rows": "Tickets, week 12\n,,\n\n" + CLEAN,
    "empty rows": CLEAN.replace(HEAD, HEAD + ",,\n\n") + " , ,\n",
    "header case": CLEAN.replace(HEAD, " ID ,ticket,Expected Output\n"),
    "from a chat": f"```csv\n{CLEAN}```\n",
    "header again": CLEAN + HEAD,
    "padded": CLEAN.replace("billing", " billing "),
    "short row": CLEAN.replace("007,", "007"),
    "spare columns": CLEAN.replace(HEAD, HEAD[:-1] + ",,\n"),
    "from pandas": "," + CLEAN.replace("\na,", "\n0,a,").replace("\nb,", "\n1,b,"),
    "json lines": LINES,
    "json lines from Windows": "\ufeff" + LINES.replace("}\n", "}\r\n\r\n"),
    "null": LINES.replace('"007"}', '"007"}, "expected": null'),
    "flat": "".join(
        json.dumps({**one, **one["slots"], "slots": 0}) + "\n" for one in EXAMPLES
    ).replace('"slots": 0, ', ""),
}


def read(text, encoding="utf-8"):
    found = read_dataset(io.BytesIO(text if isinstance(text, bytes) else text.encode()), encoding)
    return [{name: value for name, value in one.items() if name != "from_csv"} for one in found]


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(form):
    assert read(SAVED_AS[form]) == EXAMPLES


def test_another_encoding_is_read_once_it_is_named():
    with pytest.raises(BadFile, match="--encoding"):
        read(CLEAN.encode("utf-16"))
    assert read(CLEAN.encode("utf-16"), "utf-16") == EXAMPLES


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (CLEAN + "c,one, two,billing\n", "row 4: it has more cells than the header"),
        (CLEAN + 'c,"open,billing\n', "row 4: a quotation mark is open"),
        (CLEAN + "a,again,billing\n", "row 4: its id 'a' is also that of row 2"),
        ("ticket,ticket,expected\n1,2,3\n", "row 1: two columns are 'ticket'"),
        ("n:json,expected\n1,2\nmany,3\n", "row 3: `n` is not JSON"),
        ("Tickets,\nticket,plan\nHi,free\n", "row 2: column 2 has no heading"),
        ("id,expected\na,b\n", "row 2: it has no slot"),
        (CLEAN + "Total,2,\n", "row 4: it looks like a row of totals"),
        (HEAD, "no example"),
        ("", "no example"),
        (json.dumps(EXAMPLES), "JSON array"),
        (LINES + '{"slots": ', "line 3: it is not JSON"),
        ("Tickets\n" + LINES, "line 1: it is not JSON"),
        (LINES + '{"slots": "Hi"}', "line 3: `slots` must be an object"),
        (LINES + '{"slot": {"ticket": "Hi"}}', "line 3: it has no `slots`, unlike the first"),
        ('{"slots": {"n": 1}, "expected": 1, "Expected": 2}', "two of its fields mean the same"),
        ('{"slots": {"n": 1}, "id": 1.5}', "`id` must be text or a whole number"),
        ('{"slots": {"n": 1}, "run_id": "7"}', "`run_id` must be 32 hex digits"),
        pytest.param('{"slots": {"n": "%s"}}' % ("x" * 2**22), "larger than 4 MiB", id="large"),
    ],
)
def test_a_bad_row_is_named(text, told):
    with pytest.raises(BadFile, match=told):
        read(text)


def test_a_slot_may_be_the_word_total_where_nothing_is_expected():
    assert read("id,operation\nsum,add up\n") == [{"id": "sum", "slots": {"operation": "add up"}}]


def test_too_many_examples_are_refused(monkeypatch):
    monkeypatch.setattr(shapes, "MAX_EXAMPLES", 2)
    assert len(read("n\n1\n2\n")) == 2
    with pytest.raises(BadFile, match="2 examples at most"):
        read("n\n1\n2\n3\n")


def test_an_id_that_is_not_given_follows_the_input():
    first, again, other = (one["id"] for one in read("n,expected\n1,a\n1,a\n2,b\n"))
    assert [one["id"] for one in read("n,expected\n2,c\n1,d\n")] == [other, first]
    assert again == f"{first}-2"


def test_editing_the_slots_in_a_file_voids_what_was_recorded_for_them():
    line = {"id": "a", "slots": {"n": 1}, "output": 2, "user_id": "ada"}
    line["input_id"] = shapes.input_id(line)

    assert read(json.dumps(line)) == [line]
    edited = {"id": "a", "slots": {"n": 5}, "user_id": "ada"}
    assert read(json.dumps(line | edited)) == [edited]


def test_columns_of_json_and_of_metadata():
    [example] = read('id,cart:json,metadata.source,expected:json\n7,"[1, 2]",mail,TRUE\n')
    assert example == {
        "id": "7",
        "slots": {"cart": [1, 2]},
        "expected": True,
        "metadata": {"source": "mail"},
    }


values = st.recursive(
    st.booleans()
    | st.integers()
    | st.text()
    | st.sampled_from(["=1+1", "-5", " a", "a\r\nb", "5"]),
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=3,
)
keys = st.sampled_from(["q", "id", "Expected", "=cmd", "a:json", "metadata.x", "a;b", "问"])


@given(
    st.lists(st.tuples(st.dictionaries(keys, values, min_size=1), values), min_size=1, max_size=4)
)
@example([({"a:json": "text"}, "")])
def test_a_csv_gives_back_what_was_written_and_holds_no_formula(rows):
    written = [{"id": f"={n}", "slots": s, "expected": e} for n, (s, e) in enumerate(rows)]
    content = b"".join(csv_lines(written))

    assert json.dumps(read(content), sort_keys=True) == json.dumps(written, sort_keys=True)
    cells = [cell for row in csv.reader(io.StringIO(content.decode("utf-8-sig"))) for cell in row]
    assert not [cell for cell in cells if cell.startswith(("=", "+", "@"))]
