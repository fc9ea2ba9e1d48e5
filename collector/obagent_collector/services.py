"""Starts the store, the metadata database, ingest and the jobs, and stops them in reverse."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from typing import NamedTuple

import click

from obagent_collector import jobs
from obagent_collector.accounts.keys import Keys
from obagent_collector.ingest import Ingest
from obagent_collector.metadata import Metadata, MetadataError
from obagent_collector.metadata.leases import Leases
from obagent_collector.prices import PriceFileError, Prices
from obagent_collector.refusals import MIB
from obagent_collector.settings import CannotStart, Settings
from obagent_collector.store import Progress, ProgressCallback, Store, StoreError


class Services(NamedTuple):
    """`start_job` runs a named step as a `jobs.Job` until the server stops."""

    settings: Settings
    store: Store
    metadata: Metadata
    ingest: Ingest
    keys: Keys
    leases: Leases
    start_job: Callable[[str, jobs.Step], None]


@asynccontextmanager
async def running_services(settings: Settings) -> AsyncIterator[Services]:
    """Raises `CannotStart` when a database cannot be opened or brought up to date."""
    async with AsyncExitStack() as stack:
        try:
            store = stack.enter_context(_open_store(settings))
            metadata = stack.enter_context(Metadata(settings.metadata))
            metadata.migrate()
            store.migrate(_upgrade_reporter())
        except (StoreError, MetadataError, PriceFileError) as error:
            raise CannotStart(str(error)) from None
        leases = Leases(metadata)
        stack.callback(leases.release_all)
        # Jobs stop after the store is interrupted, so that none waits for a long query.
        running = stack.enter_context(ExitStack())

        def start_job(name: str, step: jobs.Step) -> None:
            running.callback(jobs.Job(name, step).stop)

        stack.callback(store.interrupt)
        ingest = Ingest(store, settings.queue_mib * MIB)
        stack.push_async_callback(ingest.close)
        start_job("settling", jobs.settling(store))
        start_job("large-settling", jobs.large_settling(store))
        start_job("deletion", jobs.deletions(store))
        if settings.retention_days:
            start_job("retention", jobs.retention(store, settings.retention_days))
        if settings.receives:
            start_job("project-retention", jobs.project_retention(store, metadata, leases))
        yield Services(
            settings, store, metadata, ingest, Keys(metadata, settings), leases, start_job
        )


def _upgrade_reporter() -> ProgressCallback:
    reported = -1

    def report(progress: Progress) -> None:
        nonlocal reported
        percent = 100 * progress.done // max(progress.total, 1)
        if reported < 0:
            click.echo("Upgrading the store to format 2. If stopped, it goes on at the next start.")
        if percent > reported:
            click.echo(f"  {percent}%")
            reported = percent

    return report


def _open_store(settings: Settings) -> Store:
    prices = Prices.from_file(settings.prices) if settings.prices else Prices()
    if settings.clickhouse:
        return Store.connect(settings.clickhouse, cluster=settings.cluster, prices=prices)
    assert settings.data_dir is not None
    return Store.embedded(settings.data_dir, prices=prices)
