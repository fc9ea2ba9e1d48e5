"""Where spans go and how, worked out from the settings."""

import base64
import hashlib
import ipaddress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlunsplit

from obagent_otel._settings import resolving
from obagent_otel._settings.table import SdkConfig

_TRACES_PATH = "/v1/traces"


@dataclass(frozen=True)
class Target:
    # With the scheme grpc or grpcs for gRPC. It has no password or query, so it may be shown.
    url: str
    query: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    loopback: bool
    timeout_s: float
    compression: str
    certificate: Path | None
    client_certificate: Path | None
    client_key: Path | None
    # The setting to change when the endpoint refuses our credentials.
    key_setting: str

    @property
    def is_grpc(self) -> bool:
        return self.url.startswith("grpc")

    @property
    def name(self) -> str:
        """Names this endpoint's part of the WAL. A new key or password leaves it the same."""
        url = f"{self.url}?{self.query}" if self.query else self.url
        return hashlib.sha256(url.encode(errors="replace")).hexdigest()[:16]

    @classmethod
    def of(cls, config: SdkConfig) -> "Target":
        parts = resolving.endpoint_parts(config)
        standard = resolving.uses_otel_endpoint(config)
        credentials, _, host = parts.netloc.rpartition("@")
        if resolving.speaks_grpc(config):
            secure = parts.scheme in ("https", "grpcs") or (
                standard and not parts.scheme and not resolving.otel_says_insecure()
            )
            scheme, path = "grpcs" if secure else "grpc", ""
        else:
            scheme, path = parts.scheme or "http", parts.path
            if config.sources.get("endpoint") != f"{resolving.OTEL_PREFIX}TRACES_ENDPOINT":
                path = path.rstrip("/").removesuffix(_TRACES_PATH) + _TRACES_PATH

        headers = dict(config.headers)
        if config.api_key:
            headers["authorization"] = f"Bearer {config.api_key}"
        elif credentials:
            pair = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
            headers.setdefault("authorization", f"Basic {base64.b64encode(pair.encode()).decode()}")
        loopback = is_loopback(parts.hostname or "")
        return cls(
            url=urlunsplit((scheme, host.lower(), path, "", "")),
            query=parts.query,
            headers=headers,
            loopback=loopback,
            timeout_s=config.timeout,
            compression=config.compression or ("none" if loopback else "gzip"),
            certificate=config.certificate,
            client_certificate=config.client_certificate,
            client_key=config.client_key,
            key_setting=f"{resolving.OTEL_PREFIX}HEADERS" if standard else "OBAGENT_API_KEY",
        )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
