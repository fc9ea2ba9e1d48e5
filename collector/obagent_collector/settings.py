"""The server's settings. Imported for `--help`, so it stays light."""

import ipaddress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import click


class CannotStart(click.ClickException):
    """Its text names the cause and the fix, and is all that the user is shown."""

    exit_code = 2


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A port is None where nothing should listen, and 0 for any free one."""

    host: str = "127.0.0.1"
    port: int | None = None
    otlp_http_port: int | None = None
    otlp_grpc_port: int | None = None
    public_url: str | None = None
    data_dir: Path | None = None
    clickhouse: str | None = field(default=None, repr=False)
    cluster: str | None = None
    metadata: str = field(default="", repr=False)
    prices: Path | None = None
    retention_days: int | None = None
    queue_mib: int = 128
    sql_timeout_s: int = 30
    api_keys: tuple[str, ...] = field(default=(), repr=False)
    console_keys: tuple[str, ...] = field(default=(), repr=False)
    oidc_issuer: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: str | None = field(default=None, repr=False)
    oidc_domains: tuple[str, ...] = ()
    oidc_role: str | None = None
    no_auth: bool = False
    allow_explain: bool = False
    allow_models: bool = False
    log_level: str = "info"
    # False for `obagent console`, whose port has no OTLP route.
    receives: bool = True

    def __post_init__(self) -> None:
        if self.clickhouse and self.data_dir:
            raise CannotStart("--data-dir and --clickhouse name two stores. Give only one.")
        if self.cluster and not self.clickhouse:
            raise CannotStart("--cluster needs --clickhouse URL: the embedded store is one node.")
        if self.port is self.otlp_http_port is self.otlp_grpc_port is None:
            raise CannotStart("Both OTLP ports are off, so nothing could be received.")
        if set(self.api_keys) & set(self.console_keys):
            raise CannotStart(
                "OBAGENT_API_KEY and OBAGENT_CONSOLE_KEY are the same, so every program that "
                "sends spans could read and delete them all. Use two different keys."
            )
        self._check_exposure()
        self._check_oidc()

    @property
    def may_explain(self) -> bool:
        return self.allow_explain or self.allow_models

    @property
    def path_prefix(self) -> str:
        return urlsplit(self.public_url or "").path.rstrip("/")

    @property
    def store_label(self) -> str:
        """Where the data is, with no password in it."""
        if self.clickhouse:
            return f"ClickHouse at {urlsplit(self.clickhouse).netloc.rpartition('@')[2]}"
        return str(self.data_dir)

    def _check_oidc(self) -> None:
        needed = {
            "--oidc-issuer": self.oidc_issuer,
            "--oidc-client-id": self.oidc_client_id,
            "--oidc-domains": self.oidc_domains,
        }
        if any(needed.values()):
            needed["OBAGENT_CONSOLE_KEY, to make the first admin"] = self.console_keys
            if missing := [name for name, value in needed.items() if not value]:
                raise CannotStart(f"OpenID Connect also needs {' and '.join(missing)}.")

    def _check_exposure(self) -> None:
        if not is_loopback(self.host):
            exposure = f"--host {self.host}"
        elif self.public_url and not is_loopback(urlsplit(self.public_url).hostname or ""):
            exposure = f"--public-url {self.public_url}"
        else:
            return
        missing = []
        if self.receives and not self.api_keys:
            missing.append("OBAGENT_API_KEY (to send spans)")
        if self.port is not None and not self.console_keys:
            missing.append("OBAGENT_CONSOLE_KEY (to read and manage them)")
        if missing and not self.no_auth:
            raise CannotStart(
                f"{exposure} lets other machines in, so the server needs keys. Set "
                f"{' and '.join(missing)}; `openssl rand -hex 24` makes one. If something else "
                "already guards this address, pass --no-auth."
            )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().removesuffix(".").rpartition(".")[2] == "localhost"
