"""The list that `genai-prices` ships, looked up by the names that calls really carry."""

import re
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Final, NamedTuple

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

# These serve open models on the user's own machines, under names that others charge for.
_SELF_HOSTED: Final = re.compile(r"ollama|(hosted_)?vllm|llama[._]?cpp|lm[_-]?studio|gpt4all")
# Ollama's tags, as in `deepseek-r1:8b`, and files of weights. No host names a model so.
_LOCAL_NAME: Final = re.compile(r":(latest|instruct|[\de.x]+[bm]\b|q\d|fp\d)|gguf")
# A size marks open weights, whose price depends on who serves them.
_SIZE: Final = re.compile(r"\db\b")
# Before a slash these say who made the weights, as on Hugging Face, and not who serves them.
_MAKERS: Final = (
    "openai",
    "google",
    "meta",
    "mistral",
    "deepseek",
    "cohere",
    "moonshot",
    "minimax",
)
# As in `vendor/model:free`, which costs something else than the model does at its vendor.
_OPENROUTER_VARIANT: Final = re.compile(r"[^:/]+/[^:]+:[a-z]+")
# Gemini's and Vertex AI's full names.
_RESOURCE_PATH: Final = re.compile(
    r"^(projects/[^/]+/locations/[^/]+/)?(publishers/[^/]+/)?models/"
)


class Rate(NamedTuple):
    """USD per million tokens. Past a step's count of input tokens, its rate applies to all."""

    base: float
    steps: tuple[tuple[int, float], ...] = ()

    def at(self, input_tokens: int) -> float:
        return next((rate for start, rate in self.steps if input_tokens > start), self.base)


class Rates(NamedTuple):
    input_mtok: Rate | None = None
    output_mtok: Rate | None = None
    cache_read_mtok: Rate | None = None
    cache_write_mtok: Rate | None = None
    cache_write_1h_mtok: Rate | None = None
    output_reasoning_mtok: Rate | None = None
    requests_kcount: Rate | None = None


class Listed(NamedTuple):
    provider: "Provider"
    model: "ModelInfo"


@lru_cache(maxsize=4096)
def find(provider: str, model: str) -> Listed | None:
    """Takes names in lowercase."""
    # Loading the list takes half a second, which a server with no model calls need not pay.
    from genai_prices.data import providers
    from genai_prices.data_snapshot import DataSnapshot

    is_self_hosted = _SELF_HOSTED.match(provider) or _SELF_HOSTED.match(model)
    if is_self_hosted or _LOCAL_NAME.search(model):
        return None
    # A snapshot of our own, since the shared one remembers every name that it fails to find.
    listing = DataSnapshot(providers, from_auto_update=False)
    for provider_id, name in _candidates(provider, _RESOURCE_PATH.sub("", model)):
        try:
            return Listed(*listing.find_provider_model(name, None, provider_id or None, None))
        except LookupError:
            continue
    return None


def _candidates(provider: str, model: str) -> Iterator[tuple[str, str]]:
    """Who may have served the model, and under which name. The likeliest comes first."""
    is_open = bool(_SIZE.search(model))
    client = provider.partition(".")[0]
    # OpenAI's client is the one that people point at their own servers.
    if provider and not (is_open and client == "openai"):
        yield from dict.fromkeys([(provider, model), (client, model)])
    if _OPENROUTER_VARIANT.fullmatch(model):
        yield "openrouter", model.removeprefix("openrouter/")
        return
    # A gateway's names begin with the provider, and LiteLLM puts the gateway before that.
    while "/" in model:
        vendor, _, model = model.partition("/")
        if not (
            is_open and vendor.startswith(_MAKERS) and (vendor != client or vendor == "openai")
        ):
            yield vendor, model
    if not is_open:
        # One vendor's client often talks to another's models.
        yield "", model


def rates_of(listed: Listed, service_tier: str, at: datetime) -> Rates | None:
    """None where the list has no price for that tier. The standard tier is the empty string."""
    from genai_prices.types import TieredPrices

    provider, model = listed
    # The list has batches under the second key, and Anthropic's fast mode under the third.
    context = dict.fromkeys(("service_tier", "processing", "speed"), service_tier)
    if service_tier:
        is_listed = any(
            variant.when.items() <= context.items()
            and (variant.constraint is None or variant.constraint.active(at))
            for variant in model.price_variants or ()
        )
        # A reseller, such as Azure, borrows the maker's standard prices but has its own tiers.
        if not is_listed or not any(model is own for own in provider.models):
            return None
    prices = vars(model.get_prices(at, context if service_tier else None))
    stated = {key: price for key, price in prices.items() if price is not None}
    rates = {}
    for key in stated.keys() & Rates._fields:
        price = stated[key]
        if isinstance(price, TieredPrices):
            steps = tuple((tier.start, float(tier.price)) for tier in reversed(price.tiers))
            rates[key] = Rate(float(price.base), steps)
        else:
            rates[key] = Rate(float(price))
    # A model that is priced only by the hour or the page is not free.
    return Rates(**rates) if rates or not stated else None
