"""Playbus as a learner: runs in and advice out through the public SDK, with no setting but the LLM's."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import playbus
from benchmarks.agent.completions import TIMEOUT, ServerError
from benchmarks.agent.loop import FINISH, INSTRUCTIONS, Result
from benchmarks.agent.reflector import Reflector
from benchmarks.agent.results import Learned
from benchmarks.agent.tasks import Domain, Turn
from benchmarks.agent.training import TrainingRun, training_run

Player = Callable[[Turn, str], Result]
Sequel = Callable[[playbus.Client], dict[str, Any] | None]  # it returns what `evolve` tried, if it ran

MOST_PROPOSALS = 3  # each costs a pass over the training and validation turns


def by_playbus(
    domain: Domain, runs: list[TrainingRun], home: Path, reflector: Reflector | None, then: Sequel | None = None
) -> Learned:
    """What a new Playbus in `home` advises after the runs, and after what `then` does with it."""
    shutil.rmtree(home, ignore_errors=True)
    with patch.dict(os.environ, _environment(reflector), clear=True), playbus.connect(home) as client:
        for run in runs:
            _record(_recorder(client, domain, run.id, run.scene.request, 1), run)
        _wait(client, reflector)
        tried = then(client) if then else None
        _wait(client, reflector)
        # These runs are never entered, so nothing of them is recorded.
        advice = {turn.id: client.run(domain.name, turn.request).advice() for turn in domain.turns}
    texts = list(dict.fromkeys(advice.values()))
    playbook_of = {id: at for id, text in advice.items() if (at := texts.index(text))}
    return Learned(playbooks=texts, playbook_of=playbook_of, evolution=tried or {})


def second_round(domain: Domain, play: Player, client: playbus.Client) -> None:
    """Have the agent play the training turns with the advice so far, and send Playbus those runs too."""
    turns = domain.turns_of("training")
    recorders = [_recorder(client, domain, turn.id, turn.request, 2) for turn in turns]
    # All are played before any is sent, so that the playbook holds still during the round.
    results = [play(turn, recorder.advice()) for turn, recorder in zip(turns, recorders, strict=True)]
    for turn, recorder, result in zip(turns, recorders, results, strict=True):
        _record(recorder, training_run(domain, turn, result))


def evolution(domain: Domain, play: Player, client: playbus.Client) -> dict[str, Any]:
    """Have `evolve` try further rules on the training and validation turns. Returns its scores and verdicts."""
    turns, passed = {turn.id: turn for turn in domain.turns}, {}

    def agent(example: dict[str, str], advice: str) -> playbus.RunRecorder:
        turn = turns[example["id"]]
        result, recorder = play(turn, advice), _recorder(client, domain, turn.id, turn.request, 2)
        passed[turn.id] = result.success
        _record(recorder, training_run(domain, turn, result))
        return recorder

    def examples(split: str) -> list[dict[str, str]]:
        return [{"id": turn.id, "input": turn.request} for turn in domain.turns_of(split)]

    evolved = client.evolve(
        domain.name,
        agent,
        train=examples("training"),
        validation=examples("validation"),
        metric=lambda example, _: passed[example["id"]],
        max_proposals=MOST_PROPOSALS,
    )
    if evolved["errors"]:  # `evolve` scores them as the agent's failures
        raise ServerError(f"{evolved['errors']} of the agent's runs in `evolve` broke off.")
    return {name: evolved[name] for name in ("baseline", "final", "proposals")}


def _environment(reflector: Reflector | None) -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PLAYBUS_")}
    if reflector:
        environment |= {
            "PLAYBUS_LLM": "openai:reflector",
            "PLAYBUS_LLM_URL": reflector.url,
            "PLAYBUS_LLM_CONTEXT": str(reflector.context),
            "PLAYBUS_LLM_CONCURRENCY": str(reflector.concurrency),
            "PLAYBUS_LLM_TIMEOUT": str(TIMEOUT),
        }
    return environment


def _recorder(client: playbus.Client, domain: Domain, turn_id: str, task: str, round: int) -> playbus.RunRecorder:
    id, tools = turn_id.replace("/", "-"), [*domain.tools, FINISH]
    return client.run(domain.name, task, task_id=id, run_id=f"{id}-{round}", instructions=INSTRUCTIONS, tools=tools)


def _record(recorder: playbus.RunRecorder, run: TrainingRun) -> None:
    with recorder:
        if run.history:  # as text, so that its calls are not taken for the agent's own
            recorder.message("user", run.history)
        recorder.message("user", run.scene.request)
        for step in run.scene.steps:
            output = None if step.error else step.result
            recorder.tool(step.call.name or "unreadable", step.call.arguments, output=output, error=step.error)
        if run.finished:
            recorder.tool(FINISH["name"])
        recorder.outcome("success" if run.success else "failure")


def _wait(client: playbus.Client, reflector: Reflector | None) -> None:
    while not client.flush():
        if reflector:
            reflector.check()
