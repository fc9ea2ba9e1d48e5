"""Named datasets, on SQLite and on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi import HTTPException

from obagent_collector.metadata import backup
from obagent_console.datasets import storage
from obagent_console.datasets.storage import Dataset, Datasets
from obagent_semconv import json_text

NEW = Dataset(project="shop", name="退款", module_key="shop.support.route")


def example(name, expected=1, **more):
    return {"id": name, "slots": {"z": "\0 100%", "a": 2**70}, "expected": expected, **more}


def held(datasets, revision=0):
    found = datasets.named(NEW.name, "shop", revision=revision)
    return [json_text.loads(line) for lines in datasets.lines(found) for line in lines]


def test_each_edit_is_a_revision_that_keeps_the_order(metadata):
    datasets, (a, b, c) = Datasets(metadata), map(example, "abc")

    datasets.put(NEW, [a, b])
    assert datasets.put(NEW, [a]).dataset.revision == 1
    assert datasets.put(NEW, [c, example("a", True)]).updated == 1
    assert datasets.put(NEW, [b], remove_others=True).removed == 2

    assert [held(datasets, revision) for revision in (1, 2, 3)] == [[a, b], [a, b, c], [b]]
    assert held(datasets, 2)[0]["expected"] is True and list(held(datasets)[0]["slots"]) == [
        "z",
        "a",
    ]
    found = datasets.named(NEW.name)
    assert [len(datasets.page(found, 0, 9, text)) for text in ("100%", "1%0", "\0")] == [1, 0, 1]


def test_an_edited_input_loses_its_recording_and_keeps_its_user(metadata):
    datasets = Datasets(metadata)
    datasets.put(NEW, [example("a", output=2, user_id="ada"), example("b")])
    datasets.put(NEW, [{"id": "a", "slots": {"n": 1}}])

    assert held(datasets)[0] == {"id": "a", "slots": {"n": 1}, "user_id": "ada"}
    assert datasets.forget_user("ada") == 1
    assert held(datasets, 1) == held(datasets, 3) == [example("b")]


def test_past_the_limit_nothing_is_stored(metadata, monkeypatch):
    monkeypatch.setattr(storage, "MAX_EXAMPLES", 2)
    datasets = Datasets(metadata)
    datasets.put(NEW, [example("a")])

    with pytest.raises(HTTPException, match="2 examples at most"):
        datasets.put(NEW, [example("a", 5), example("b"), example("c")])
    assert (held(datasets), datasets.named(NEW.name).revision) == ([example("a")], 1)


def test_edits_at_once_take_turns(metadata):
    datasets = Datasets(metadata)
    datasets.put(NEW, [])

    with ThreadPoolExecutor(4) as pool:
        changes = list(pool.map(lambda n: datasets.put(NEW, [example(f"e{n}")]), range(12)))

    assert sorted(one.dataset.revision for one in changes) == list(range(2, 14))
    assert len(held(datasets)) == 12


def test_a_scope_neither_sees_nor_changes_another_project(metadata):
    everyone, bank = Datasets(metadata), Datasets(metadata, ["bank"])
    everyone.put(NEW, [example("a", user_id="ada")])

    assert (bank.listed(), bank.find(NEW.name, "shop"), bank.forget_user("ada")) == ([], None, 0)
    with pytest.raises(HTTPException):
        bank.put(NEW, [example("b")])
    bank.put(Dataset(project="bank", name=NEW.name, module_key="bank.x"), [])
    with pytest.raises(HTTPException, match="Say which project"):
        everyone.named(NEW.name)
    everyone.delete(everyone.named(NEW.name, key="bank.x"))
    assert len(held(everyone)) == 1


def test_a_backup_is_not_merged_into_an_earlier_state_of_its_dataset(metadata):
    datasets = Datasets(metadata)
    datasets.put(NEW, [example("a")])
    monday = b"".join(backup.lines(metadata))
    datasets.put(NEW, [example("a", 2)])
    friday = b"".join(backup.lines(metadata))
    for content in (monday, friday):
        backup.restore(metadata, content)
        assert held(datasets) == [example("a", 2)]

    datasets.delete(datasets.named(NEW.name))
    backup.restore(metadata, monday)
    with pytest.raises(backup.CannotRestore, match="cannot be merged"):
        backup.restore(metadata, friday)
    datasets.put(NEW, [example("b")])
    assert held(datasets) == [example("a"), example("b")]
