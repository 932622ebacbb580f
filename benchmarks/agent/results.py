"""The results folder: `agent.json`, and for each domain and arm its advice, its playbook and a file for each split."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from benchmarks.agent.completions import write_whole
from benchmarks.agent.loop import Result
from benchmarks.agent.simulation import Simulation
from benchmarks.agent.tasks import Call, Domain, Turn


class Learned(BaseModel):
    """What an arm has learned: enough to advise the agent on every turn, with no reflector. Keys are turns' ids."""

    playbooks: list[str] = []  # distinct texts
    playbook_of: dict[str, int] = {}  # a turn that is not listed gets the first
    examples: dict[str, list[Call]] = {}  # the agent's calls on training turns
    examples_of: dict[str, list[str]] = {}
    reflector: str | None = None
    tokens: int = 0
    evolution: dict[str, Any] = {}  # what `evolve` tried, and its scores

    def advice(self, domain: Domain, turn: Turn) -> str:
        if self.playbooks:
            return self.playbooks[self.playbook_of.get(turn.id, 0)]
        turns = {each.id: each for each in domain.turns}
        shown = [Simulation(domain, turns[id]).make(*self.examples[id]) for id in self.examples_of.get(turn.id, [])]
        return "\n\n".join(f"An example of a request that was done right:\n{each.scene}" for each in shown)


@dataclass(frozen=True)
class ArmFolder:
    """The files of one arm on one domain."""

    path: Path

    def learned(self) -> Learned | None:
        file = self.path / "advice.json"
        return Learned.model_validate_json(file.read_bytes()) if file.exists() else None

    def keep_learned(self, learned: Learned) -> None:
        if learned.playbooks:
            write_whole(self.path / "playbook.txt", learned.playbooks[0] + "\n")  # for people to read
        write_whole(self.path / "advice.json", learned.model_dump_json(indent=1, exclude_defaults=True) + "\n")

    def results(self, split: str) -> dict[str, Result]:
        file = self.path / f"{split}.jsonl"
        found = map(Result.model_validate_json, file.read_bytes().splitlines() if file.exists() else [])
        return {result.turn: result for result in found}

    def keep_results(self, split: str, results: dict[str, Result]) -> None:
        write_whole(self.path / f"{split}.jsonl", "".join(json.dumps(r.model_dump()) + "\n" for r in results.values()))


def claim(folder: Path, agent: dict[str, str]) -> None:
    """Note which agent a results folder is for, and refuse any other: their turns could not be paired."""
    file = folder / "agent.json"
    if not file.exists():
        write_whole(file, json.dumps(agent) + "\n")
    elif (found := json.loads(file.read_text())) != agent:
        sys.exit(f"{folder} holds the results of {found}. Name another folder with --results.")
