"""The SDK's settings: `configure` beats the environment, which beats the file at `CONFIG_PATH`."""

from typing import Any, Unpack

from obagent_otel._core.runtime import runtime as _runtime
from obagent_otel._integrations import hooks as _hooks
from obagent_otel._settings import resolving as _resolving
from obagent_otel._settings.table import SdkConfig, Settings
from obagent_otel.observe import _observing

__all__ = ["CONFIG_PATH", "SdkConfig", "configure", "sdk_config"]

CONFIG_PATH = _resolving.config_path()


def configure(**settings: Unpack[Settings]) -> SdkConfig:
    """Adds to the settings of earlier calls, and reads the environment and the file again.

    `None` unsets an earlier value. An unknown name raises TypeError and a bad value ValueError, and
    then nothing changes. A run that is already open keeps its endpoint.
    """
    if settings.get("observers") is not None:
        settings["observers"] = _checked(settings["observers"])
    config = _runtime.configure(settings)
    if config.observers:
        # They also guard calls that are made outside any run.
        _hooks.install()
    return config


def _checked(observers: Any) -> tuple[Any, ...]:
    try:
        return _observing.checked(observers)
    except TypeError as error:
        raise ValueError(f"configure(): observers has a wrong entry: {error}") from None


def sdk_config() -> SdkConfig:
    """The current settings. They are read on first use, and again at each `configure`."""
    return _runtime.config


def _reset() -> None:
    """Forgets every `configure` call and what was read."""
    _runtime.reset()
