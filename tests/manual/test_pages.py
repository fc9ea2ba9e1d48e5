"""The manual's code runs, its links lead somewhere, and its generated pages are current."""

import json
import re
from pathlib import Path

import pytest

from tests.manual import command_reference
from tests.manual.parsing import tokens
from tests.support.needs import ROOT
from tests.support.programs import run_python
from tests.support.server import Server

MANUAL = sorted((ROOT / "docs").rglob("*.md"))
GUIDES = sorted((ROOT / "docs" / "guides").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *MANUAL]


def links(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    found = [token.attrGet("href") or token.attrGet("src") for token in inline]
    return [link for link in found if link and "://" not in link]


def anchors(page):
    parsed = tokens(page)
    titles = [parsed[at + 1].content for at, one in enumerate(parsed) if one.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


PROGRAMS = {
    f"{page.stem.replace('.', '_')}_line_{token.map[0] + 1}": token.content
    for page in PAGES
    for token in tokens(page)
    if token.type == "fence" and token.info == "python"
}


@pytest.fixture(scope="module")
def server():
    with Server() as running:
        yield running


@pytest.fixture(scope="module")
def errors(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    paths = [folder / f"{name}.py" for name in PROGRAMS]
    for path in paths:
        path.write_text(PROGRAMS[path.stem], "utf-8")
    runner = Path(__file__).with_name("run_blocks.py")
    return json.loads(run_python(runner, *paths, env=server.env, cwd=folder).stdout)


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_program_runs(name, errors):
    assert errors[name] == ""


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    broken = []
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


@pytest.mark.parametrize(("contents", "pages"), [("README.md", GUIDES), ("docs/README.md", MANUAL)])
def test_every_page_is_in_the_contents(contents, pages):
    listed = {Path(link).name for link in links(ROOT / contents)} | {"README.md"}
    assert {page.name for page in pages} <= listed


def test_each_page_has_a_name_of_its_own_and_the_guides_stay_short():
    assert len({page.name for page in MANUAL}) == len(MANUAL)
    assert sum(len(page.read_text("utf-8").split()) for page in GUIDES) <= 10_000


def test_the_command_reference_is_current():
    written = command_reference.PAGE.read_text("utf-8")
    assert written == command_reference.render(), "run make generate"


@pytest.mark.parametrize("name", [name for name in command_reference.commands() if " " not in name])
def test_every_command_has_an_example_in_its_help(name):
    assert f"  obagent {name}" in command_reference.commands()[name].help
