import asyncio
import threading

import pytest

from obagent_console.web.responses import streamed


def test_a_stream_that_is_cancelled_while_its_thread_works_raises_nothing_else():
    working, released = threading.Event(), threading.Event()

    def chunks():
        working.set()
        released.wait(60)
        yield b""

    async def cancel_meanwhile():
        reading = asyncio.ensure_future(anext(streamed(chunks(), {}).body_iterator))
        await asyncio.to_thread(working.wait, 60)
        reading.cancel()
        try:
            with pytest.raises(asyncio.CancelledError):
                await reading
        finally:
            released.set()

    asyncio.run(cancel_meanwhile())
