"""Makes the model call that a module declared. LangChain is imported only when one is made."""

import os
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Literal, NamedTuple

from obagent_otel._core import context
from obagent_otel._core.frames import ModuleFrame
from obagent_otel._core.hubs import CallMode, run_unsuspended
from obagent_otel._core.runtime import runtime
from obagent_otel.observe._handles import declared_module

_ATTEMPTS = 4
_TRANSIENT_STATUSES = (408, 409, 425, 429, 500, 502, 503, 504, 529)
_TRANSIENT_NAMES = ("Timeout", "Connect", "RateLimit", "Overloaded", "RemoteProtocol")
_OPENROUTER_URL = "https://openrouter.ai/api/v1"


def default_model() -> Any:
    """The `model` setting, which is `OBAGENT_MODEL`: a name, a chat model, or ""."""
    return runtime.config.model


def build_chat_model(
    name: Any, *, max_tokens: int | None = None, temperature: float | None = None, **more: Any
) -> Any:
    """The chat model that `init_chat_model` makes of a name such as `openai:gpt-5`.

    A name with no provider goes to the `default_gateway` setting, if there is one. A model object
    is returned with the parameters applied to a copy.
    """
    given = {"max_tokens": max_tokens, "temperature": temperature} | more
    parameters: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    if not isinstance(name, str):
        fields = getattr(type(name), "model_fields", {})
        if parameters.keys() <= fields.keys():
            return name.model_copy(update=parameters) if parameters else name
        return name.bind(**parameters)
    if not name:
        raise ValueError(
            "No model is named. Pass model=, declare one on the module, or set OBAGENT_MODEL."
        )
    _need_langchain()
    from langchain.chat_models import init_chat_model

    gateway = runtime.config.default_gateway
    # A gateway's own names can hold a colon, as in `vendor/model:free`.
    if not gateway or ":" in name.partition("/")[0]:
        return init_chat_model(name, **parameters)
    if gateway == "openrouter":
        if not (api_key := os.environ.get("OPENROUTER_API_KEY")):
            # Left unset, the client would send OpenAI's key there.
            raise ValueError("The default gateway is openrouter. Set OPENROUTER_API_KEY.")
        parameters = {"base_url": _OPENROUTER_URL, "api_key": api_key} | parameters
        # Calls are priced by who served them, and the client would say OpenAI.
        parameters["metadata"] = {"ls_provider": gateway} | (parameters.get("metadata") or {})
        gateway = "openai"
    return init_chat_model(name, model_provider=gateway, **parameters)


def call(
    *,
    model: Any = None,
    schema: Any = None,
    system_prompt: Any = None,
    user: Any = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
) -> Any:
    """Makes one model call, and returns an instance of `schema`, or else the reply's content.

    What is left out comes from the current module's declaration. Transient failures are retried.
    """
    parameters = {"temperature": temperature, "max_tokens": max_tokens}
    request = _Request.of(model, schema, system_prompt, user, parameters)
    return run_unsuspended(_call(request, CallMode.BLOCK))


async def acall(
    *,
    model: Any = None,
    schema: Any = None,
    system_prompt: Any = None,
    user: Any = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
) -> Any:
    """`call`, for async code."""
    parameters = {"temperature": temperature, "max_tokens": max_tokens}
    return await _call(_Request.of(model, schema, system_prompt, user, parameters), CallMode.AWAIT)


async def _call(request: "_Request", mode: CallMode) -> Any:
    chat = request.chat
    if request.schema is not None:
        chat = chat.with_structured_output(request.schema)
    system = [("system", request.system_prompt)] if request.system_prompt else []
    asked = [*system, *request.messages]

    async def send(messages: list[Any]) -> Any:
        if mode is CallMode.AWAIT:
            return await aretrying(lambda: chat.ainvoke(messages))
        return retrying(lambda: chat.invoke(messages))

    if _is_observed():
        from obagent_otel._integrations.langchain.interception import call_directly

        reply = await call_directly(mode, request.chat, asked, request.schema, send)
    else:
        reply = await send(asked)
    if request.schema is None:
        return reply.content
    # For a dataclass, LangChain gives the fields as a dict.
    is_unbuilt = isinstance(reply, dict) and hasattr(request.schema, "__dataclass_fields__")
    if is_unbuilt:
        from pydantic import TypeAdapter

        return TypeAdapter(request.schema).validate_python(reply)
    return reply


def react(
    *,
    tools: Iterable[Any] | None = None,
    model: Any = None,
    system_prompt: Any = None,
    user: Any = None,
    schema: Any = None,
    recursion_limit: int = 60,
    on_halt: Literal["raise", "reply"] = "raise",
) -> Any:
    """Runs a tool loop, and returns an instance of `schema`, or else the last reply's content.

    Only the model call that failed is retried, so no tool runs twice. With `on_halt="reply"`, an
    observer's halt makes it return the text `HALTED: ...`, whatever the schema.
    """
    request = _Request.of(model, schema, system_prompt, user, {})
    loop = _agent_for(request, tools, on_halt)
    state = loop.invoke({"messages": request.messages}, {"recursion_limit": recursion_limit})
    return _answer_in(state, request)


async def areact(
    *,
    tools: Iterable[Any] | None = None,
    model: Any = None,
    system_prompt: Any = None,
    user: Any = None,
    schema: Any = None,
    recursion_limit: int = 60,
    on_halt: Literal["raise", "reply"] = "raise",
) -> Any:
    """`react`, for async code and async tools."""
    request = _Request.of(model, schema, system_prompt, user, {})
    loop = _agent_for(request, tools, on_halt)
    state = await loop.ainvoke({"messages": request.messages}, {"recursion_limit": recursion_limit})
    return _answer_in(state, request)


def _agent_for(
    request: "_Request", tools: Iterable[Any] | None, on_halt: Literal["raise", "reply"]
) -> Any:
    _need_langchain()
    from langchain.agents import create_agent
    from langchain.agents.middleware import AgentMiddleware

    class RetryTransient(AgentMiddleware[Any, Any]):
        def wrap_model_call(self, request: Any, handler: Any) -> Any:
            return retrying(lambda: handler(request))

        async def awrap_model_call(self, request: Any, handler: Any) -> Any:
            return await aretrying(lambda: handler(request))

    if tools is None:
        tools = request.frame.declaration.get("tools", ()) if request.frame else ()
    middleware: list[Any] = [RetryTransient()]
    if _is_observed() or on_halt != "raise":
        from obagent_otel._integrations.langchain.middleware import ObserverMiddleware

        # Outside the retries, so that observers see each call once.
        middleware.insert(0, ObserverMiddleware(on_halt=on_halt))
    return create_agent(
        request.chat,
        list(tools or ()),
        system_prompt=request.system_prompt or None,
        response_format=request.schema,
        middleware=middleware,
    )


def _answer_in(state: dict[str, Any], request: "_Request") -> Any:
    if request.schema is None:
        return state["messages"][-1].content
    if "structured_response" not in state:
        raise ValueError(
            "The model ended its turn without an answer in the schema. Ask for one in the prompt."
        )
    return state["structured_response"]


def _is_observed() -> bool:
    frame = context.current_frame()
    return bool(runtime.config.observers) if frame is None else frame.run.hub is not None


class _Request(NamedTuple):
    frame: ModuleFrame | None
    chat: Any
    schema: Any
    system_prompt: Any
    messages: list[Any]

    @classmethod
    def of(
        cls, model: Any, schema: Any, system_prompt: Any, user: Any, parameters: dict[str, Any]
    ) -> "_Request":
        frame = declared_module()
        declared = frame.declaration if frame else {}
        if model is None:
            model = declared.get("model") or (frame and frame.run.model_name) or default_model()
        given = {key: value for key, value in parameters.items() if value is not None}
        chat = build_chat_model(model, **{**declared.get("parameters", {}), **given})
        if system_prompt is None:
            system_prompt = declared.get("system_prompt")
        if user is None:
            user = frame.prompt() if frame and frame.prompt else ""
        if not user:
            raise ValueError(
                "There is nothing to send to the model. Pass user=, or call this in a module "
                "that has a filled slot."
            )
        return cls(
            frame,
            chat,
            declared.get("output_schema") if schema is None else schema,
            getattr(system_prompt, "content", system_prompt),
            _as_messages(user),
        )


def _as_messages(user: Any) -> list[Any]:
    """Text and content blocks are the user's turn. Messages are taken as they are."""

    def is_turn(item: Any) -> bool:
        is_dict = isinstance(item, dict) and "role" in item
        return is_dict or isinstance(item, tuple) or hasattr(item, "content")

    if is_turn(user):
        return [user]
    if isinstance(user, list):
        return user if all(map(is_turn, user)) else [("user", user)]
    return [("user", str(user))]


def retrying(attempt: Callable[[], Any]) -> Any:
    import tenacity

    return tenacity.Retrying(**_retry_policy())(attempt)


async def aretrying(attempt: Callable[[], Awaitable[Any]]) -> Any:
    import tenacity

    async def awaited() -> Any:
        return await attempt()

    return await tenacity.AsyncRetrying(**_retry_policy())(awaited)


def _retry_policy() -> dict[str, Any]:
    import tenacity

    return {
        "retry": tenacity.retry_if_exception(is_transient),
        "wait": tenacity.wait_random_exponential(multiplier=0.5, max=8),
        "stop": tenacity.stop_after_attempt(_ATTEMPTS),
        "reraise": True,
    }


def is_transient(error: BaseException) -> bool:
    status = getattr(error, "status_code", None)
    status = status or getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(status, int):
        return status in _TRANSIENT_STATUSES
    return any(word in kind.__name__ for kind in type(error).__mro__ for word in _TRANSIENT_NAMES)


def _need_langchain() -> None:
    try:
        import langchain  # noqa: F401
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "This needs LangChain. Install it with: pip install langchain"
        ) from error
