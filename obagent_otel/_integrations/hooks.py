"""Installs the hooks into frameworks, once a run needs their calls."""

from obagent_otel._core.runtime import runtime
from obagent_otel._guard import guard
from obagent_otel._integrations.otel import providers

_is_installed = False


def install() -> None:
    """Called for every run that records or observes calls, so it is quick after the first."""
    global _is_installed
    with guard:
        providers.watch_hosts()
    if _is_installed:
        return
    with runtime.loading, guard:
        if not _is_installed:
            # Imported late: it brings in LangChain.
            from obagent_otel._integrations.langchain import handler

            handler.install()
            _is_installed = True
