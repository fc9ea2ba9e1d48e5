import io
import json

import pytest

from obagent_cli.annotation_files import read_annotations
from obagent_cli.errors import CannotRun
from tests.console.annotations.helpers import listed, obagent, said

RUN, INST = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
HEAD = "run_id,inst_id,name,score,text\n"
CLEAN = f'{HEAD}{RUN},{INST},quality,0.5,"café, 好\nmore"\n{RUN},,correct,1,\n'
SEMICOLONS = CLEAN.replace(",", ";").replace("0.5", "0,5").replace("café;", "café,")
ROWS = [
    {"run_id": RUN, "inst_id": INST, "name": "quality", "score": 0.5, "text": "café, 好\nmore"},
    {"run_id": RUN, "name": "correct", "score": 1},
]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


def read(text, encoding="utf-8", decimal=None, **defaults):
    data = text if isinstance(text, bytes) else text.encode(encoding)
    defaults = {"name": "", "text": "", "source": "person", "author": ""} | defaults
    return read_annotations(io.BytesIO(data), encoding, decimal, defaults)


SAVED_AS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "semicolons": SEMICOLONS,
    "sep line": "sep=;\n" + SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "title rows": 'Ratings, "week" 12\n,,,,\n\n' + CLEAN,
    "quoted title": '"Week 12" ratings\n' + CLEAN,
    "empty rows": CLEAN.replace(HEAD, HEAD + ",,,,\n\n") + " , ,,,\n",
    "header case": CLEAN.replace(HEAD, " Run ID ,instId,NAME,Score,Comment\n"),
    "header again": CLEAN + HEAD,
    "truth": CLEAN.replace("correct,1", "correct,TRUE"),
    "percent": CLEAN.replace("0.5", "50%"),
    "quoted decimal comma": CLEAN.replace("0.5", '"0,500"'),
    "ids kept as text": CLEAN.replace(INST, f"'{INST}").replace(RUN, f'="{RUN.upper()}"'),
    "spare columns": CLEAN.replace(HEAD, HEAD[:-1] + ",,\n"),
    "json lines": LINES,
    "json lines from Windows": "\ufeff" + LINES.replace("}\n", "}\r\n\r\n"),
    "json truth and null": LINES.replace('"score": 1', '"Score": true, "node_id": null'),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(form):
    annotations, notes = read(SAVED_AS[form])
    for annotation in annotations:
        del annotation["place"]
    assert (annotations, notes) == ([row | {"source": "person"} for row in ROWS], [])


def test_another_encoding_is_read_once_it_is_named():
    with pytest.raises(CannotRun, match="--encoding"):
        read(CLEAN.encode("utf-16"))
    assert read(CLEAN, "utf-16") == read(CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "4.12345E+31,,a,1,", "row 4: the run_id 4.12345E+31 is a number"),
        (CLEAN + f"{RUN},12345678901234,a,1,", "row 4: the inst_id 12345678901234 is a number"),
        (f'{LINES}{{"run_id": 1.2e31, "text": "a"}}', "line 3: the run_id 1.2e+31 is a number"),
        (CLEAN + ",,a,1,", "row 4: the run_id is empty"),
        (CLEAN + f"{RUN},,a,good,", "row 4: the score 'good' is not a number"),
        (CLEAN + f"{RUN},,a,1e999,", "row 4: the score is inf"),
        (CLEAN + f"{RUN},,,1,", "or pass --name"),
        (CLEAN + f"{RUN},,a,0,5,why", "row 4: it has more cells than the header"),
        (CLEAN + f'{RUN},,a,1,"open\n{RUN},,b,1,', "row 4: a quotation mark is open"),
        (CLEAN + f'{RUN},,a,"1,250",', "may be a fraction or thousands"),
        (SEMICOLONS + f"{RUN};;a;1.250;", "may be a fraction or thousands"),
        (CLEAN.replace("text", "Score"), "row 1: more than one column means score"),
        (LINES + "{oops\n[1]", "line 4: it is not a JSON object"),
        ("# ratings\n" + LINES, "line 1: it is not JSON"),
        (HEAD + "\0", "Line 2 has a NUL"),
        (json.dumps(ROWS), "JSON array"),
        (CLEAN.removeprefix(HEAD), "no header row"),
        ("", "no header row"),
        (f"run_id,name,scroe\n{RUN},a,1", "no row has a score or a text. Ignored columns: scroe"),
        (HEAD + f"{RUN},,a,1,\n" * 50_001, "over 50,000 rows"),
    ],
    ids=lambda value: value[-24:],
)
def test_what_is_wrong_with_a_file_is_named(text, message):
    with pytest.raises(CannotRun) as refusal:
        read(text)
    assert message in refusal.value.message


def test_the_decimal_mark_settles_a_number_that_reads_two_ways():
    text = f"run_id;name;score\n{RUN};a;1,250"
    assert read(text, decimal=",")[0][0]["score"] == 1.25
    with pytest.raises(CannotRun, match="does not fit --decimal"):
        read(text, decimal=".")


def test_unrated_rows_and_other_columns_are_passed_over_aloud():
    annotations, notes = read(f"run_id,question,score\n{RUN},Hi,\n{RUN},Ho,0\n", name="correct")
    assert [(each["name"], each["score"]) for each in annotations] == [("correct", 0)]
    assert notes == [
        "Ignored columns: question.",
        "Skipped 1 row with neither a score nor a text.",
    ]


@pytest.mark.slow
def test_a_file_is_imported_whole_and_once(server, settings, stored_run):
    trace = stored_run()
    text = "Week 12\n" + SEMICOLONS.replace(RUN, trace.id)
    refused = obagent("annotate", "--file", "-", input=text)
    assert refused.exit_code == 2
    assert f"row 3: run {trace.id} has no instance or flow node {INST}" in refused.stderr
    assert listed(server, trace.id) == []

    text = text.replace(INST, trace.inst.id)
    files = (text, text, text.replace("0,5", "0,75"))
    assert [obagent("annotate", "-f", "-", input=each).stdout for each in files] == [
        "2 annotations: 2 created, 0 changed, 0 unchanged.\n",
        "2 annotations: 0 created, 0 changed, 2 unchanged.\n",
        "2 annotations: 0 created, 1 changed, 1 unchanged.\n",
    ]
    assert said(server, trace.id, "module_key", "score", "source") == {
        ("acme.support.triage", 0.75, "person"),
        ("acme.support", 1, "person"),
    }


@pytest.mark.slow
def test_one_annotation_goes_to_what_a_pages_address_selects_and_can_be_deleted(
    server, settings, stored_run
):
    trace = stored_run()
    address = f"{server.url}/runs/{trace.id[:8]}?select={trace.call.id}"
    made = server.obagent("annotate", address, "--name", "correct", "--score", "no", "--json")
    assert made.returncode == 0, made.stderr
    assert said(server, trace.id, "node_id", "score") == {(trace.call.id, 0)}
    [annotation] = json.loads(made.stdout)["annotations"]
    assert obagent("annotate", trace.id, "--delete", annotation["annotation_id"]).exit_code == 0
    assert listed(server, trace.id) == []
