from dataclasses import replace

import pytest

from obagent_collector.metadata import Metadata, backup
from obagent_console.monitors import storage
from obagent_console.monitors.definition import MonitorConfig
from obagent_console.scores.definitions import list_definitions, save_definition
from obagent_evals.comparison.scores import ScoreDefinition
from tests.support.server import Server

TONE = ScoreDefinition(name="语气", project="shop", labels={"rude": 0, "warm": 0.1})
STARS = ScoreDefinition(name="stars", minimum=1, maximum=5, lower_is_better=True)


@pytest.fixture
def content(tmp_path, monkeypatch):
    monkeypatch.setattr(backup, "_LINE_BYTES", 1)
    with Metadata(f"sqlite:///{tmp_path}/source") as source:
        source.migrate()
        for definition in (TONE, STARS):
            save_definition(source, definition)
        return b"".join(backup.lines(source))


def test_a_backup_moves_to_either_kind_and_leaves_what_is_there(metadata, content):
    assert backup.restore(metadata, content.replace(b"\n", b"\r\n")) == (2, 0)
    assert list_definitions(metadata, None) == [STARS, TONE]
    assert b"".join(backup.lines(metadata)) == content
    save_definition(metadata, replace(STARS, maximum=10))
    backup.restore(metadata, content)
    assert list_definitions(metadata, None)[0].maximum == 10


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [(b'"revision":"0', b'"revision":"9', "newer version"), (b'"labels"', b'"tags"', "damaged")],
)
def test_a_backup_that_cannot_be_restored_changes_nothing(metadata, content, old, new, cause):
    with pytest.raises(backup.CannotRestore, match=cause):
        backup.restore(metadata, content + content.replace(old, new))
    assert list_definitions(metadata, None) == []


def test_only_a_trusted_file_brings_a_monitor(metadata, tmp_path):
    with Metadata(f"sqlite:///{tmp_path}/source") as source:
        source.migrate()
        made = storage.add_monitor(
            source, MonitorConfig(project="shop"), ["https://hook.test/a"], ""
        )
        storage.change_state(source, made, "subject", "", "worse", {"title": "Worse"})
        content = b"".join(backup.lines(source))
    assert (backup.restore(metadata, content), storage.read_monitors(metadata)) == ((0, 4), [])
    assert backup.restore(metadata, content, trusted=True) == (4, 0)
    assert storage.read_monitors(metadata) == [made]


@pytest.mark.slow
def test_export_and_import_carry_the_metadata_to_postgresql(tmp_path, new_postgresql_database):
    with Server() as old:
        old.request("PUT", "/api/scores", json={"name": "stars", "minimum": 1, "maximum": 5})
        defined = old.get_json("/api/scores")
        assert old.obagent("export", tmp_path / "backup.jsonl.gz").returncode == 0
        assert old.request("GET", "/api/export?project=shop").data == b""
    with Server("--metadata", new_postgresql_database()) as new:
        done = new.obagent("import", tmp_path / "backup.jsonl.gz")
        assert (done.returncode, "Restored 1 row of metadata" in done.stdout) == (0, True)
        assert new.get_json("/api/scores") == defined != {"definitions": []}
