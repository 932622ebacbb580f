"""The programs that start Playbus for a user hand it all that its LLM needs."""

import tomllib
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import yaml
from pydantic_ai.providers import infer_provider_class

from playbus.integrations.agents import _table
from playbus.settings import Settings

ROOT = Path(__file__).parents[2]


def test_codex_hands_its_server_every_providers_key():
    named = set(tomllib.loads(_table(["playbus"]))["mcp_servers"]["playbus"]["env_vars"])
    keys = {"OPENAI_API_KEY", "ANTHROPIC_API_KEY", "PLAYBUS_LLM_API_KEY", "HTTPS_PROXY"}
    for file in Path(find_spec("pydantic_ai.providers").origin).parent.glob("[a-z]*.py"):
        if file.stem not in ("elevenlabs", "sentence_transformers", "typesafe", "voyageai"):  # they serve no chat
            with suppress(ImportError, ValueError):
                keys.update(infer_provider_class(file.stem.replace("_", "-")).credential_env_vars)
    assert keys <= named


def test_compose_forwards_every_setting_of_the_llm():
    forwarded = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["x-worker"]["environment"]
    assert {f"PLAYBUS_{name.upper()}" for name in Settings.model_fields if name.startswith("llm")} <= set(forwarded)
