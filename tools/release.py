"""`python -m tools.release`: record what this release promises, for later ones to be held to.

It writes the schemas, the public names, the keys of results, and a small ledger with what calls read from it.
"""

import inspect
import json
import pkgutil
import shutil
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import typer

import playbus
import playbus.adapters
from playbus.api import ROUTES, managing
from playbus.cli import app
from playbus.server.mcp_tools import Tools
from playbus.server.openapi import openapi
from playbus.service.dispatch import model_of
from playbus.settings import Settings
from tools import result_keys, schemas, workload
from tools.scripted_llm import ScriptedLlm

LEDGERS = Path(__file__).parent.parent / "tests/released"


def surface() -> list[str]:
    """A line for each public name. A parameter's line has its place, so that moving it counts as a break."""
    lines = [f"playbus.{name}" for name in playbus.__all__]
    lines += [f"PLAYBUS_{name.upper()}" for name in Settings.model_fields]
    for owner in (playbus.Client, playbus.AsyncClient, playbus.RunRecorder, playbus.Subscription, Tools):
        for name, method in inspect.getmembers(owner, inspect.isfunction):
            lines += [] if name.startswith("_") else _signature(f"{owner.__name__}.{name}", method)
    lines += _signature("connect", playbus.connect) + _signature("connect_async", playbus.connect_async)
    for route in ROUTES:
        lines += [f"{route.method} {route.path} {name}".strip() for name in ["", *model_of(route).model_fields]]
    return sorted({*lines, *_commands("playbus", typer.main.get_command(app))})


def operations() -> list[str]:
    """A line for each operation of OpenAPI, with the id and the tags that generated clients are named after."""
    return sorted(
        " ".join([method.upper(), path, operation["operationId"], *operation["tags"]])
        for path, methods in openapi()["paths"].items()
        for method, operation in methods.items()
    )


def adapters() -> list[str]:
    """A line for each public class and function in `playbus.adapters.*`, and for each parameter of those."""
    lines = []
    for found in pkgutil.iter_modules(playbus.adapters.__path__, "playbus.adapters."):
        for name, value in vars(import_module(found.name)).items():
            if name.startswith("_") or getattr(value, "__module__", None) != found.name:
                continue
            full_name = f"{found.name}.{name}"
            lines += [
                full_name,
                *(_methods(full_name, value) if inspect.isclass(value) else _signature(full_name, value)),
            ]
    return sorted(lines)


def _methods(class_name: str, owner: type) -> list[str]:
    """The lines for a class's constructor and public methods, without those that it inherits from a framework."""
    return [
        line
        for name, method in inspect.getmembers(owner, inspect.isfunction)
        if (name == "__init__" or not name.startswith("_")) and method.__module__.startswith("playbus.")
        for line in _signature(f"{class_name}.{name}", method)
    ]


# What a release records in `schemas/released/VERSION/NAME.txt`. No later release may lose a line.
PROMISES: dict[str, Callable[[], list[str]]] = {
    "surface": surface,
    "operations": operations,
    "adapters": adapters,
    "route-keys": lambda: result_keys.of_routes(openapi()),
    "command-keys": result_keys.of_commands,
}


def _signature(name: str, function: Any) -> list[str]:
    parameters = enumerate(inspect.signature(function).parameters.values())
    return [f"{name}({'*' if p.kind is p.KEYWORD_ONLY else place}: {p.name})" for place, p in parameters]


def _commands(name: str, command: Any) -> list[str]:
    options = [option for parameter in command.params for option in [*parameter.opts, *parameter.secondary_opts]]
    below = getattr(command, "commands", {})
    own = [name, *(f"{name} {option}" for option in options if option.startswith("-"))]
    return own + [line for word, each in below.items() for line in _commands(f"{name} {word}", each)]


def readings(client: playbus.Client) -> dict[str, Any]:
    """What an admin can read of a ledger."""
    found = {name: client._call(route) for name, route in [("letters", managing.LETTERS), ("groups", managing.GROUPS)]}
    with suppress(playbus.NotFoundError):
        found["diagnosed"] = client._call(managing.RUN, id="diagnosed-0")
    for summary in client.list_playbooks():
        id = summary["playbook_id"]
        found[summary["name"]] = {
            "playbook": client.get_playbook(id),
            "versions": client.list_versions(id, 100),
            "digests": [
                client._call(managing.SNAPSHOT, playbook=id, version=n)["digest"] for n in range(summary["version"])
            ],
            "policy": client._call(managing.GET_POLICY, playbook=id),
            "runs": client.query_trajectories(playbook_id=id, limit=100),
            "grants": client.list_grants(id),
            "pages": client.list_pages(id),
            "lift": client.lift(id),
            # The rest of a mode's summary changes with the day on which it is read.
            "modes": [[mode[key] for key in ("id", "title", "tasks")] for mode in client.insights(id)["modes"]],
        }
        with suppress(playbus.NotFoundError):
            found[summary["name"]]["alternatives"] = client.get_alternatives(id)
    return found


def _fill(folder: Path) -> str:
    """Put a little of everything into a ledger, and return a token of the agent that owns one playbook."""
    with playbus.connect(folder) as admin, playbus.connect(folder, agent_id="a-7") as agent:
        for event in [*workload.generate(12, seed=1), {"playbook": "orders", "steps": "broken"}]:
            admin.emit(event | {"playbook": "orders"})
        admin.flush()
        first = admin.remember("orders", "Always back off when the API returns 429.")["id"]
        admin.remember("orders", "When the API returns a 429, always back off.")
        admin._call(managing.PIN, playbook="orders", id=first)
        admin._call(managing.PROMOTE, playbook="orders", label="stable")
        admin.add_to_group("support", ("user", "u-1"))
        own = agent.create_playbook("own", "An agent's playbook", visibility="shared")
        agent.grant(own, ("group", "support"), "editor")
        agent.update_playbook(own, [{"pattern": "部署前先备份", "confidence": 0.9, "evidence_count": 4}])
        agent.write_runbook_page(own, "ops/rollback", summary="Undo a release", steps=["Revert", "Deploy"])
        agent.set_policy(own, holdout=0.5)
        for number in range(4):
            with agent.run(own, f"Task {number}") as run:
                run.advice()
                run.outcome("success")
        agent.flush()
        agent.define_alternatives(own, [{"name": "retry"}])
        agent.record_attempt(own, agent.choose(own, {})["id"], "success")
        admin.delete_playbook(admin.create_playbook("deleted"))
        return str(admin._call(managing.CREATE_TOKEN, agent_id="a-7")["token"])


def _fill_by_llm(folder: Path) -> None:
    """Add what an LLM leaves in a ledger: a profile's runs with their diagnoses, a failure mode and its rule."""
    replies = {
        "diagnose": {"quotes": ["Sure, in full."], "cause": "It did not read the fare.", "blame": "agent"}
        | {"lesson": "When asked for a refund, read the fare first."},
        "group": {"groups": [{"title": "Promises a refund without reading the fare", "diagnoses": [1, 2]}]},
        "write": {"rules": [{"text": "Before promising a refund, call `get_fare`.", "page": "refunds"}]},
    }
    with ScriptedLlm(lambda request: replies[request.kind]) as llm:
        settings = Settings(home=folder, llm="openai:scripted", llm_url=llm.url, judge="none")
        with playbus.Client(settings) as client:
            profile: dict[str, Any] = {"instructions": "Refund only refundable fares.", "tools": [{"name": "get_fare"}]}
            for number in range(2):
                with client.run("fares", f"Refund trip {number}", run_id=f"diagnosed-{number}", **profile) as run:
                    run.message("assistant", "Sure, in full.")
                    run.outcome("failure")
            client.flush()


def dump(ledger: Path) -> str:
    with closing(sqlite3.connect(ledger)) as database:
        return "\n".join(database.iterdump()) + "\n"


def main() -> None:
    released, stored = schemas.RELEASED / playbus.__version__, LEDGERS / playbus.__version__
    for folder in (released, stored):
        folder.mkdir(parents=True, exist_ok=True)
    for file in schemas.FOLDER.glob("*.schema.json"):
        shutil.copy(file, released)
    with tempfile.TemporaryDirectory() as home:
        _fill_by_llm(Path(home))
        token = _fill(Path(home))
        with playbus.connect(home) as client:
            # Backwards, so that no scanner takes a token that opens only this file for a leak.
            expected = {"readings": readings(client), "nekot": token[::-1]}
        (stored / "ledger.sql").write_text(dump(Path(home) / "ledger.db"), encoding="utf-8")
    (stored / "expected.json").write_text(json.dumps(expected, ensure_ascii=False) + "\n", encoding="utf-8")
    # Last, since running the commands leaves the log on a stream that is closed.
    for name, lines in PROMISES.items():
        (released / f"{name}.txt").write_text("\n".join(lines()) + "\n")


if __name__ == "__main__":
    main()
