"""The arms of the comparison, and the work of running one: learn unless that is done, then play what is left."""

import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.agent.agents import FORMATS
from benchmarks.agent.completions import Server
from benchmarks.agent.loop import Result, play
from benchmarks.agent.peers import by_ace, by_examples
from benchmarks.agent.playbus_learner import by_playbus, evolution, second_round
from benchmarks.agent.reflector import Chat, Reflector, with_tools_as_text, without_thinking
from benchmarks.agent.results import ArmFolder, Learned, claim
from benchmarks.agent.tasks import Domain, Turn
from benchmarks.agent.training import training_run

ARMS = {
    "none": "No playbook",
    "examples": "Three nearest examples",
    "ace": "ace-framework",
    "heuristics": "Playbus, heuristics alone",
    "playbus": "Playbus, strong reflector",
    "again": "Playbus, strong reflector, two rounds",
    "evolved": "Playbus, strong reflector, then `evolve`",
    "self": "Playbus, the agent as reflector",
}


@dataclass(frozen=True)
class Experiment:
    """One agent's runs. `playbooks` is another results folder, whose advice is taken instead of being learned."""

    agent: Server
    format: str
    results: Path
    cache: Path
    reflector: Server | None = None
    playbooks: Path | None = None
    text_reflector: bool = False
    agent_context: int = 8192
    reflector_context: int = 128_000

    def learn(self, domain: Domain, arm: str) -> Learned:
        """What the arm has learned on the domain, from the results folder if it is there."""
        claim(self.results, {"model": self.agent.model, "format": self.format})
        folder = ArmFolder(self.results / domain.name / arm)
        if (learned := folder.learned()) is None:
            folder.keep_learned(learned := self._learn(domain, arm))
        return learned

    def run(self, domain: Domain, arm: str, split: str) -> dict[str, Result]:
        """The arm's result on each turn of a split. Turns go in their conversations' order, for the server's cache."""
        learned, folder = self.learn(domain, arm), ArmFolder(self.results / domain.name / arm)
        results, turns = folder.results(split), domain.turns_of(split)
        for turn in turns:
            if turn.id not in results:
                results[turn.id] = self._play(domain, turn, learned.advice(domain, turn))
                folder.keep_results(split, results)
                print(f"{domain.name}, {arm}, {split}: turn {len(results)} of {len(turns)}", file=sys.stderr)
        return results

    def _play(self, domain: Domain, turn: Turn, advice: str) -> Result:
        return play(partial(FORMATS[self.format], self.agent), domain, turn, advice)

    def _learn(self, domain: Domain, arm: str) -> Learned:
        if arm == "none":
            return Learned()
        if self.playbooks:
            taken = ArmFolder(self.playbooks / domain.name / arm).learned()
            return taken or sys.exit(f"{self.playbooks} has no advice of the arm {arm} for {domain.name}.")
        if arm in ("ace", "playbus", "again", "evolved") and not self.reflector:
            sys.exit(f"The arm {arm} has not learned yet: give --reflector and --reflector-model, or --playbooks.")
        results, home = self.run(domain, "none", "training"), self.cache / "ledgers" / domain.name / arm
        runs = [training_run(domain, turn, results[turn.id]) for turn in domain.turns_of("training")]
        if arm == "examples":
            return by_examples(domain, runs)
        if arm == "heuristics":
            return by_playbus(domain, runs, home, None)
        model, reflector = self._reflector(arm)
        with reflector:
            if arm == "ace":
                learned = by_ace(domain, runs, reflector, self.cache)
            else:
                sequel = {"again": second_round, "evolved": evolution}.get(arm)
                then = sequel and partial(sequel, domain, partial(self._play, domain))
                learned = by_playbus(domain, runs, home, reflector, then)
            reflector.check(done=True)
        return learned.model_copy(update={"reflector": model, "tokens": reflector.tokens})

    def _reflector(self, arm: str) -> tuple[str, Reflector]:
        chat: Chat
        if arm == "self":
            chat = without_thinking(self.agent.chat) if self.format == "smollm3" else self.agent.chat
            return self.agent.model, Reflector(chat, self.agent_context, concurrency=1)
        assert self.reflector
        chat = with_tools_as_text(self.reflector.chat) if self.text_reflector else self.reflector.chat
        return self.reflector.model, Reflector(chat, self.reflector_context, concurrency=4)
