"""Leases and the queue of notices, with several servers on either kind of database."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from obagent_collector.metadata import Metadata
from obagent_collector.metadata.leases import Leases
from obagent_console.monitors import delivery, storage
from obagent_console.monitors.definition import MonitorConfig
from tests.support.receiver import Receiver

BODY = {"title": "Worse", "text": "It fell.", "url": "http://console.test/compare"}


def queued(metadata, *addresses):
    monitor = storage.add_monitor(metadata, MonitorConfig(project="shop"), list(addresses), "")
    storage.change_state(metadata, monitor, "subject", "", "worse", BODY)
    return monitor


def outcomes(metadata, monitor):
    [notice] = storage.read_notices(metadata, [monitor], 10)
    return [(one.status, one.attempts, one.error) for one in notice.deliveries]


def test_a_lease_has_one_holder_until_it_ends(metadata):
    first, second = Leases(metadata), Leases(metadata)
    assert [first.hold("a", 60), second.hold("a", 60), second.hold("b", 60)] == [True, False, True]
    assert [first.hold("a", -1), second.hold("a", 60), first.hold("a", 60)] == [True, True, False]
    second.release_all()
    assert first.hold("a", 60)


def test_servers_that_find_the_same_thing_send_it_once(metadata, url):
    def serve(_):
        with Metadata(url) as own:
            storage.change_state(own, monitor, "subject", "", "worse", BODY)
            delivery.send_due(own)

    with Receiver() as receiver, ThreadPoolExecutor(4) as pool:
        monitor = storage.add_monitor(metadata, MonitorConfig(project="shop"), [receiver.url], "")
        list(pool.map(serve, range(4)))
    assert (len(receiver.received), outcomes(metadata, monitor)) == (1, [("sent", 1, "")])


def test_a_notice_is_retried_after_a_restart_under_the_same_id(metadata, url, monkeypatch):
    monkeypatch.setattr(delivery, "RETRY_DELAYS_S", (0, 3600))
    with Receiver(500, 307) as receiver, Receiver() as other:
        monitor = queued(metadata, receiver.url, other.url)
        assert delivery.send_due(metadata)
        with Metadata(url) as restarted:
            assert [delivery.send_due(restarted) for _ in range(2)] == [True, False]
    assert outcomes(metadata, monitor) == [
        ("waiting", 2, "It answered 307, and redirects are not followed."),
        ("sent", 1, ""),
    ]
    first, second = receiver.received
    assert first.headers["webhook-id"] == second.headers["webhook-id"]
    assert first.headers["webhook-id"] != other.received[0].headers["webhook-id"]


def test_it_is_given_up_in_the_end(metadata, monkeypatch):
    monkeypatch.setattr(delivery, "RETRY_DELAYS_S", (0,))
    with Receiver(500, 404) as receiver:
        monitor = queued(metadata, receiver.url)
        assert [delivery.send_due(metadata) for _ in range(3)] == [True, True, False]
    assert outcomes(metadata, monitor) == [("failed", 2, "It answered 404.")]


@pytest.mark.parametrize(("status", "outcome"), [(200, "sent"), (307, "waiting")])
def test_other_services_go_through_apprise_and_follow_no_redirect(
    metadata, caplog, status, outcome
):
    with Receiver(status) as receiver:
        monitor = queued(metadata, receiver.url.replace("http", "json") + "?redirect=yes")
        delivery.send_due(metadata)
    [got] = receiver.received
    assert (got.body["title"], got.body["message"]) == ("Worse", f"It fell.\n{BODY['url']}")
    assert outcomes(metadata, monitor)[0][0] == outcome
    assert "T0KEN" not in caplog.text and "private" not in caplog.text


def test_deleting_a_monitor_takes_its_queue_along(metadata):
    with Receiver() as receiver:
        storage.delete_monitor(metadata, queued(metadata, receiver.url))
        assert not delivery.send_due(metadata)
