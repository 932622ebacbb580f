"""Prompt tokens a run on tau-bench's airline runs: by the size of the playbook, and by the number of runs.

    python -m benchmarks.prompt_tokens [estimate] [base] [rules] [runs]

The model is scripted. Every diagnosis is grouped, those of successes too, and each writing adds three rules that lie
near the playbook's, which is the costly case. Tokens are counted with SmolLM2's tokenizer.

The runs have pass or fail labels. The simulated customer's hidden brief and the expected calls are left out, since no
team has those. Beyond the 200 real runs come copies under new run and task ids. Triage and the jobs are the real
ones; the bus is left out, to save time.
"""

import asyncio
import itertools
import random
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from benchmarks.support.data import data_folder, state_all
from playbus.core.playbook.commit import Commit
from playbus.core.playbook.proposals import propose
from playbus.core.reflection.heuristics.reflect import reflect, reflection_id
from playbus.formats.runs.records import Accepted, read_file
from playbus.schemas.events import Reflection
from playbus.schemas.jobs import LEARNING_JOBS
from playbus.schemas.messages import Message, Stage
from playbus.schemas.runs import MessageStep, Outcome, Run
from playbus.service.intake.estimate import CostEstimator, PlaybookSoFar
from playbus.service.playbook import playbooks
from playbus.service.runtime import Runtime
from playbus.service.session import Session
from playbus.settings import Settings
from playbus.storage.intake.arrivals import Arrival
from playbus.storage.ledger import Ledger
from playbus.workers.jobs.runner import JobRunner
from tools.scripted_llm import Request, ScriptedLlm

_VERBS = ["check", "confirm", "read", "quote", "compare", "record", "explain", "recount", "look up", "repeat"]
_THINGS = ["fare", "cabin", "baggage", "insurance", "voucher", "seat", "date", "passengers", "balance", "route"]
_ACTS = [
    "cancelling",
    "booking",
    "changing",
    "refunding",
    "upgrading",
    "splitting",
    "holding",
    "pricing",
    "moving",
    "closing",
]
_KINDS = ["basic", "business", "return", "one-way", "group", "delayed", "flown", "award", "child", "same-day"]
_RULES = [
    f"Before {a} a {k} reservation, {v} the {t}." for a, k, v, t in itertools.product(_ACTS, _KINDS, _VERBS, _THINGS)
]
_TOPICS = [f"{act} a {kind} reservation" for act, kind in itertools.product(_ACTS, _KINDS[:2])]
# How many times the runs are learned, and the rules in the playbook beforehand.
_CASES = {"base": (1, 100), "rules": (1, 10_000), "runs": (100, 100)}
_TOPIC = re.compile("|".join(_TOPICS))


def airline_runs() -> list[Run]:
    file = data_folder() / "trajectories/tau-bench/gpt-4o-airline.json.gz"
    runs = []
    for read in read_file(str(file), tenant="default", playbook="airline"):
        assert isinstance(read, Accepted)
        run = read.event
        assert isinstance(run, Run)
        request = next(step.text for step in run.steps if isinstance(step, MessageStep) and step.role == "user")
        runs.append(
            run.model_copy(update={"task": request, "outcome": Outcome(status=(run.outcome or Outcome()).status)})
        )
    return runs


def copy_of(runs: list[Run], copy: int) -> list[Run]:
    return [
        run.model_copy(update={"id": f"run-{copy:03d}-{number:03d}", "task_id": f"{copy}-{run.task_id}"})
        for number, run in enumerate(runs)
    ]


def record(ledger: Ledger, playbook_id: str, runs: list[Run], times: int) -> None:
    """Store, triage and apply the runs as the workers do. Heuristics read each original once, for all of its copies."""
    originals = [reflect(run, playbook_id, 1) for run in runs]
    for copy in range(times):
        copies = copy_of(runs, copy)
        ledger.intake.record([Arrival(playbook_id, run) for run in copies])
        own = (
            {"id": reflection_id(playbook_id, run.run_id, 1), "run_id": run.run_id, "task_key": run.task_key}
            for run in copies
        )
        reflections = [found.model_copy(update=ids) for found, ids in zip(originals, own, strict=True)]
        ledger.reflections.store(reflections, triage=True)
        # Grouping and writing wait for reflections that have not had their effect.
        ledger.commits.commit(playbook_id, Commit("learning", proposals=list(map(propose, reflections))))


async def work_off(runtime: Runtime, playbook_id: str) -> None:
    """Do the jobs with the workers' handlers, and commit what they send."""

    async def send(messages: list[Message]) -> None:
        proposals = [propose(Reflection.model_validate_json(message.value or b"")) for message in messages]
        runtime.ledger.commits.commit(playbook_id, Commit("learning", proposals=proposals))

    runner = JobRunner(runtime.ledger, runtime.job_handlers(Stage), runtime.llm(), send)
    for kind in LEARNING_JOBS:
        if paused := await runner.work_off(playbook_id, [kind]):
            raise RuntimeError(paused)


def script(request: Request) -> dict[str, Any]:
    """Replies of about the length that a strong model gives. A run's topic, one of 20, goes by its text."""
    text = request.text
    if request.kind == "group":
        numbers: dict[tuple[str, str], list[int]] = {}
        for number, family, topic in re.findall(rf"(?m)^(\d+)\. \((\w+).*?({_TOPIC.pattern})", text):
            numbers.setdefault((family, topic), []).append(int(number))
        about = "The agent acts on what the customer says, and does not hold the reservation against the conditions."
        groups = [
            {"title": f"Checks in {t}", "description": about, "diagnoses": own} for (_, t), own in numbers.items()
        ]
        return {"groups": groups}
    if request.kind == "write":
        topic, chance = _TOPIC.findall(text.rpartition("<mode>")[2])[0], random.Random(text)
        steps = (f"{chance.choice(_VERBS)} the {thing}" for thing in chance.sample(_THINGS, 3))
        rules = [f"Before {topic}, {step} in its details, and go on only if the policy allows it." for step in steps]
        return {"rules": [{"text": rule} for rule in rules]}
    run = text.rpartition("<run>")[2].partition("</run>")[0]
    topic = random.Random(run).choice(_TOPICS)
    return {
        "quotes": [run[:80]],
        "cause": f"In {topic}, the agent took the customer's word for the cabin and the time of booking, although the "
        "details that it had fetched showed that none of the policy's conditions was met, and it went ahead.",
        "blame": "none" if "Reported: success" in text else "agent",
        "remedy": "It should have held the fetched details against each condition, and declined with the reason.",
        "lesson": f"When {topic}, fetch its details first, test each condition of the policy on them, and decline if "
        "none holds, whatever the customer says.",
    }


def measure(runs: list[Run], times: int, rules: int, count_tokens: Callable[[str], int]) -> None:
    with ScriptedLlm(script, count_tokens) as llm, tempfile.TemporaryDirectory() as folder:
        # The judge would ask the LLM at most once for each new rule, about two sentences.
        with Runtime(Settings(home=Path(folder), llm="openai:scripted", llm_url=llm.url, judge="none")) as runtime:
            session = Session(runtime)
            state_all(runtime, "airline", random.Random(1).sample(_RULES, rules))
            playbooks.policy(session, "airline", {"daily_tokens": 10**9, "max_strategies": 20_000})
            playbook_id = session.playbook("airline").id
            record(runtime.ledger, playbook_id, runs, times)
            asyncio.run(work_off(runtime, playbook_id))
            spent = runtime.ledger.spend.totals()
        assert not (spent["fallbacks"] or spent["failed_calls"])
        calls = dict(Counter(request.kind for request in llm.requests))
    total, number = spent["prompt_tokens"], len(runs) * times
    print(f"{number:,} runs, {rules:,} rules: {total / number:,.0f} prompt tokens a run, {total:,} in all; {calls}")


def estimate(runs: list[Run]) -> None:
    estimator = CostEstimator(Settings())
    for run in copy_of(runs, 0):
        estimator.add(run)
    found = estimator.estimate(PlaybookSoFar())
    calls = {step.step: step.calls for step in found.steps}
    print(f"{len(runs):,} runs, as a dry run estimates them: {found.prompt_tokens:,} in all; {calls}")


def main() -> None:
    tokenizer = Tokenizer.from_file(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json"))
    in_line = cache(lambda line: len(tokenizer.encode(line).ids))  # most lines come again and again

    def count_tokens(text: str) -> int:
        return sum(map(in_line, text.splitlines(keepends=True)))

    runs = airline_runs()
    for name in sys.argv[1:] or ["estimate", *_CASES]:
        estimate(runs) if name == "estimate" else measure(runs, *_CASES[name], count_tokens)


if __name__ == "__main__":
    main()
