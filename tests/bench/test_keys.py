"""This benchmark calls the server's private code, so a rename there would break it unseen."""

import asyncio

from obagent_collector.metadata import Metadata
from tests.bench import keys
from tests.support.stores import new_store


def test_each_step_is_measured_once_a_request(tmp_path):
    with new_store() as store, Metadata(f"sqlite:///{tmp_path}/metadata") as metadata:
        metadata.migrate()
        costs_ms = asyncio.run(keys.measure(store, metadata, requests=1))

    assert [len(found) for found in costs_ms.values()] == [1] * 6
