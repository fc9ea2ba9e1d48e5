"""Every setting of the SDK. A new one is a field, a key of `Settings` and a row in the docs."""

# `_setting` returns a dataclass field.
# ruff: noqa: RUF009

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

from obagent_otel._settings import readers as read

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

Mask = Callable[[str, Any], Any]

LOCAL_SERVER = "http://127.0.0.1:8931"


class Rule(NamedTuple):
    read: read.Reader
    # An object: no variable or file can hold it.
    code_only: bool = False
    # Never shown.
    secret: bool = False
    # The end of its OTEL_EXPORTER_OTLP_* variable.
    otel: str = ""


def home() -> Path:
    return read.path(os.environ.get("OBAGENT_HOME", "").strip() or "~/.obagent")


def _setting(default: Any, reader: read.Reader, **rule: Any) -> Any:
    return field(
        default_factory=default if callable(default) else lambda: default,
        # An endpoint may hold a password.
        repr=not rule.get("secret") and reader is not read.address,
        metadata={"rule": Rule(reader, **rule)},
    )


@dataclass(frozen=True, kw_only=True)
class SdkConfig:
    """The current settings. `sources` says where each one that is not a default came from."""

    enabled: bool = _setting(True, read.boolean)
    project: str = _setting("default", read.text)
    environment: str = _setting("", read.text)
    release: str = _setting("", read.text)

    endpoint: str = _setting("", read.address, otel="ENDPOINT")
    api_key: str = _setting("", read.header_value, secret=True)
    protocol: str = _setting("", read.protocol, otel="PROTOCOL")
    headers: Mapping[str, str] = _setting(dict, read.headers, secret=True, otel="HEADERS")
    timeout: float = _setting(10.0, read.seconds, otel="TIMEOUT")
    compression: str = _setting("", read.one_of("gzip", "deflate", "none"), otel="COMPRESSION")
    certificate: Path | None = _setting(None, read.path, otel="CERTIFICATE")
    client_certificate: Path | None = _setting(None, read.path, otel="CLIENT_CERTIFICATE")
    client_key: Path | None = _setting(None, read.path, otel="CLIENT_KEY")

    batch_size: int = _setting(512, read.at_least(1))
    flush_interval: float = _setting(0.25, read.seconds)
    wal_dir: Path = _setting(lambda: home() / "wal", read.path)
    wal_max_bytes: int = _setting(1 << 30, read.at_least(1 << 16))
    markers: bool = _setting(True, read.boolean)
    flush_on_sigterm: bool = _setting(False, read.boolean)

    capture_content: bool = _setting(True, read.boolean)
    mask: Mask | None = _setting(None, read.function, code_only=True)
    max_value_bytes: int = _setting(1 << 20, read.at_least(64))
    tracer_provider: "TracerProvider | None" = _setting(None, read.provider, code_only=True)
    self_contained: bool | None = _setting(None, read.boolean)
    heading_style: str = _setting("brackets", read.one_of("brackets", "markdown", "xml"))
    exclude_nodes: tuple[str, ...] = _setting((), read.names)
    exclude_tags: tuple[str, ...] = _setting((), read.names)
    record_orphans: bool = _setting(False, read.boolean)
    adopt_spans: bool = _setting(True, read.boolean)
    model: Any = _setting("", read.model)
    default_gateway: str = _setting("", read.text)
    observers: tuple[Any, ...] = _setting((), tuple, code_only=True)

    console_url: str = _setting(LOCAL_SERVER, read.web_address)
    console_key: str = _setting("", read.header_value, secret=True)

    sources: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)


class Settings(TypedDict, total=False):
    """The arguments of `configure`, for editors and type checkers."""

    enabled: bool | None
    project: str | None
    environment: str | None
    release: str | None
    endpoint: str | None
    api_key: str | None
    protocol: str | None
    headers: Mapping[str, str] | None
    timeout: float | None
    compression: str | None
    certificate: str | Path | None
    client_certificate: str | Path | None
    client_key: str | Path | None
    batch_size: int | None
    flush_interval: float | None
    wal_dir: str | Path | None
    wal_max_bytes: int | None
    markers: bool | None
    flush_on_sigterm: bool | None
    capture_content: bool | None
    mask: Mask | None
    max_value_bytes: int | None
    tracer_provider: "TracerProvider | None"
    self_contained: bool | None
    heading_style: str | None
    exclude_nodes: Iterable[str] | None
    exclude_tags: Iterable[str] | None
    record_orphans: bool | None
    adopt_spans: bool | None
    model: Any
    default_gateway: str | None
    observers: Iterable[Any] | None
    console_url: str | None
    console_key: str | None


RULES: dict[str, Rule] = {
    each.name: each.metadata["rule"] for each in fields(SdkConfig) if each.metadata
}

VARIABLES: dict[str, str] = {
    name: "OBAGENT_DISABLED" if name == "enabled" else f"OBAGENT_{name.upper()}"
    for name, rule in RULES.items()
    if not rule.code_only
}
