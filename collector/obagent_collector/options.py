"""The flags of `obagent serve`, `collector` and `console`. Each names a field of `Settings`."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Final
from urllib.parse import quote, urlsplit

import click

from obagent_collector.settings import CannotStart, Settings, is_loopback

_Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def _option(flag: str, *names: str, **details: Any) -> _Decorator:
    variable = "OBAGENT_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(
        flag, *names, envvar=variable, show_envvar=True, show_default=True, **details
    )


def _port_or_off(value: str) -> int | None:
    if value.lower() == "off":
        return None
    if not value.isdecimal() or int(value) > 65535:
        raise ValueError(f"{value!r} is not a port. Give 1 to 65535, 0 for any free one, or off.")
    return int(value)


def _public_url(value: str) -> str:
    if not re.fullmatch(r"https?://[^/?#@\s]+(/[\w.~-]+)*/?", value, re.ASCII):
        raise ValueError("Give the address that people open, such as https://example.com/obagent.")
    return value.rstrip("/")


def _clickhouse_url(value: str) -> str:
    # The value may hold a password, so no message repeats any of it.
    with suppress(ValueError):
        parts = urlsplit(value)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return value
    raise ValueError(
        "Give ClickHouse's HTTP address, such as http://USER:PASSWORD@HOST:8123, with any special "
        "character of the password %-encoded."
    )


def _issuer(value: str) -> str:
    address = urlsplit(value)
    is_local = address.scheme == "http" and is_loopback(address.hostname or "")
    if not (is_local or (address.scheme == "https" and address.hostname)):
        raise ValueError(
            "Give the provider's https:// issuer, such as https://accounts.google.com."
        )
    return value.removesuffix("/.well-known/openid-configuration")


def _domains(value: str) -> tuple[str, ...]:
    domains = tuple(domain.strip().lower().removeprefix("@") for domain in value.split(","))
    if not all(re.fullmatch(r"[a-z0-9-]+(\.[a-z0-9-]+)*", domain) for domain in domains):
        raise ValueError("Give whole domains, such as example.com,example.org.")
    return domains


def _keys(value: str) -> tuple[str, ...]:
    keys = tuple(key.strip() for key in value.split(","))
    if not all(re.fullmatch(r"[!-~]+", key) for key in keys):
        raise ValueError("A key is printable ASCII with no spaces. Commas separate several.")
    return keys


HOST: Final = _option("--host", default="127.0.0.1", help="Address to listen on.")
PORT: Final = _option(
    "--port", type=click.IntRange(0, 65535), default=8931, help="Port of the pages and the API."
)
OTLP_PORTS: Final = tuple(
    _option(flag, type=_port_or_off, default=default, metavar="PORT|off", help=f"Port for {what}.")
    for flag, default, what in (
        ("--otlp-http-port", "4318", "OTLP/HTTP"),
        ("--otlp-grpc-port", "4317", "OTLP/gRPC"),
    )
)
DATA_DIR: Final = _option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Folder of the embedded store; data/ in OBAGENT_HOME (~/.obagent) if not given.",
)
STORE: Final = (
    _option("--clickhouse", type=_clickhouse_url, metavar="URL", help="A ClickHouse server."),
    _option("--cluster", metavar="NAME", help="Make replicated, sharded tables on this cluster."),
    _option(
        "--metadata",
        metavar="URL",
        help="The metadata database; SQLite in the data directory or OBAGENT_HOME if not given.",
    ),
    _option(
        "--prices",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Your own prices for models, which come before the built-in ones.",
    ),
)
RETENTION: Final = _option(
    "--retention-days",
    type=click.IntRange(1, 36500),
    help="Delete traces older than this. Off if not given.",
)
API_KEY: Final = _option(
    "--api-key", "api_keys", type=_keys, metavar="KEY[,KEY]", help="Needed to send spans."
)
CONSOLE_KEY: Final = _option(
    "--console-key",
    "console_keys",
    type=_keys,
    metavar="KEY[,KEY]",
    help="Needed for the pages and the API.",
)
OIDC: Final = (
    _option("--oidc-issuer", type=_issuer, metavar="URL", help="Sign in through this provider."),
    _option("--oidc-client-id", metavar="ID", help="What the provider calls this console."),
    _option("--oidc-client-secret", metavar="SECRET", help="Not needed for a public client."),
    _option(
        "--oidc-domains",
        type=_domains,
        metavar="DOMAIN[,DOMAIN]",
        help="Only verified addresses in these may sign in through the provider.",
    ),
    _option(
        "--oidc-role",
        type=click.Choice(["viewer", "editor"]),
        help="A newcomer's role, on every project. If not given, they wait for an admin.",
    ),
)
ALLOW_EXPLAIN: Final = _option(
    "--allow-explain",
    is_flag=True,
    help="Let readers ask models about their replies, with this process's model keys.",
)
ALLOW_MODELS: Final = _option(
    "--allow-models",
    is_flag=True,
    help="Let the console call models with this process's keys. It includes --allow-explain.",
)
SQL_TIMEOUT: Final = _option(
    "--sql-timeout-s",
    type=click.IntRange(1, 240),
    default=Settings.sql_timeout_s,
    help="How long a user's own query may run.",
)
COMMON: Final = (
    _option("--no-auth", is_flag=True, help="Let other machines in with no key."),
    _option(
        "--public-url",
        type=_public_url,
        metavar="URL",
        help="The address that a proxy serves this at, with any path prefix.",
    ),
    _option(
        "--queue-mib",
        type=click.IntRange(min=65),
        default=Settings.queue_mib,
        help="Requests held in memory before senders are told to retry.",
    ),
    _option(
        "--log-level",
        type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
        default=Settings.log_level,
    ),
)


def with_options(options: Iterable[_Decorator]) -> _Decorator:
    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(tuple(options)):
            command = option(command)
        return command

    return decorate


def settings_from(flags: dict[str, Any]) -> Settings:
    """Raises `CannotStart`. A command that has no `--data-dir` needs `--clickhouse`."""
    given = {name: value for name, value in flags.items() if value is not None}
    home = Path(os.environ.get("OBAGENT_HOME") or "~/.obagent").expanduser()
    if "clickhouse" not in given:
        if "data_dir" not in flags:
            raise CannotStart(
                "Running the collector or the console alone needs --clickhouse URL, since only one "
                "process can open the embedded store. "
                "For everything in one process, run `obagent serve`."
            )
        given["data_dir"] = given.get("data_dir", home / "data").expanduser()
    folder = given.get("data_dir", home)
    given.setdefault("metadata", f"sqlite:///{quote(str(folder))}/metadata.sqlite3")
    return Settings(**given)
