"""The manual's examples run, and so do those of the API that the SDK takes its names from."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

import playbus
from playbus.client.asynchronous import AsyncClient
from tests.support import erring
from tools.processes import environment

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert found
    return found


@pytest.fixture
def on_either_transport(connect, monkeypatch):
    monkeypatch.setattr(playbus, "connect", connect, raising=False)
    monkeypatch.setattr(playbus, "connect_async", lambda **who: AsyncClient(connect(**who)), raising=False)


@pytest.mark.parametrize("page", ["sdk.md", "access.md"])
@pytest.mark.usefixtures("on_either_transport")
def test_python_examples(page):
    exec("\n".join(blocks(page, "python")), {})


@pytest.mark.slow
@pytest.mark.parametrize("page", ["http.md", "access.md"])
def test_shell_examples(server, page, tmp_path):
    settings = {"url": server.url, "token": server.token(tenant_id="default"), "home": tmp_path / "elsewhere"}
    settings = settings if page == "http.md" else {"home": server.parts.home}
    env = environment(settings) | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "no_proxy": "*"}
    done = subprocess.run(["bash", "-ec", "\n".join(blocks(page, "sh"))], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert server.parts.playbook("support")


@pytest.mark.slow
def test_the_worked_run_prints_what_the_page_shows(tmp_path):
    env = environment({"home": tmp_path / "home"}) | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for commands, shown in zip(blocks("concepts.md", "sh"), blocks("concepts.md", "text"), strict=True):
        done = subprocess.run(["bash", "-ec", commands], env=env, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert " ".join(shown.split()) in " ".join(done.stdout.split())


def test_every_token_that_the_manual_makes_for_an_agent_only_contributes():
    manual = "\n".join(page.read_text() for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
    commands = re.findall(r"playbus token create [^`\n]*--agent[^`\n]*", manual)
    assert commands
    assert [command for command in commands if "--role contributor" not in command] == []


def test_every_link_leads_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / path if path else page
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor and target.is_file() else []
            anchors = ["", *(re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings)]
            broken += [] if target.exists() and anchor in anchors else [f"{page.name}: {path}#{anchor}"]
    assert broken == []


def translated(text):
    """By the table in docs/sdk.md, where X, Y and Z stand for any argument."""
    table = (ROOT / "docs/sdk.md").read_text().partition("## From the Nexus API")[2].partition("\n## ")[0]
    for theirs, ours in re.findall(r"(?m)^\| `(.*)` \| `(.*)` \|$", table):
        pattern = re.sub(r"\b([XYZ])\b", r"(?P<\1>.+?)", re.escape(theirs))
        pattern = pattern.replace(r"\ ", r"\s+").replace(r"\(", r"\(\s*").replace(r"\)", r"\s*\)")
        text = re.sub(pattern, re.sub(r"\b([XYZ])\b", r"\\g<\1>", ours), text)
    return text


def is_example(paragraph):
    try:
        tree = ast.parse(paragraph)
    except SyntaxError:
        return False
    wiring = re.search(
        r"import nexus|from nexus|import schedule|PlaybookManager\(|Curator\(|base_confidence", paragraph
    )
    return not wiring and any(isinstance(node, ast.Call | ast.Assign) for node in ast.walk(tree))


@pytest.mark.usefixtures("on_either_transport")
def test_the_nexus_references_own_examples(data, capsys):
    reference = data.parent / "references/nexus-playbook-api.txt"
    if not reference.exists():
        pytest.skip("the Nexus reference does not lie beside the public data")
    client = playbus.connect(agent_id="agent_456")
    for record in erring("t1", "t2", outcome="success"):
        client.emit(record)
    memories = [client.reflect(id)["memory_id"] for id in ("t1", "t2", "t1")]
    given = {"playbook_123": client.create_playbook("api_playbook")}
    given |= dict(zip(("mem_abc", "mem_def", "mem_xyz"), memories, strict=True))
    names = {
        **dict.fromkeys(("client", "nx"), client),
        "playbus": playbus,
        "schedule": Mock(),
        "llm_provider": None,
        "execute_task": lambda strategies: strategies,
        "tasks": "ab",
        "process_task": str.upper,
        "recent_trajectories": ["t1"],
        "task_description": "Call an API",
        "new_strategies": [{"pattern": "Log each retry"}],
        "create_playbook": playbus.connect(agent_id="another").create_playbook,
        "get_relevant_strategies": lambda *args, **kwargs: names["agent_a"].get_relevant_strategies(*args, **kwargs),
    }
    text = re.sub(r'"(\w+)"', lambda name: f'"{given.get(name[1], name[1])}"', translated(reference.read_text()))
    examples = list(filter(is_example, re.split(r"\n\n(?! )", text)))
    for example in examples:
        exec(example, names)
        if "if client.delete_playbook" in example:  # the examples after it take the playbooks to exist
            names["playbook_id"] = client.create_playbook("api_playbook")
            client.update_playbook("api_playbook", names["new_strategies"])
            examples[:] = [each.replace(given["playbook_123"], names["playbook_id"]) for each in examples]
    names |= {"playbook_id": "api_playbook", "nx": client}
    names["curate_job"]()
    printed = capsys.readouterr().out
    assert len(examples) > 30
    for line in ("✓ Apply: Use blue-green", "✗ Avoid: Deploy during peak", "Agent B accessing", "Curated: +", "v1: "):
        assert line in printed
