"""The LLM's client against a scripted server on loopback: its providers, its options and what it makes of failures."""

import asyncio
import json
import os
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest
from pydantic import BaseModel

from playbus.errors import SettingsError
from playbus.models.llm import Llm, LlmOutageError, PromptTooLongError, UnusableReplyError, client
from playbus.models.llm.providers import EXTRAS, PROVIDER_VARIABLES, LlmEndpoint
from playbus.settings import Settings
from tools.scripted_llm import Raw, ScriptedLlm

ROOT = Path(__file__).parents[2]
SAME = {"relation": "same"}
CLAUDE = "anthropic:claude-sonnet-4-6"
BEDROCK = "bedrock:us.anthropic.claude-sonnet-4-6"
SDKS = {"gemini": "google.genai", "vertex": "google.genai", "bedrock": "boto3", "groq": "groq", "mistral": "mistralai"}


class Answer(BaseModel):
    relation: str


class Tab:
    """A meter that notes each call."""

    def __init__(self):
        self.reserved, self.spent = [], 0

    async def reserve(self, tokens):
        self.reserved.append(tokens)

    async def settle(self, reserved, prompt_tokens, reply_tokens, *, failed):
        self.spent += prompt_tokens + reply_tokens


@pytest.fixture(autouse=True)
def no_real_account(monkeypatch):
    """No key, endpoint or cloud login of the machine is within reach."""
    for name in PROVIDER_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)


@pytest.fixture
def server():
    with ScriptedLlm(lambda request: SAME) as server:
        yield server


@pytest.fixture
def make(server, tmp_path):
    (tmp_path / "compare.txt").write_text("Answer in JSON.\n---\n$first $second")

    def make(llm="openai:scripted", **settings):
        with suppress(KeyError):
            pytest.importorskip(SDKS[llm.partition(":")[0]])
        usual = {"llm_url": server.url, "llm_api_key": "the-key-1234", "prompts": tmp_path, "home": tmp_path}
        return Llm(Settings(llm=llm, **usual | settings))

    return make


@pytest.fixture
def tab():
    return Tab()


@pytest.fixture
def ask(tab):
    with asyncio.Runner() as runner:
        yield lambda llm, text="a": runner.run(llm.ask("compare", Answer, tab, first=text, second="b")).relation


def error(status, message, **fields):
    return Raw(status=status, body={"error": {"message": message, **fields}})


def completion(finish_reason="stop", **fields):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": ""}} | fields
    return Raw(body={"id": "1", "model": "m", "object": "chat.completion", "created": 1, "choices": [choice]})


def limit_of(request):
    return request.body.get("max_tokens") or request.body["max_completion_tokens"]


def formats(server):
    return [request.body.get("response_format", {}).get("type") for request in server.requests]


@pytest.mark.parametrize(
    "name",
    [
        "openai:scripted",
        CLAUDE,
        "azure:deployment",
        "openrouter:anthropic/claude-sonnet-4.6",
        "ollama:qwen3:8b",
        "vllm:scripted",
        "litellm:scripted",
        "deepseek:scripted",
        "gemini:gemini-scripted",
        "vertex:gemini-scripted",
        "groq:scripted",
        "mistral:scripted",
    ],
)
def test_each_provider_answers_and_makes_no_unmetered_retry(server, make, ask, tab, name):
    llm = make(name)
    assert (ask(llm), server.requests[0].text.split()) == ("same", ["Answer", "in", "JSON.", "a", "b"])
    assert tab.spent == len(server.requests[0].text) // 4 + len(json.dumps(SAME)) // 4
    server.script = lambda _: Raw("slow down", 429, headers={"Retry-After": "60"})
    with pytest.raises(LlmOutageError, match="slow down"):
        ask(llm)
    assert len(server.requests) == len(tab.reserved) == 2


def test_bedrock_is_reached_by_its_own_variables_and_makes_no_unmetered_retry(server, make, ask, monkeypatch):
    monkeypatch.setattr(client, "_OUTAGE_ATTEMPTS", 1)
    monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", server.url.removesuffix("/v1"))
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "scripted")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "scripted")
    llm = make(BEDROCK, llm_url=None, llm_api_key=None)
    assert (ask(llm), "cachePoint" in server.requests[0].body["system"][-1]) == ("same", True)
    server.script = lambda _: Raw(status=503, body={"message": "Busy"})
    with pytest.raises(LlmOutageError, match="Busy"):
        ask(llm)
    assert len(server.requests) == 2


def test_a_missing_extra_is_named_with_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_ai.providers.google", None)
    with pytest.raises(SettingsError, match=r"pip install 'playbus\[google\]'"):
        Llm(Settings(home=tmp_path, llm="gemini:any"))
    assert set(EXTRAS) <= set(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"])


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("opnai:any", "Unknown provider: opnai"),
        ("openai:any", "neither PLAYBUS_LLM_API_KEY nor OPENAI_API_KEY"),
        ("openrouter:a/b", "OPENROUTER_API_KEY"),
        ("ollama:any", "OLLAMA_BASE_URL"),
        ("gpt-5", "PLAYBUS_LLM: expected PROVIDER:MODEL"),
    ],
)
def test_a_model_that_is_not_set_up_is_refused_at_the_start(tmp_path, name, said):
    with pytest.raises(SettingsError, match=said):
        Llm(Settings.load(home=tmp_path, llm=name))


@pytest.mark.parametrize(
    ("name", "ending", "path"),
    [
        ("openai:m", "/v1/chat/completions/", "/v1/chat/completions"),
        ("openai:m", "/v1?team=a", "/v1/chat/completions?team=a"),
        (
            "openai:m",
            "/openai/deployments/d?api-version=2024",
            "/openai/deployments/d/chat/completions?api-version=2024",
        ),
        ("azure:d", "?api-version=2024", "/openai/deployments/d/chat/completions?api-version=2024"),
        (
            "azure:d",
            "/openai/v1/chat/completions?api-version=preview",
            "/openai/v1/chat/completions?api-version=preview",
        ),
        ("azure:d", "/", "/openai/v1/chat/completions"),
        ("ollama:m", "", "/v1/chat/completions"),
        (CLAUDE, "", "/v1/messages"),
        (CLAUDE, "/v1", "/v1/messages"),
        (CLAUDE, "/proxy/v1/messages", "/proxy/v1/messages"),
    ],
)
def test_a_url_works_as_people_paste_it(server, make, ask, name, ending, path):
    ask(make(name, llm_url=server.url.removesuffix("/v1") + ending))
    (request,) = server.requests
    assert request.path == path
    assert request.headers.get("api-key") == ("the-key-1234" if "/openai/" in path else None)


@pytest.mark.parametrize("name", ["openai:m", CLAUDE, "azure:d", "openrouter:a/b", "ollama:m", "gemini:gemini-m"])
def test_a_providers_own_key_never_goes_to_a_url_of_the_users(server, make, ask, monkeypatch, name):
    keys = [variable for variable in PROVIDER_VARIABLES if variable.endswith("_API_KEY")]
    for variable in [*keys, "ANTHROPIC_AUTH_TOKEN"]:
        monkeypatch.setenv(variable, "the-providers")
    server.script = lambda _: Raw("no key", 401)
    with pytest.raises(LlmOutageError, match="only PLAYBUS_LLM_API_KEY is sent"):
        ask(make(name, llm_api_key=None))
    assert "the-providers" not in repr(server.requests)


def test_the_providers_own_url_is_no_url_of_the_users():
    hosts = ("https://api.openai.com", "http://api.openai.com", "https://api.openai.com.example", "http://127.0.0.1")
    assert [LlmEndpoint("openai:m", f"{host}/v1").is_custom for host in hosts] == [False, True, True, True]


def test_the_cheap_model_shares_the_url_and_the_key_only_with_its_own_provider(server, make, ask, monkeypatch):
    llm = make()
    assert llm.cheap is llm
    ask(make(llm_cheap="openai:small").cheap)
    assert (server.requests[0].body["model"], "the-key" in repr(server.requests)) == ("small", True)
    with ScriptedLlm(lambda _: SAME) as other:
        monkeypatch.setenv("OLLAMA_BASE_URL", other.url)
        ask(make(llm_cheap="ollama:small").cheap)
    assert (len(server.requests), len(other.requests), "the-key" in repr(other.requests)) == (1, 1, False)


@pytest.mark.parametrize(
    ("name", "wanted", "calls"),
    [
        ("openai:local", "max_tokens", 2),
        ("openai:gpt-5.6", "max_completion_tokens", 2),
        ("azure:deployment", "max_completion_tokens", 2),
        ("openai:alias-of-a-reasoning-model", "max_completion_tokens", 3),
        ("azure:old-deployment", "max_tokens", 3),
    ],
)
def test_the_limit_has_the_name_that_the_server_takes(server, make, ask, name, wanted, calls):
    def script(request):
        (sent,) = request.body.keys() & {"max_tokens", "max_completion_tokens"}
        return SAME if sent == wanted else error(400, f"Unsupported parameter: '{sent}' is not supported.")

    server.script, llm = script, make(name)
    assert (ask(llm), ask(llm), formats(server)) == ("same", "same", ["json_schema"] * calls)


@pytest.mark.parametrize(
    ("name", "reply", "said"),
    [
        (CLAUDE, error(400, "Your credit balance is too low.", type="invalid_request_error"), "credit balance"),
        ("openai:m", error(400, "Your credit balance is too low."), "credit balance"),
        ("openai:m", error(429, "You exceeded your current quota.", code="insufficient_quota"), "quota"),
        ("openai:m", error(402, "This needs more credits, or fewer max_tokens."), "more credits"),
        ("openai:m", Raw(status=400, body=[{"error": {"message": "API key not valid."}}]), "API key not valid"),
        ("gemini:gemini-m", error(400, "API key not valid.", code=400), "API key not valid"),
        ("openai:m", error(401, "Incorrect key: the-key-1234"), r"Incorrect key: \[REDACTED\] \(status 401\)"),
        ("openai:m", error(400, "m is not a valid model ID"), "not a valid model"),
        ("openai:m", error(403, "Your region is blocked."), "region"),
        ("openai:m", error(200, "Insufficient credits", code=402), "Insufficient credits"),
    ],
)
def test_trouble_with_the_account_is_an_outage_that_names_its_cause(server, make, ask, tab, name, reply, said):
    server.script = lambda _: reply
    with pytest.raises(LlmOutageError, match=said):
        ask(make(name))
    assert (len(server.requests), tab.spent) == (1, 0)


@pytest.mark.parametrize(
    ("name", "reply", "said"),
    [
        ("openai:m", error(529, "Overloaded"), "Overloaded"),
        ("openai:m", error(200, "Rate limit exceeded", code=429), "Rate limit"),
        ("openai:m", Raw(body={"error": "Model is loading"}), "loading"),
        ("openai:m", completion("error"), "in the middle"),
        ("openai:m", completion("error", error={"code": 502, "message": "Provider is down"}), "Provider is down"),
        ("openai:m", Raw(body=b"<html>Sign in</html>", headers={"Content-Type": "text/html"}), "expected JSON"),
        ("openrouter:a/b", error(200, "Provider is down", code=502), "Provider is down"),
        ("openrouter:a/b", completion("error", error={"code": 502, "message": "Provider is down"}), "Provider is down"),
        (CLAUDE, Raw(body={"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}), "Busy"),
    ],
)
def test_a_passing_error_is_waited_out_even_inside_a_200(server, make, ask, monkeypatch, name, reply, said):
    monkeypatch.setattr(client, "_FIRST_WAIT_SECONDS", 0.001)
    server.script, llm = lambda _: reply, make(name)
    with pytest.raises(LlmOutageError, match=said):
        ask(llm)
    server.script = lambda _: reply if len(server.requests) == 4 else SAME
    assert (ask(llm), len(server.requests)) == ("same", 5)


def test_a_call_that_times_out_is_an_outage_and_its_prompt_is_counted(server, make, ask, tab):
    server.script = lambda _: Raw(delay=2)
    with pytest.raises(LlmOutageError, match="PLAYBUS_LLM_TIMEOUT"):
        ask(make(llm_timeout=0.2))
    assert (len(tab.reserved), tab.spent) == (1, 6)


@pytest.mark.parametrize(
    ("name", "reply", "said"),
    [
        ("openai:m", error(403, "Not allowed", metadata={"flagged_input": "a", "reasons": ["x"]}), "Not allowed"),
        ("openrouter:a/b", error(403, "Your input was flagged", code=403), "flagged"),
        ("openai:m", error(200, "Your input was flagged", code=403), "flagged"),
        ("azure:d", error(400, "The response was filtered", code="content_filter"), "filter"),
        ("openai:m", error(400, "Rejected by our safety system", code="content_policy_violation"), "safety system"),
        ("openai:m", completion("content_filter"), "content filter"),
        ("openai:m", completion(message={"role": "assistant", "refusal": "Not this one."}), "Not this one"),
        ("openai:m", Raw("I'm sorry, but I can't help with that."), "can't help"),
    ],
)
def test_a_refusal_is_given_up_at_once_with_its_reason(server, make, ask, name, reply, said):
    server.script = lambda _: reply
    with pytest.raises(UnusableReplyError, match=f"refused to answer: .*{said}"):
        ask(make(name))
    assert len(server.requests) == 1


def test_a_reply_that_speaks_of_an_error_is_none(server, make, ask):
    server.script = lambda _: completion(message={"role": "assistant", "content": '{"relation": "error"}'}, error=None)
    assert ask(make()) == "error"


def test_garbage_is_asked_for_only_once_more(server, make, ask):
    server.script = lambda _: Raw("same, probably")
    with pytest.raises(UnusableReplyError, match="not the JSON"):
        ask(make())
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("reply", "raised", "calls"),
    [
        (error(400, "Too many.", code="context_length_exceeded"), PromptTooLongError, 1),
        (error(400, "prompt is too long: 210000 tokens > 200000 maximum"), PromptTooLongError, 1),
        (error(400, "the request exceeds the available context size"), PromptTooLongError, 1),
        (error(413, "Payload too large"), PromptTooLongError, 1),
        (error(429, "Request too large on tokens per min (TPM): Limit 30000"), PromptTooLongError, 2),
        (error(400, "Bad request"), UnusableReplyError, 2),
        (Raw(status=422, body={"detail": [{"msg": "bad", "input": "billing"}]}), UnusableReplyError, 2),
    ],
)
def test_a_fault_of_one_prompt_changes_nothing_for_the_next(server, make, ask, reply, raised, calls):
    server.script, llm = lambda request: reply if "odd" in request.text else SAME, make()
    with pytest.raises(raised):
        ask(llm, "odd")
    assert (len(server.requests), ask(llm)) == (calls, "same")
    assert (formats(server)[-1], limit_of(server.requests[-1])) == ("json_schema", 16_000)


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ("unknown response_format", ["json_schema", "json_object", None, None]),
        ("Bad request", ["json_schema", None, "json_schema", None]),
    ],
)
def test_plain_json_is_kept_only_if_the_server_blamed_the_format(server, make, ask, said, expected):
    server.script, llm = lambda request: error(400, said) if "response_format" in request.body else SAME, make()
    assert (ask(llm), ask(llm), formats(server)) == ("same", "same", expected)


def test_a_prompt_beyond_the_context_is_not_sent(server, make, ask, tab):
    llm = make(llm_context=4096)
    with pytest.raises(PromptTooLongError, match="context of 4,096"):
        ask(llm, "word " * 3000)
    assert (llm.context, server.requests, tab.reserved) == (4096, [], [])
    ask(llm, "word " * 1800)
    assert 1000 < limit_of(server.requests[0]) < 1100


def test_a_small_server_works_without_being_told_its_context(server, make, ask):
    said = "This model's maximum context length is 4096 tokens. However, you requested {} in the completion."
    server.script, llm = lambda r: error(400, said.format(limit_of(r))) if limit_of(r) > 4091 else SAME, make()
    assert (ask(llm), ask(llm), len(server.requests), llm.context) == ("same", "same", 3, 4096)


@pytest.mark.parametrize(
    ("said", "limit"),
    [
        ("max_tokens is too large: 16000. This model supports at most 4096 completion tokens.", 4096),
        ("maxOutputTokens is 16000 but the supported range is from 1 (inclusive) to 8193 (exclusive)", 8192),
        ("max_tokens is out of range", 2000),
    ],
)
def test_a_model_that_writes_less_gets_the_limit_that_it_names(server, make, ask, said, limit):
    server.script, llm = lambda request: error(400, said) if limit_of(request) > limit else SAME, make()
    assert (ask(llm), ask(llm), list(map(limit_of, server.requests))) == ("same", "same", [16_000, limit, limit])


@pytest.mark.parametrize(("reasoning", "calls"), [(12_000, 2), (25_000, 3)])
def test_there_is_room_to_reason_and_a_small_budget_need_not_cover_it(server, make, ask, tab, reasoning, calls):
    server.script, llm = lambda request: Raw(json.dumps(SAME), cut_off=limit_of(request) < reasoning), make()
    assert (ask(llm), ask(llm), tab.reserved) == ("same", "same", [2006] * calls)


@pytest.mark.parametrize("name", ["openai:gpt-5.6", "azure:deployment", "openrouter:openai/gpt-5", CLAUDE])
def test_the_effort_reaches_the_model(server, make, ask, name):
    ask(make(name, llm_effort="HIGH"))
    assert ('effort": "high"' in json.dumps(server.requests[0].body), limit_of(server.requests[0])) == (True, 32_000)


@pytest.mark.parametrize("option", ["reasoning_effort", "prompt_cache_options"])
def test_an_option_that_the_server_refuses_is_left_out_from_then_on(server, make, ask, option):
    server.script = lambda request: error(400, f"Unknown argument: {option}") if option in request.body else SAME
    llm = make("openai:gpt-5.6", llm_effort="low")
    assert (ask(llm), ask(llm), formats(server)) == ("same", "same", ["json_schema"] * 3)


@pytest.mark.parametrize("name", [CLAUDE, "openrouter:anthropic/claude-sonnet-4.6", "openai:gpt-5.6"])
def test_the_first_message_alone_is_cached(server, make, ask, name):
    ask(make(name))
    body = server.requests[0].body
    assert "cache" in json.dumps(body.get("system") or body["messages"][0])
    assert "cache" not in json.dumps(body["messages"][-1])
