"""The queue on a real store whose writes a test can hold back or break."""

import asyncio
import threading

import pytest

from obagent_collector import ingest as ingest_module
from obagent_collector.ingest import Ingest
from obagent_collector.metrics import REGISTRY
from obagent_collector.refusals import MIB, Overloaded, StoreDown, Unstorable
from obagent_semconv.otlp_json import Decoded
from tests.support.spans import Trace
from tests.support.stores import new_store


@pytest.fixture(scope="module")
def store():
    with new_store() as opened:
        yield opened


def one_span(key="acme.support"):
    trace = Trace()
    trace.root(key)
    return trace


def hold_writes(store, monkeypatch):
    """Gives the event that lets writes go on, and the span count of each write begun."""
    released, begun, write = threading.Event(), [], store.write

    def held(spans):
        begun.append(len(spans))
        assert released.wait(60)
        if any(span.name == "poison" for span in spans):
            raise KeyError("a fault in projection")
        write(spans)

    monkeypatch.setattr(store, "write", held)
    return released, begun


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


def test_a_request_that_breaks_a_shared_write_costs_only_itself(store, monkeypatch):
    released, begun = hold_writes(store, monkeypatch)
    traces = [one_span(), one_span(), one_span("acme.poison"), one_span()]

    async def scenario():
        ingest = Ingest(store, MIB)
        answers = [asyncio.create_task(ingest.submit(traces[0].request()))]
        await until(lambda: begun)
        answers += [asyncio.create_task(ingest.submit(trace.request())) for trace in traces[1:]]
        await until(lambda: REGISTRY.get_sample_value("obagent_queue_requests") == 3)
        assert not any(answer.done() for answer in answers)
        released.set()
        outcomes = await asyncio.gather(*answers, return_exceptions=True)
        await ingest.close()
        return outcomes

    outcomes = asyncio.run(scenario())
    assert begun[:2] == [1, 3]
    assert [isinstance(outcome, Unstorable) for outcome in outcomes] == [False, False, True, False]
    assert [len(store.trace(trace.id)) for trace in traces] == [1, 1, 0, 1]


def test_tiny_spans_count_for_the_memory_that_they_take(store):
    trace = Trace()
    for _ in range(2000):
        trace.span("x")
    assert trace.request().ByteSize() < MIB / 4

    async def scenario():
        ingest = Ingest(store, MIB)
        with pytest.raises(Overloaded):
            await ingest.submit(trace.request())
        await ingest.close()

    asyncio.run(scenario())


def test_a_write_waits_for_a_request_on_its_way(store, monkeypatch):
    released, begun = hold_writes(store, monkeypatch)
    released.set()
    monkeypatch.setattr(ingest_module, "_GATHER_S", 60)

    async def scenario():
        ingest = Ingest(store, MIB)
        with ingest.reserve() as slow:
            quick = asyncio.create_task(ingest.submit(one_span().request()))
            await until(lambda: REGISTRY.get_sample_value("obagent_queue_requests") == 1)
            await ingest.accept(lambda: Decoded(one_span().request(), []), slow)
        await quick
        await ingest.close()

    asyncio.run(scenario())
    assert begun == [2]


def test_a_store_that_hangs_gets_senders_told_to_retry_and_piles_nothing_up(store, monkeypatch):
    released, begun = hold_writes(store, monkeypatch)
    monkeypatch.setattr(ingest_module, "_STORE_TIMEOUT_S", 0.05)

    async def scenario():
        ingest = Ingest(store, MIB)
        for _ in range(3):
            with pytest.raises(StoreDown):
                await ingest.submit(one_span().request())
        assert REGISTRY.get_sample_value("obagent_queue_requests") == 0
        assert REGISTRY.get_sample_value("obagent_queue_bytes") == 0
        released.set()
        await ingest.close()

    asyncio.run(scenario())
    assert begun == [1]


@pytest.mark.parametrize("table", ["deletions", "spans"])
def test_senders_keep_their_spans_whichever_of_our_queries_clickhouse_refuses(table):
    async def scenario(store):
        ingest = Ingest(store, MIB)
        with pytest.raises(StoreDown):
            await ingest.submit(one_span().request())
        await ingest.close()

    with new_store() as broken:
        with broken.client() as client:
            client.command(f"DROP TABLE {table}")
        asyncio.run(scenario(broken))
