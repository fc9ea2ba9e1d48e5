"""What a route can ask for by annotating a parameter."""

from typing import Annotated

from fastapi import Depends, Request

from obagent_collector.metadata import Metadata
from obagent_collector.store import Store
from obagent_console.run.loading import RunLoader


async def _store(request: Request) -> Store:
    store: Store = request.app.state.store
    return store


async def _metadata(request: Request) -> Metadata:
    metadata: Metadata = request.app.state.metadata
    return metadata


async def _runs(request: Request) -> RunLoader:
    runs: RunLoader = request.app.state.runs
    return runs


TheStore = Annotated[Store, Depends(_store)]
TheMetadata = Annotated[Metadata, Depends(_metadata)]
TheRuns = Annotated[RunLoader, Depends(_runs)]
