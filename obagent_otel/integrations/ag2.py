"""Records an AG2 agent as a module."""

import inspect
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

try:
    from ag2 import Plugin
    from ag2.middleware import Middleware
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("This needs AG2. Install it with: pip install ag2") from error

from obagent_otel._compat.ag2 import hide_from_ag2
from obagent_otel._core import context
from obagent_otel._core.frames import ModuleFrame
from obagent_otel._core.roots import RootFrame
from obagent_otel._guard import guard
from obagent_otel._integrations.ag2.recorder import Recorder
from obagent_otel.observe import InputBlock, _observing, module, run

__all__ = ["plugin"]

hide_from_ag2()


def plugin(agent: str = "", **run_arguments: Any) -> Plugin:
    """For `Agent(plugins=[...])` or `ask(plugins=[...])`. One serves any number of agents.

    Each ask is a module named after its agent, in the open run or else in one of its own, for
    which this takes the arguments of `observe.run`.
    """
    inspect.signature(run).bind(agent, **run_arguments)

    @asynccontextmanager
    async def open_module(
        name: str, asked: Any, structure: dict[str, Any]
    ) -> AsyncIterator[tuple[ModuleFrame, RootFrame | None]]:
        around = context.current_frame()
        async with AsyncExitStack() as stack:
            root, observers = None, None
            if around is not None and around.run.is_real:
                observers = _observing.join_open_run(around, run_arguments)
            else:
                objective: dict[str, Any] = {"objective": asked} if isinstance(asked, str) else {}
                scope = run(agent or name, **objective | run_arguments)
                root = (await stack.enter_async_context(scope))._root
            handle = await stack.enter_async_context(module(name, observers=observers))
            handle._frame.ok_on_success = True
            with guard:
                block = InputBlock("Message", value=asked, key="message")
                handle.declare(blocks=[block], extra=structure)
            yield handle._frame, root if isinstance(root, RootFrame) else None

    return Plugin(middleware=[Middleware(Recorder, open_module=open_module)])
