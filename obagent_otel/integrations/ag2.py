"""Records an AG2 agent as a module."""

import inspect
from typing import Any

try:
    from ag2 import Plugin
    from ag2.middleware import Middleware
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("This needs AG2. Install it with: pip install ag2") from error

from obagent_otel._compat.ag2 import hide_from_ag2
from obagent_otel._integrations.ag2.recorder import Recorder
from obagent_otel.observe import run

__all__ = ["plugin"]

hide_from_ag2()


def plugin(agent: str = "", **run_arguments: Any) -> Plugin:
    """For `Agent(plugins=[...])` or `ask(plugins=[...])`. One serves any number of agents.

    Each ask is a module named after its agent, in the open run or else in one of its own, for
    which this takes the arguments of `observe.run`.
    """
    inspect.signature(run).bind(agent, **run_arguments)
    return Plugin(middleware=[Middleware(Recorder, agent=agent, run_arguments=run_arguments)])
