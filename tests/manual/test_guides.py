import pytest

from tests.manual.walk import walk
from tests.support.needs import ROOT
from tests.support.server import Server

ENGLISH = ["quickstart", "trace", "declare", "compare", "score", "gate", "monitor", "guard"]
ENGLISH += ["bring-traces", "team", "upgrade"]


@pytest.mark.slow
@pytest.mark.parametrize("guides", [ENGLISH, ["quickstart.zh"]], ids=["en", "zh"])
def test_the_guides_work_as_typed_and_print_what_they_show(guides, tmp_path):
    with Server() as server:
        walk(guides, tmp_path, server)


def test_every_guide_is_walked_and_has_a_picture():
    pages = sorted((ROOT / "docs" / "guides").iterdir())
    assert {page.stem for page in pages} == {*ENGLISH, "quickstart.zh"}
    assert [page.name for page in pages if "](../pictures/" not in page.read_text("utf-8")] == []
