"""Turns a value from code, a variable or JSON into a setting's type.

Each reader raises ValueError saying what the value must be. The error never quotes the value, which
may be a secret.
"""

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

Reader = Callable[[Any], Any]

_TRUE = ("1", "true", "yes", "on")
_FALSE = ("0", "false", "no", "off")
_HEADER_NAME = re.compile(r"[a-z0-9_.-]+")


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("must be text")
    return value.strip()


def boolean(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in _TRUE + _FALSE:
        raise ValueError("must be true or false")
    return word in _TRUE


def seconds(value: Any) -> float:
    number = _number(value)
    if not 0 < number <= 86_400:
        raise ValueError("must be a number of seconds, above 0 and at most 86400")
    return number


def otel_timeout(value: Any) -> float:
    """In seconds. OTel's specification means milliseconds here, and its Python SDK seconds."""
    number = _number(value)
    return seconds(number / 1000 if number >= 1000 else number)


def at_least(minimum: int) -> Reader:
    def read(value: Any) -> int:
        number = _number(value)
        if not (number >= minimum and number.is_integer()):
            raise ValueError(f"must be a whole number, at least {minimum}")
        return int(number)

    return read


def one_of(*choices: str) -> Reader:
    def read(value: Any) -> str:
        word = str(value).strip().lower()
        if word not in choices:
            raise ValueError(f"must be one of {', '.join(choices)}")
        return word

    return read


def protocol(value: Any) -> str:
    # Every OTLP/HTTP receiver takes protobuf, so a host's choice of JSON need not stop us.
    word = one_of("http/protobuf", "grpc", "http", "http/json")(value)
    return "grpc" if word == "grpc" else "http/protobuf"


def names(value: Any) -> tuple[str, ...]:
    if isinstance(value, str):
        value = value.split(",")
    if not isinstance(value, Iterable) or isinstance(value, Mapping):
        raise ValueError("must be a list of names")
    return tuple(name for item in value if (name := text(item)))


def path(value: Any) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise ValueError("must be a path")
    # Absolute, since the program may change directory. Path.expanduser raises with no home.
    return Path(os.path.expanduser(value)).absolute()  # noqa: PTH111


def address(value: Any) -> str:
    url = text(value)
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        known = parts.scheme in ("http", "https", "grpc", "grpcs")
        if known and parts.hostname and parts.port != 0 and not re.search(r"[\s\"]", url):
            return url
    except ValueError:
        pass
    raise ValueError("must be an address such as http://127.0.0.1:8931 or grpc://127.0.0.1:4317")


def web_address(value: Any) -> str:
    """The base of a server's URLs, also when given the address of its OTLP route."""
    url = address(value)
    if url.lower().startswith(("grpc://", "grpcs://")):
        raise ValueError("must be an http or https address")
    parts = urlsplit(url if "://" in url else f"http://{url}")
    # Links are made from it, so it keeps no password or query.
    host, prefix = parts.netloc.rpartition("@")[2], parts.path.rstrip("/")
    return f"{parts.scheme}://{host}{prefix.removesuffix('/v1/traces')}"


def header_value(value: Any) -> str:
    word = text(value)
    if not (word.isascii() and word.isprintable()):
        raise ValueError("must be printable ASCII, as it travels in a header")
    return word


def headers(value: Any) -> dict[str, str]:
    """Takes a mapping, or OTel's `name=value,name=value` with percent-encoded values."""
    problem = ValueError("must be name=value pairs, separated by commas")
    if isinstance(value, str):
        pairs = [pair.split("=", 1) for pair in names(value)]
        if any(len(pair) != 2 for pair in pairs):
            raise problem
        value = {name: unquote(content) for name, content in pairs}
    if not isinstance(value, Mapping):
        raise problem
    found = {text(name).lower(): header_value(content) for name, content in value.items()}
    if not all(map(_HEADER_NAME.fullmatch, found)):
        raise problem
    return found


def function(value: Any) -> Any:
    if not callable(value):
        raise ValueError("must be a function")
    return value


def provider(value: Any) -> Any:
    if not hasattr(value, "get_tracer"):
        raise ValueError("must be an OpenTelemetry TracerProvider")
    return value


def model(value: Any) -> Any:
    return value if hasattr(value, "invoke") else text(value)


def _number(value: Any) -> float:
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
