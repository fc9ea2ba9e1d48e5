"""What a model call cost, from the user's own prices or those that `genai-prices` ships."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Any, Final

from obagent_collector import price_list
from obagent_collector.price_list import Rate, Rates
from obagent_semconv.usage import Usage

_MAX_RATE: Final = 10**9

# Providers' words for their ordinary price.
_STANDARD_TIERS: Final = frozenset({"auto", "default", "standard", "standard_only", "on_demand"})
_TIERS_KEY: Final = "service_tiers"

# A model's rates by service tier, the standard one under the empty name.
_ByTier = dict[str, Rates]


class PriceFileError(Exception):
    """The user's price file cannot be used. The message says where and why."""


class Prices:
    """Never uses the network. Safe to share between threads."""

    def __init__(self, overrides: Mapping[str, _ByTier] | None = None) -> None:
        # An exact name beats a pattern, and a longer pattern a shorter one.
        self._overrides = sorted(
            (overrides or {}).items(), key=lambda entry: ("*" in entry[0], -len(entry[0]))
        )
        self._rates = lru_cache(maxsize=4096)(self._find_rates)

    @classmethod
    def from_file(cls, path: Path | str) -> "Prices":
        """Reads a JSON object from model name to its rates.

        `docs/reference/prices.md` describes it.
        """
        try:
            entries = json.loads(Path(path).read_bytes(), object_pairs_hook=_without_repeats)
            if not isinstance(entries, dict):
                raise ValueError("it must be a JSON object from model name to prices")
            return cls({name: _read_tiers(name, entry) for name, entry in entries.items()})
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
        tier = (usage.service_tier or "")[:64].lower()
        tier = "" if tier in _STANDARD_TIERS else tier
        # Listed prices change on a date or at a time of day, always on a quarter of an hour.
        rates = self._rates(provider.lower(), models, tier, at_ns // (900 * 10**9))
        if rates is None or (usage.output is None and rates.output_mtok):
            return None
        for_an_hour = min(usage.cache_write_1h or 0, usage.cache_write or 0)
        if for_an_hour and not rates.cache_write_1h_mtok:
            return None
        input_parts = (
            (usage.cache_read, rates.cache_read_mtok),
            ((usage.cache_write or 0) - for_an_hour, rates.cache_write_mtok),
            (for_an_hour, rates.cache_write_1h_mtok),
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

    def _find_rates(
        self, provider: str, models: tuple[str, ...], tier: str, quarter: int
    ) -> Rates | None:
        names = [model.lower() for model in models if 0 < len(model) <= 512]
        for name in names:
            for pattern, by_tier in self._overrides:
                literal = pattern.replace("[", "[[]")
                if fnmatchcase(name, literal) or fnmatchcase(f"{provider}:{name}", literal):
                    return _with_1h_cache_rate(by_tier.get(tier), name)
        at = datetime.fromtimestamp(quarter * 900, UTC)
        for name in names:
            if listed := price_list.find(provider[:512], name):
                return _with_1h_cache_rate(price_list.rates_of(listed, tier, at), name)
        return None


def _with_1h_cache_rate(rates: Rates | None, model: str) -> Rates | None:
    """Anthropic charges twice the input's price for it, which resellers' lists leave out."""
    if rates is None or rates.cache_write_1h_mtok or not rates.input_mtok or "claude" not in model:
        return rates
    base, steps = rates.input_mtok
    doubled = Rate(2 * base, tuple((start, 2 * rate) for start, rate in steps))
    return rates._replace(cache_write_1h_mtok=doubled)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for key, value in pairs:
        name = key.strip().lower()
        if name in entries:
            raise ValueError(f"{key!r} appears twice; keep one")
        entries[name] = value
    return entries


def _read_tiers(model: str, entry: Any) -> _ByTier:
    tiers = entry.pop(_TIERS_KEY, {}) if isinstance(entry, dict) else {}
    if not isinstance(tiers, dict):
        raise ValueError(f"{_TIERS_KEY} of {model!r} must be an object from tier to prices")
    by_tier = {tier: _read_entry(f"{model} at {tier}", rates) for tier, rates in tiers.items()}
    return by_tier | {"": _read_entry(model, entry)}


def _read_entry(model: str, entry: Any) -> Rates:
    if not isinstance(entry, dict):
        raise ValueError(
            f'{model!r} must be an object, as in {{"input_mtok": 1, "output_mtok": 4}}'
        )
    for key, rate in entry.items():
        if key not in Rates._fields:
            raise ValueError(
                f"{model!r} has the unknown key {key!r}; "
                f"use {', '.join(Rates._fields)} or {_TIERS_KEY}"
            )
        if type(rate) not in (int, float) or not 0 <= rate < _MAX_RATE:
            raise ValueError(
                f"{key} of {model!r} is {rate!r}; write the dollars as a bare number, 0 or more"
            )
    for key in ("input_mtok", "output_mtok"):
        if key not in entry:
            raise ValueError(f"{model!r} lacks {key}; write 0 if those tokens are free")
    return Rates(**{key: Rate(rate) for key, rate in entry.items()})
