"""The SDK's settings: `configure` beats the environment, which beats the file at `CONFIG_PATH`."""

from typing import Any, Unpack

from obagent_otel._guard import warn_once
from obagent_otel._settings import resolving as _resolving
from obagent_otel._settings.table import SdkConfig, Settings

__all__ = ["CONFIG_PATH", "SdkConfig", "configure", "sdk_config"]

CONFIG_PATH = _resolving.config_path()

_in_code: dict[str, Any] = {}
_config: SdkConfig | None = None


def configure(**settings: Unpack[Settings]) -> SdkConfig:
    """Adds to the settings of earlier calls, and reads the environment and the file again.

    `None` takes an earlier value back. An unknown name raises TypeError and a bad value ValueError,
    and then nothing changes. A run that is already open keeps its endpoint.
    """
    global _in_code, _config
    given = {name: _resolving.read_argument(name, value) for name, value in settings.items()}
    _in_code = {name: value for name, value in (_in_code | given).items() if value is not None}
    _config, problems = _resolving.resolve(_in_code)
    for problem in problems:
        warn_once(f"obagent: {problem}")
    if _config.flush_on_sigterm:
        from obagent_otel._export.lifecycle import hook_sigterm

        hook_sigterm()
    if _config.observers:
        # They also guard calls that are made outside any run.
        from obagent_otel._observers.handler import install

        install()
    return _config


def sdk_config() -> SdkConfig:
    """The settings in force. They are read on first use, and again at each `configure`."""
    return _config or configure()


def _reset() -> None:
    """Forgets every `configure` call and what was read."""
    global _in_code, _config
    _in_code, _config = {}, None
