import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from obagent_semconv import fingerprint, variant
from tests.support.needs import ROOT

VECTORS = json.loads((ROOT / "semconv" / "fingerprint_vectors.json").read_text("utf-8"))
ANY_TEXT = st.text(st.characters(exclude_categories=()))
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | ANY_TEXT


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["name"])
def test_fingerprint_matches_the_vector(vector):
    structure = json.loads(vector["structure_json"])
    assert fingerprint(vector["module_key"], vector["kind"], structure) == vector["fingerprint"]
    assert hashlib.sha256(vector["canonical"].encode()).hexdigest()[:32] == vector["fingerprint"]


def test_nan_counts_as_its_name():
    assert fingerprint("k", "llm", {"p": float("nan")}) == fingerprint("k", "llm", {"p": "NaN"})


@given(st.dictionaries(st.text(), SCALARS | st.lists(SCALARS)))
def test_any_json_has_a_fingerprint_that_ignores_key_order(structure):
    backwards = dict(reversed(structure.items()))
    assert fingerprint("k", "llm", structure) == fingerprint("k", "llm", backwards)


def test_key_kind_and_structure_each_change_the_fingerprint():
    versions = {
        fingerprint("a", "llm", {"model": "m"}),
        fingerprint("b", "llm", {"model": "m"}),
        fingerprint("a", "code", {"model": "m"}),
        fingerprint("a", "llm", {"model": "n"}),
    }
    assert len(versions) == 4


def test_variant_reads_only_what_a_model_sees_of_a_tool():
    plain = variant("p", [{"name": "t"}], "m")
    assert plain == variant("p", [{"name": "t", "type": "function", "description": ""}], "m")
    assert plain != variant("p", [{"name": "t", "description": "Looks up."}], "m")
    assert plain != variant("q", [{"name": "t"}], "m")
    assert plain != variant("p", [{"name": "t"}], "n")
