"""Runs the server: opens the ports and the store, serves until a signal, and stops cleanly."""

import asyncio
import errno
import logging
import signal
import socket
from collections.abc import Callable
from contextlib import AsyncExitStack, ExitStack
from typing import Final

import click
import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from obagent_collector import garbage, listening, web
from obagent_collector.log import logger
from obagent_collector.receivers import grpc
from obagent_collector.services import Services, running_services
from obagent_collector.settings import CannotStart, Settings

_STOP_GRACE_S: Final = 8
# Longer than proxies keep an idle connection, so that they never send into one being closed.
_KEEP_ALIVE_S: Final = 95
_SHORT_KEY_LENGTH: Final = 16
_PAGES, _OTLP_HTTP, _OTLP_GRPC = "--port", "--otlp-http-port", "--otlp-grpc-port"

AppFactory = Callable[[Services], ASGIApp]


def run(settings: Settings, create_console: AppFactory | None = None) -> None:
    """Returns after Ctrl-C or SIGTERM, once the requests under way are stored and answered."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logger.setLevel(settings.log_level.upper())
    _warn_of_weak_access(settings)
    ports = {
        _PAGES: settings.port,
        _OTLP_HTTP: settings.otlp_http_port,
        _OTLP_GRPC: settings.otlp_grpc_port,
    }
    with ExitStack() as stack:
        # Ports come before the store, so that a busy one is reported at once.
        listeners = {
            flag: stack.enter_context(listening.listen(settings.host, port, flag))
            for flag, port in ports.items()
            if port is not None
        }
        asyncio.run(_serve(settings, listeners, create_console))
    logger.info("Stopped.")


async def _serve(
    settings: Settings, listeners: dict[str, socket.socket], create_console: AppFactory | None
) -> None:
    ports = {flag: listener.getsockname()[1] for flag, listener in listeners.items()}
    apps: dict[int, ASGIApp] = {}

    async def by_port(scope: Scope, receive: Receive, send: Send) -> None:
        await apps[scope["server"][1]](scope, receive, send)

    http = _http_server(web.RetryAfterStop(web.BehindProxy(by_port, settings)))
    async with AsyncExitStack() as stack:
        services = await stack.enter_async_context(running_services(settings))
        # uvicorn raises a signal again once it has stopped, which must not cut the rest short.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, http.handle_exit)
        if create_console is not None:
            apps[ports[_PAGES]] = create_console(services)
        if _OTLP_HTTP in ports:
            apps[ports[_OTLP_HTTP]] = web.otlp_app(services)
        if _OTLP_GRPC in ports:
            grpc_server = grpc.create_server(services.ingest, services.keys)
            # gRPC opens its own socket; ours only held the port.
            host, port = listeners[_OTLP_GRPC].getsockname()[:2]
            listeners.pop(_OTLP_GRPC).close()
            try:
                grpc_server.add_insecure_port(listening.address(host, port))
            except RuntimeError:
                failure = listening.explain_failure(host, port, _OTLP_GRPC, errno.EADDRINUSE)
                raise CannotStart(failure) from None
            await grpc_server.start()
            stack.push_async_callback(grpc_server.stop, _STOP_GRACE_S)
        garbage.collect_less_often()
        _announce(settings, ports)
        await http.serve(list(listeners.values()))
        # What was acknowledged is stored, so a second Ctrl-C may stop at once.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        logger.info("Stopping once the store has finished its work. Ctrl-C stops at once.")


def _warn_of_weak_access(settings: Settings) -> None:
    if any(len(key) < _SHORT_KEY_LENGTH for key in settings.api_keys + settings.console_keys):
        logger.warning("A key is under %d characters, so it can be guessed.", _SHORT_KEY_LENGTH)
    if settings.api_keys and settings.port is not None and not settings.console_keys:
        logger.warning("OBAGENT_CONSOLE_KEY is not set, so the pages and the API need no key.")


def _http_server(app: ASGIApp) -> uvicorn.Server:
    return uvicorn.Server(
        uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            backlog=listening.BACKLOG,
            timeout_keep_alive=_KEEP_ALIVE_S,
            timeout_graceful_shutdown=_STOP_GRACE_S,
        )
    )


def _announce(settings: Settings, ports: dict[str, int]) -> None:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    lines = {
        label: f"{scheme}://{listening.address(host, ports[flag])}"
        for flag, label, scheme in (
            (_PAGES, "Console", "http"),
            (_OTLP_HTTP, "OTLP/HTTP", "http"),
            (_OTLP_GRPC, "OTLP/gRPC", "grpc"),
        )
        if flag in ports
    }
    endpoint = settings.public_url or next(iter(lines.values()))
    if settings.public_url:
        lines["Public"] = settings.public_url
    lines["Data"] = settings.store_label
    if settings.retention_days:
        lines["Retention"] = f"{settings.retention_days} days"
    text = [f"  {label:<10} {value}" for label, value in lines.items()]
    if settings.receives:
        text.append(f"Send spans here with OBAGENT_ENDPOINT={endpoint}")
    click.echo("\n".join(["obagent is ready.", *text, "Stop with Ctrl-C."]))
