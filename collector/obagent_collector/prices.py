"""What a model call cost, from the user's own prices or those that `genai-prices` ships."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from obagent_semconv.usage import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_MAX_RATE: Final = 10**9

# These serve open models on the user's own machines, under names that others charge for.
_SELF_HOSTED: Final = frozenset({"ollama", "vllm", "llamacpp", "llama.cpp", "lmstudio", "gpt4all"})


class PriceFileError(Exception):
    """The user's price file cannot be used. The message says where and why."""


class _Rate(NamedTuple):
    """USD per million tokens. Past a tier's count of input tokens, its rate applies to all."""

    base: float
    tiers: tuple[tuple[int, float], ...] = ()

    def at(self, input_tokens: int) -> float:
        return next((rate for start, rate in self.tiers if input_tokens > start), self.base)


class _Rates(NamedTuple):
    input_mtok: _Rate | None = None
    output_mtok: _Rate | None = None
    cache_read_mtok: _Rate | None = None
    cache_write_mtok: _Rate | None = None
    output_reasoning_mtok: _Rate | None = None
    requests_kcount: _Rate | None = None


class Prices:
    """Never uses the network. Safe to share between threads."""

    def __init__(self, overrides: Mapping[str, _Rates] | None = None) -> None:
        # An exact name beats a pattern, and a longer pattern a shorter one.
        self._overrides = sorted(
            (overrides or {}).items(), key=lambda entry: ("*" in entry[0], -len(entry[0]))
        )
        self._rates = lru_cache(maxsize=4096)(self._find_rates)

    @classmethod
    def from_file(cls, path: Path | str) -> "Prices":
        """Reads a JSON object from model name to its rates, as `docs/prices.md` describes."""
        try:
            entries = json.loads(Path(path).read_bytes(), object_pairs_hook=_without_repeats)
            if not isinstance(entries, dict):
                raise ValueError("it must be a JSON object from model name to prices")
            return cls({name: _read_entry(name, entry) for name, entry in entries.items()})
        except OSError as error:
            raise PriceFileError(f"Cannot read the price file {path}: {error.strerror}.") from None
        except json.JSONDecodeError as error:
            raise PriceFileError(f"The price file {path} is not valid JSON: {error}.") from None
        except UnicodeDecodeError:
            raise PriceFileError(f"The price file {path} must be saved as UTF-8.") from None
        except (ValueError, RecursionError) as error:
            raise PriceFileError(f"In the price file {path}, {error}.") from None

    def cost(self, provider: str, models: tuple[str, ...], usage: Usage, at_ns: int) -> int | None:
        """In 1e-12 USD, for the first of `models` that has a price. `None` is unknown."""
        if usage.input is None:
            return None
        # Listed prices change on a date or at a time of day, always on a quarter of an hour.
        rates = self._rates(provider.lower(), models, at_ns // (900 * 10**9))
        if rates is None or (usage.output is None and rates.output_mtok):
            return None
        input_parts = (
            (usage.cache_read, rates.cache_read_mtok),
            (usage.cache_write, rates.cache_write_mtok),
        )
        output_parts = ((usage.reasoning, rates.output_reasoning_mtok),)
        micro_usd = 1000 * rates.requests_kcount.at(usage.input) if rates.requests_kcount else 0.0
        for rest, rate, parts in (
            (usage.input, rates.input_mtok, input_parts),
            (usage.output or 0, rates.output_mtok, output_parts),
        ):
            for tokens, own_rate in parts:
                if tokens and own_rate:
                    micro_usd += tokens * own_rate.at(usage.input)
                    rest -= tokens
            if rate:
                micro_usd += max(rest, 0) * rate.at(usage.input)
        # A million dollars for one call is a wrong count, and would overflow a sum.
        return round(micro_usd * 10**6) if micro_usd < 10**12 else None

    def _find_rates(self, provider: str, models: tuple[str, ...], quarter: int) -> _Rates | None:
        names = [model.lower() for model in models if 0 < len(model) <= 512]
        for name in names:
            for pattern, rates in self._overrides:
                literal = pattern.replace("[", "[[]")
                if fnmatchcase(name, literal) or fnmatchcase(f"{provider}:{name}", literal):
                    return rates
        if provider not in _SELF_HOSTED:
            for name in names:
                if listed := _listed_model(provider[:512], name):
                    return _listed_rates(listed, datetime.fromtimestamp(quarter * 900, UTC))
        return None


@lru_cache(maxsize=4096)
def _listed_model(provider: str, model: str) -> "ModelInfo | None":
    # Loading the list takes half a second, which a server with no model calls need not pay.
    from genai_prices.data import providers
    from genai_prices.data_snapshot import DataSnapshot

    # A snapshot of our own, since the shared one remembers every name that it fails to find.
    listing = DataSnapshot(providers, from_auto_update=False)
    # One vendor's client often talks to another's models, so the name alone is tried last.
    for provider_id in dict.fromkeys([provider, provider.partition(".")[0], ""]):
        try:
            return listing.find_provider_model(model, None, provider_id or None, None)[1]
        except LookupError:
            continue
    return None


def _listed_rates(model: "ModelInfo", at: datetime) -> _Rates | None:
    from genai_prices.types import TieredPrices

    listed = {key: price for key, price in vars(model.get_prices(at)).items() if price is not None}
    rates = {}
    for key in listed.keys() & _Rates._fields:
        price = listed[key]
        if isinstance(price, TieredPrices):
            tiers = tuple((tier.start, float(tier.price)) for tier in reversed(price.tiers))
            rates[key] = _Rate(float(price.base), tiers)
        else:
            rates[key] = _Rate(float(price))
    # A model that is priced only by the hour or the page is not free.
    return _Rates(**rates) if rates or not listed else None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for key, value in pairs:
        name = key.strip().lower()
        if name in entries:
            raise ValueError(f"{key!r} appears twice; keep one")
        entries[name] = value
    return entries


def _read_entry(model: str, entry: Any) -> _Rates:
    if not isinstance(entry, dict):
        raise ValueError(
            f'{model!r} must be an object, as in {{"input_mtok": 1, "output_mtok": 4}}'
        )
    for key, rate in entry.items():
        if key not in _Rates._fields:
            raise ValueError(
                f"{model!r} has the unknown key {key!r}; use {', '.join(_Rates._fields)}"
            )
        if type(rate) not in (int, float) or not 0 <= rate < _MAX_RATE:
            raise ValueError(
                f"{key} of {model!r} is {rate!r}; write the dollars as a bare number, 0 or more"
            )
    for key in ("input_mtok", "output_mtok"):
        if key not in entry:
            raise ValueError(f"{model!r} lacks {key}; write 0 if those tokens are free")
    return _Rates(**{key: _Rate(rate) for key, rate in entry.items()})
