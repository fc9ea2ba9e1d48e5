"""What a route can ask for by annotating a parameter."""

from typing import Annotated

from fastapi import Depends, Request

from obagent_collector.accounts.roles import Caller
from obagent_collector.metadata import Metadata
from obagent_collector.store.reader import Reader
from obagent_console.web.context import caller_of


async def _reader(request: Request) -> Reader:
    """The one place that decides which projects a request may read."""
    reader: Reader = request.app.state.reader_for(caller_of(request).projects)
    return reader


async def _caller(request: Request) -> Caller:
    return caller_of(request)


async def _metadata(request: Request) -> Metadata:
    metadata: Metadata = request.app.state.metadata
    return metadata


TheCaller = Annotated[Caller, Depends(_caller)]
TheReader = Annotated[Reader, Depends(_reader)]
TheMetadata = Annotated[Metadata, Depends(_metadata)]
