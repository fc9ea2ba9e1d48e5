"""What every command does alike."""

import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from obagent_cli.files import writing
from obagent_cli.main import main
from obagent_evals.client import ConsoleClient
from obagent_evals.terminal import table


def test_an_interrupt_does_not_exit_as_a_worse_version_does(monkeypatch):
    def interrupted(*_arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(ConsoleClient, "request", interrupted)

    done = CliRunner().invoke(main, ["compare", "shop.till"])

    assert (done.exit_code, done.stderr) == (2, "Error: Interrupted.\n")


def test_writing_to_dev_stdout_keeps_what_was_printed_before(capfd):
    print("before", flush=True)

    with writing(Path("/dev/stdout")) as file:
        file.write(b"after\n")

    assert capfd.readouterr().out == "before\nafter\n"


@pytest.fixture
def in_tokyo():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize("name", ["compare", "dataset", "export", "judge", "trial"])
def test_a_time_with_no_offset_is_local(name, in_tokyo):
    command = main.get_command(None, name)
    [since] = (one for one in command.params if one.name == "since")

    assert since.type("2026-03-01") == "2026-03-01T00:00:00+09:00"


def test_a_table_lines_up_wide_characters_and_escapes_controls():
    rows = [("北京", "1"), ("a\n", "22")]

    assert table(rows, right_aligned=[1]) == ["北京   1", "a\\n   22"]
