import json
import os
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data import providers

from obagent_collector.prices import PriceFileError, Prices
from obagent_collector.projection.steps import Projector
from obagent_semconv.usage import Usage
from tests.support.spans import Trace
from tests.support.stores import pick, rows_of

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)
NOON_NS = int(NOON.timestamp()) * 10**9
MILLION_EACH = Usage(10**6, 10**6)
FILE = json.dumps({"自研-1": {"input_mtok": 1, "output_mtok": 2.5}}, indent=1, ensure_ascii=False)


def usd(prices, provider, *models, usage=MILLION_EACH):
    cost = prices.cost(provider, models, usage, NOON_NS)
    return None if cost is None else cost / 10**12


def from_text(tmp_path, text, encoding="utf-8"):
    (tmp_path / "prices.json").write_bytes(text.encode(encoding))
    return Prices.from_file(tmp_path / "prices.json")


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1, 400])
def test_a_cost_is_the_librarys_own_for_every_listed_model(scale):
    usage, prices, compared = Usage(*(scale * n for n in (1000, 70, 900, 50, 30))), Prices(), 0
    theirs = genai_prices.Usage(
        input_tokens=usage.input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        output_reasoning_tokens=usage.reasoning,
    )
    for provider in providers:
        for model in provider.models:
            ours = usd(prices, provider.id, model.id, usage=usage)
            if ours is not None and provider.find_model(model.id) is model:
                expected = model.calc_price(theirs, provider, genai_request_timestamp=NOON)
                assert ours == pytest.approx(float(expected.total_price)), model.id
                compared += 1
    assert compared > 500


def test_cached_tokens_are_part_of_the_input_and_have_their_own_prices(store):
    trace = Trace()
    cache = {
        "gen_ai.provider.name": "anthropic",
        "gen_ai.usage.cache_read.input_tokens": 900,
        "gen_ai.usage.cache_write.input_tokens": "50",
    }
    root = trace.root()
    for reported in (1000, 50):
        trace.llm(root, cache, model="claude-sonnet-4-5", input_tokens=reported, output_tokens=0)
    store.write(trace.decoded())
    columns = ("input_tokens", "cached_input_tokens", "cache_write_tokens", "cost_usd")
    cost = pytest.approx((50 * 3 + 900 * 0.3 + 50 * 3.75) / 1e6)
    assert pick(rows_of(store, "oa_flow_node", trace), *columns) == [(1000, 900, 50, cost)] * 2


@pytest.mark.parametrize(
    ("usage", "total", "whole"),
    [
        (Usage(10, 100, reasoning=60), 110, (10, 100)),
        (Usage(10, 100, reasoning=60), None, (10, 100)),
        (Usage(10, 100, reasoning=60), 170, (10, 160)),
        (Usage(10, 40, reasoning=60), None, (10, 100)),
        (Usage(69, 11, cache_read=32), 112, (101, 11)),
        (Usage(69, 11, cache_read=32, reasoning=5), 117, (101, 16)),
        (Usage(cache_read=32), 112, (None, None)),
    ],
)
def test_parts_reported_inside_or_beside_the_whole_count_once(usage, total, whole):
    assert usage.inclusive(total)[:2] == whole


def test_what_cannot_be_priced_is_unknown_and_not_free():
    prices = Prices()
    assert usd(prices, "openai", "no-such-model") is None
    assert usd(prices, "openai", "gpt-4o-mini", usage=Usage()) is None
    assert usd(prices, "openai", "gpt-4o-mini", usage=Usage(5)) is None
    assert usd(prices, "openai", "whisper-1") is None
    assert usd(prices, "ollama", "deepseek-chat") is None


def test_a_model_is_found_by_either_name_and_under_another_vendors_client():
    prices = Prices()
    assert usd(prices, "openai.chat", "my-deployment", "GPT-4o-mini") == 0.75
    assert usd(prices, "openai", "claude-haiku-4-5") == usd(prices, "", "claude-haiku-4-5") == 6
    assert usd(prices, "openai", "text-embedding-3-small", usage=Usage(10**6)) == 0.02


@pytest.mark.parametrize(
    ("provider", "name", "same_as"),
    [
        ("openai", "anthropic/claude-haiku-4.5", ("anthropic", "claude-haiku-4-5")),
        ("gateway", "openai/gpt-4o-mini", ("openai", "gpt-4o-mini")),
        ("gateway", "xai/grok-4", ("xai", "grok-4")),
        ("google_genai", "models/gemini-2.5-pro", ("google", "gemini-2.5-pro")),
        (
            "",
            "projects/p/locations/us/publishers/google/models/gemini-2.5-pro",
            ("google", "gemini-2.5-pro"),
        ),
        ("litellm", "gemini/gemini-2.5-pro", ("google", "gemini-2.5-pro")),
        ("", "groq/llama-3.3-70b-versatile", ("groq", "llama-3.3-70b-versatile")),
        ("", "openrouter/qwen/qwen3-32b", ("openrouter", "qwen/qwen3-32b")),
    ],
)
def test_a_gateways_name_has_the_price_of_the_model_behind_it(provider, name, same_as):
    assert usd(Prices(), provider, name) == usd(Prices(), *same_as) > 0


@pytest.mark.parametrize(
    ("provider", "name"),
    [
        ("openai", "deepseek-r1:8b"),
        ("deepseek", "deepseek-r1:latest"),
        ("openai", "deepseek-r1-distill-qwen-7b"),
        ("openai", "gpt-oss-20b"),
        ("openai", "openai/gpt-oss-20b"),
        ("openai", "google/gemma-3-27b-it"),
        ("openai", "DeepSeek-R1-Q4_K_M.gguf"),
        ("litellm", "ollama_chat/deepseek-r1"),
    ],
)
def test_a_model_that_may_run_on_the_users_machine_has_no_price(provider, name):
    assert usd(Prices(), provider, name) is None


@pytest.mark.parametrize(
    ("provider", "name", "tier", "dollars"),
    [
        ("openai", "gpt-5", "default", 11.25),
        ("openai", "gpt-5", "flex", 5.625),
        ("openai", "gpt-5", "priority", 22.5),
        ("anthropic", "claude-haiku-4-5", "batch", 3),
        ("openai", "gpt-5", "scale", None),
        ("openai", "gpt-4o", "flex", None),
        ("azure", "gpt-5", "priority", None),
        ("anthropic", "claude-haiku-4-5", "priority", None),
    ],
)
def test_a_service_tier_has_its_own_price_or_none(provider, name, tier, dollars):
    at_ns = int(datetime(2026, 12, 1, tzinfo=UTC).timestamp()) * 10**9
    cost = Prices().cost(provider, (name,), MILLION_EACH._replace(service_tier=tier), at_ns)
    assert cost == (dollars and dollars * 10**12)


def test_a_gateways_free_variant_does_not_cost_the_vendors_price():
    assert not usd(Prices(), "openai", "deepseek/deepseek-r1:free")


def test_the_tier_that_answered_beats_the_one_that_was_asked_for(store):
    trace = Trace()
    root, asked = trace.root(), {"gen_ai.request.service_tier": "no such tier"}
    for said in (asked, asked | {"openai.response.service_tier": "default"}):
        trace.llm(root, said, input_tokens=100, output_tokens=10)
    store.write(trace.decoded())
    assert pick(rows_of(store, "oa_flow_node", trace), "cost_usd") == [None, 21e-6]


def test_an_hour_of_cache_and_tiers_in_the_users_file(tmp_path):
    base = {"input_mtok": 1, "output_mtok": 0}
    entries = {
        "plain": base,
        "my-claude": base,
        "full": base
        | {"cache_write_1h_mtok": 5, "service_tiers": {"Flex": base | {"input_mtok": 3}}},
    }
    prices = from_text(tmp_path, json.dumps(entries))
    an_hour = Usage(10**6, 0, cache_write=10**6, cache_write_1h=10**6)
    flex = MILLION_EACH._replace(service_tier="flex")
    assert [usd(prices, "", name, usage=an_hour) for name in entries] == [None, 2, 5]
    assert [usd(prices, "", name, usage=flex) for name in entries] == [None, None, 3]
    assert usd(prices, "openrouter", "anthropic/claude-haiku-4.5", usage=an_hour) == 2


def test_the_most_exact_override_wins_and_beats_the_list(tmp_path):
    names = ["gpt-*", "gpt-4o-*", "GPT-4o-mini", "ollama:*", "m[1]"]
    entries = {name: {"input_mtok": n, "output_mtok": 0} for n, name in enumerate(names, 1)}
    prices = from_text(tmp_path, json.dumps(entries))
    models = ["gpt-5", "gpt-4o-x", "gpt-4o-mini", "m[1]", "claude-haiku-4-5"]
    assert [usd(prices, "openai", model) for model in models] == [1, 2, 3, 5, 6]
    assert usd(prices, "ollama", "llama3") == 4


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_as_windows_saves_it(tmp_path, encoding):
    assert usd(from_text(tmp_path, FILE.replace("\n", "\r\n"), encoding), "", "自研-1") == 3.5


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (FILE.replace("2.5", "2,5"), "line 4"),
        (FILE.replace("2.5", '"$2.50"'), "output_mtok of '自研-1' is '\\$2.50'"),
        (FILE.replace("2.5", "-1"), "0 or more"),
        (FILE.replace("2.5", "NaN"), "0 or more"),
        (FILE.replace("2.5", "1" + "0" * 400), "0 or more"),
        (FILE.replace("output_mtok", "output"), "unknown key 'output'"),
        ('{"m": {"input_mtok": 1}}', "lacks output_mtok"),
        ('{"m": {}, "M": {}}', "'M' appears twice"),
        ('{"m": {"service_tiers": {"flex": {}}}}', "'m at flex' lacks input_mtok"),
        ('{"m": 3}', "must be an object"),
        ("[]", "must be a JSON object"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, named):
    with pytest.raises(PriceFileError, match=named):
        from_text(tmp_path, text)


def test_a_missing_or_wrongly_encoded_file_is_named(tmp_path):
    with pytest.raises(PriceFileError, match=os.strerror(2)):
        Prices.from_file(tmp_path / "absent.json")
    with pytest.raises(PriceFileError, match="UTF-8"):
        from_text(tmp_path, FILE, "gbk")


def test_an_embedding_is_priced_from_the_users_file(tmp_path):
    prices = from_text(tmp_path, '{"own": {"input_mtok": 2, "output_mtok": 0}}')
    trace = Trace()
    trace.llm(trace.root(), {"gen_ai.operation.name": "embeddings"}, model="own", input_tokens=5)
    [step] = Projector(prices).project(trace.decoded()[1]).steps
    assert step.row["cost"] == 5 * 2 * 10**6
