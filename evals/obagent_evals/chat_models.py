"""Sets a chat model up for a judge, a trial or an explanation."""

from typing import Any, Final

from obagent_otel._core.definitions import model_definition
from obagent_otel._core.endings import describe
from obagent_otel.observe._calling import build_chat_model
from obagent_semconv.text import storable

_ERROR_CHARS: Final = 600


def set_up_model(model: Any, **parameters: Any) -> Any:
    """From `provider:name` or a model object. Raises ValueError, with a message for the user."""
    name = model_definition(model)[0]
    try:
        return build_chat_model(model, **parameters)
    except ImportError as error:
        raise ValueError(f"A package is missing to ask {name}. {error}") from None
    except Exception as error:
        message = f"Cannot set up {name} from this process's environment. {error_text(error)}"
        raise ValueError(message) from None


def error_text(error: Exception) -> str:
    """A provider's error may quote the whole request."""
    return storable(describe(error))[:_ERROR_CHARS]
