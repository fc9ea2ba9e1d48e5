"""What a route can ask for by annotating a parameter."""

from typing import Annotated

from fastapi import Depends, Request

from obagent_collector.metadata import Metadata
from obagent_collector.store.reader import Reader


async def _reader(request: Request) -> Reader:
    """The one place that decides which projects a request may read."""
    reader: Reader = request.app.state.reader
    return reader


async def _metadata(request: Request) -> Metadata:
    metadata: Metadata = request.app.state.metadata
    return metadata


TheReader = Annotated[Reader, Depends(_reader)]
TheMetadata = Annotated[Metadata, Depends(_metadata)]
