from click.testing import CliRunner

from obagent_cli.main import main
from tests.support.needs import ROOT


def docs(*arguments):
    return CliRunner().invoke(main, ["docs", *map(str, arguments)])


def test_it_lists_the_pages_and_prints_one():
    assert "quickstart.zh     快速上手" in docs().stdout
    page = (ROOT / "docs" / "reference" / "concepts.md").read_text("utf-8")
    assert docs("Concepts.md").stdout.strip() == page.strip()


def test_a_misspelt_page_gets_its_near_match():
    done = docs("quickstrat")
    assert (done.exit_code, "Did you mean quickstart?" in done.stderr) == (2, True)


def test_grep_takes_its_word_as_text_in_any_case():
    assert docs("--grep", "# CONCEPTS").stdout == "concepts:1: # Concepts\n"
    assert "quickstart.zh:" in docs("--grep", "模块").stdout
    assert docs("concepts", "--grep", "模块").exit_code == 1
    assert docs("--grep", "zz.*").exit_code == 1


def test_export_copies_the_manual_and_overwrites_nothing(tmp_path):
    assert docs("--export", tmp_path).exit_code == 0
    assert (tmp_path / "examples" / "demo.py").exists()
    (tmp_path / "docs" / "README.md").write_text("mine")
    assert docs("--export", tmp_path).exit_code == 2
    assert (tmp_path / "docs" / "README.md").read_text() == "mine"
