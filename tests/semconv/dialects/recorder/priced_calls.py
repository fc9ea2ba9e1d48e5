"""Calls whose price needs more than two counts, made through LangChain to a scripted provider."""

GPT = {
    "prompt_tokens": 10_000,
    "completion_tokens": 2000,
    "total_tokens": 12_000,
    "prompt_tokens_details": {"cached_tokens": 4000},
    "completion_tokens_details": {"reasoning_tokens": 500},
}
CLAUDE = {
    "input_tokens": 100,
    "output_tokens": 200,
    "cache_read_input_tokens": 5000,
    "cache_creation_input_tokens": 42_000,
    "cache_creation": {"ephemeral_5m_input_tokens": 2000, "ephemeral_1h_input_tokens": 40_000},
    "service_tier": "standard",
}


def answer(request):
    head = {"id": f"priced-{request['model']}", "model": request["model"]}
    if request["model"].startswith("claude"):
        said = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": "ok"}]}
        return head | said | {"stop_reason": "end_turn", "usage": CLAUDE}
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": "ok"},
        "finish_reason": "stop",
    }
    tier = {"service_tier": request.get("service_tier", "default")}
    head |= {"object": "chat.completion", "created": 1}
    return head | tier | {"choices": [choice], "usage": GPT}


def make(url, config=None):
    """An hour of cache, the flex tier, a gateway's name, and that again from the local cache."""
    from langchain_anthropic import ChatAnthropic
    from langchain_core.caches import InMemoryCache
    from langchain_openai import ChatOpenAI

    access = {"base_url": url, "api_key": "none"}
    gateway = ChatOpenAI(model="anthropic/claude-haiku-4.5", cache=InMemoryCache(), **access)
    for model in (
        ChatAnthropic(model="claude-sonnet-4-5", max_tokens=500, **access),
        ChatOpenAI(model="gpt-5", service_tier="flex", use_responses_api=False, **access),
        gateway,
        gateway,
    ):
        model.invoke("hi", config)
