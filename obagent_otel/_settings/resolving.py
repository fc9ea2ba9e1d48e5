"""Finds each setting's value: code beats the environment, which beats the file."""

import difflib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

from obagent_otel._settings import readers
from obagent_otel._settings.table import RULES, VARIABLES, SdkConfig, home

IN_CODE = "configure()"
OTEL_PREFIX = "OTEL_EXPORTER_OTLP_"
_OTLP_GRPC_PORT = 4317

# The server's variables share our prefix, so only a very similar name counts as a typo.
_VARIABLE_LIKENESS = 0.82

# These are never sent to an endpoint set only by OTEL_* variables, which may be a vendor's.
_CREDENTIALS = ("api_key", "headers")

# Falling back on another value would send prompts where the user did not mean them to go.
_WHEN_UNREADABLE = {
    "capture_content": (False, "content is withheld"),
    "endpoint": ("", "nothing is recorded"),
}


def config_path() -> Path:
    return home() / "config.json"


def near_match(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name.lower(), list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""


def uses_otel_endpoint(config: SdkConfig) -> bool:
    return config.sources.get("endpoint", "").startswith(OTEL_PREFIX)


def endpoint_parts(config: SdkConfig) -> SplitResult:
    return urlsplit(config.endpoint if "://" in config.endpoint else f"//{config.endpoint}")


def speaks_grpc(config: SdkConfig) -> bool:
    parts = endpoint_parts(config)
    if parts.scheme in ("grpc", "grpcs"):
        return True
    return config.protocol == "grpc" if config.protocol else parts.port == _OTLP_GRPC_PORT


def resolve(in_code: Mapping[str, Any]) -> tuple[SdkConfig, list[str]]:
    """The settings, and a warning for each value that had to be ignored."""
    problems = list(_misspelt_variables())
    in_file = _read_file(problems)
    standard = (
        "endpoint" not in in_code
        and not _variable("OBAGENT_ENDPOINT")
        and any(_otel_candidates("endpoint"))
    )
    values: dict[str, Any] = {}
    sources: dict[str, str] = {}
    for name, rule in RULES.items():
        if standard and name in _CREDENTIALS:
            candidates = _otel_candidates(name)
        else:
            candidates = _candidates(name, in_code, in_file, standard)
        for source, value in candidates:
            is_otel_timeout = name == "timeout" and source.startswith(OTEL_PREFIX)
            try:
                values[name] = readers.otel_timeout(value) if is_otel_timeout else rule.read(value)
            except ValueError as error:
                subject = source if source.isupper() else f"{name} in {source}"
                if name not in _WHEN_UNREADABLE:
                    problems.append(f"{subject} {error}, so it is ignored.")
                    continue
                values[name], consequence = _WHEN_UNREADABLE[name]
                problems.append(f"{subject} {error}. Until it is, {consequence}.")
            else:
                if source in ("OBAGENT_DISABLED", "OTEL_SDK_DISABLED"):
                    values[name] = not values[name]
            sources[name] = source
            break
    config = SdkConfig(**values, sources=sources)
    if config.endpoint and not (standard or speaks_grpc(config) or "console_url" in sources):
        config = replace(
            config,
            console_url=readers.web_address(config.endpoint),
            sources=sources | {"console_url": "endpoint"},
        )
    return config, problems


def _candidates(
    name: str, in_code: Mapping[str, Any], in_file: Mapping[str, Any], standard: bool
) -> Iterator[tuple[str, Any]]:
    if name in in_code:
        yield IN_CODE, in_code[name]
    if name in VARIABLES and (value := _variable(VARIABLES[name])):
        yield VARIABLES[name], value
    if standard:
        yield from _otel_candidates(name)
    if in_file.get(name) not in (None, ""):
        yield str(config_path()), in_file[name]


def _otel_candidates(name: str) -> Iterator[tuple[str, Any]]:
    ending = RULES[name].otel
    variables = [f"{OTEL_PREFIX}TRACES_{ending}", f"{OTEL_PREFIX}{ending}"] if ending else []
    for variable in ["OTEL_SDK_DISABLED"] if name == "enabled" else variables:
        if value := _variable(variable):
            yield variable, value


def otel_says_insecure() -> bool:
    word = _variable(f"{OTEL_PREFIX}TRACES_INSECURE") or _variable(f"{OTEL_PREFIX}INSECURE")
    return word.lower() == "true"


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _misspelt_variables() -> Iterator[str]:
    known = [variable.removeprefix("OBAGENT_") for variable in VARIABLES.values()]
    for variable in list(os.environ):
        name = variable.removeprefix("OBAGENT_")
        if name == variable or name in known:
            continue
        close = difflib.get_close_matches(name, known, n=1, cutoff=_VARIABLE_LIKENESS)
        if name == "ENABLED":
            close = ["DISABLED"]
        if close:
            yield f"{variable} is not a setting, so it is ignored. Did you mean OBAGENT_{close[0]}?"


def _read_file(problems: list[str]) -> dict[str, Any]:
    path = config_path()
    try:
        content = path.read_bytes()
        document = json.loads(content) if content.strip() else {}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        problems.append(f"{path} cannot be read ({error.strerror}), so it is ignored.")
        return {}
    except (ValueError, RecursionError) as error:
        problems.append(f"{path} is not JSON in UTF-8 ({error}), so it is ignored.")
        return {}
    section = document.get("sdk", {}) if isinstance(document, dict) else None
    if not isinstance(section, dict):
        problems.append(f'{path} must look like {{"sdk": {{"endpoint": ...}}}}, so it is ignored.')
        return {}
    for name in document:
        if name in RULES or (name != "sdk" and name.lower() == "sdk"):
            problems.append(f'{name} in {path} is ignored: settings go inside "sdk": {{...}}.')
    for name in section.keys() - VARIABLES.keys():
        hint = " Only configure() takes it." if name in RULES else near_match(name, VARIABLES)
        problems.append(f"{name} in {path} is not a setting there, so it is ignored.{hint}")
    return {name: value for name, value in section.items() if name in VARIABLES}


def read_argument(name: str, value: Any) -> Any:
    """An argument of `configure` as its setting's type, or None if it unsets the value."""
    if name not in RULES:
        raise TypeError(f"configure() has no setting {name!r}.{near_match(name, RULES)}")
    if value is None or (isinstance(value, str) and not readers.text(value)):
        return None
    try:
        return RULES[name].read(value)
    except ValueError as error:
        raise ValueError(f"configure(): {name} {error}.") from None
