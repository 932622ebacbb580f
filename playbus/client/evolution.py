"""Verified evolution: find an agent's weaknesses, try a strategy for each, and keep those that prove themselves.

Trials run on a copy of the playbook. What passed is written once, at the end, so a crash leaves nothing behind.
"""

from collections.abc import Callable, Iterable
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from playbus.api import evaluation
from playbus.client.recorder import plain
from playbus.client.trials import Agent, Example, Metric, OnProgress, TrialRun, Trials, checked, mean_score
from playbus.core.evaluation.examples import outcome_of, task_of, with_status
from playbus.core.evaluation.weaknesses import RUNS_SHOWN, Scores, Weakness, cluster, draft, objection, rejection
from playbus.core.playbook.proposals import text_key
from playbus.core.words import count
from playbus.errors import InputError
from playbus.schemas.base import describe
from playbus.schemas.events import Lesson
from playbus.schemas.playbooks import Snapshot, Strategy
from playbus.schemas.runs import FAILED, Run

Call = Callable[..., Any]

_ADOPTED = {"section", "category", "pattern", "context", "signature", "rationale"}


class Options(BaseModel):
    """The checked options of `Client.evolve`."""

    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)

    runs_per_task: int = Field(ge=1)
    epsilon: float = Field(ge=0)
    verify: bool
    budget: int | None = Field(ge=1)
    max_proposals: int = Field(ge=1)
    advice_budget: int | None = Field(ge=0)


def evolve(
    call: Call,
    playbook: str,
    agent: Agent,
    train: Iterable[Example],
    validation: Iterable[Example] | None,
    metric: Metric | None,
    on_progress: OnProgress,
    **given: Any,
) -> dict[str, Any]:
    """Carry out `Client.evolve`. `call` carries out a route, and `given` are the fields of `Options`."""
    try:
        options = Options(**given)
    except ValidationError as error:
        raise InputError(describe(error).replace("field ", "argument ")) from None
    if not callable(agent) or not (metric is None or callable(metric)):
        raise InputError("the agent is a function of (example, advice), and the metric one of (example, prediction)")
    with Trials(agent, metric, options.runs_per_task, options.advice_budget, on_progress) as trials:
        examples = checked(train, "train"), checked(validation, "validation")
        return _Evolution(call, playbook, trials, *examples, options).run()


class _Evolution:
    """The state of one call of `evolve`: its scores so far, and the strategies tried and kept."""

    def __init__(
        self, call: Call, name: str, trials: Trials, train: list[Example], validation: list[Example], options: Options
    ) -> None:
        self._call, self._trials, self._options = call, trials, options
        self._train, self._validation = train, validation
        self._cost = (len(train) + len(validation)) * options.runs_per_task
        if not train:
            raise InputError("train holds no example")
        if options.budget is not None and options.budget < 2 * self._cost:
            raise InputError(f"the baseline and one trial take {2 * self._cost:,} runs, which is over the budget")
        begun = call(evaluation.BEGIN_EVOLVING, playbook=name)
        self._snapshot, self._has_llm = Snapshot.model_validate(begun["snapshot"]), begun["llm"]
        self._notes = _cautions(train, validation)
        self._proposals: list[dict[str, Any]] = []
        self._kept: list[Strategy] = []
        self._shown: set[int] = set()  # the examples whose runs the LLM has read
        self._failed_trials: set[str] = set()  # the keys of the texts that failed beside the rules kept so far

    def run(self) -> dict[str, Any]:
        self._baseline, attempts = self._measure("Baseline")
        self._current = self._baseline
        self._full_score = max(1.0, *(attempt.score for attempt in attempts))
        self._failing = self._failures(attempts)
        weaknesses = cluster(self._failing)
        stopped = self._work_through(weaknesses)
        if self._kept and not self._options.verify:
            self._current, _ = self._measure("Result")
        return {
            "playbook_id": self._snapshot.playbook_id,
            "name": self._snapshot.name,
            "version": self._adopt(),
            "baseline": self._baseline._asdict(),
            "final": self._current._asdict(),
            "proposals": self._proposals,
            "runs": self._trials.runs,
            "errors": self._trials.errors,
            "reason": stopped or self._why_nothing(weaknesses),
            "notes": list(dict.fromkeys(self._notes)),
        }

    def _work_through(self, weaknesses: list[Weakness]) -> str | None:
        """Try a strategy for each weakness. Returns the reason if it stopped early."""
        options, tried = self._options, 0
        for position, weakness in enumerate(weaknesses):
            if not any(example in weakness.runs for example, _ in self._failing):
                continue  # an earlier strategy has mended it
            left = f"{len(weaknesses) - position:,} of {len(weaknesses):,} weaknesses were not tried"
            if tried == options.max_proposals:
                return f"The limit of {count(tried, 'proposal')} is reached; {left}."
            if options.budget is not None and self._trials.runs + self._cost > options.budget:
                return f"The budget of {count(options.budget, 'run')} is spent; {left}."
            number = len(self._snapshot.strategies) + len(self._kept) + 1
            if strategy := draft(weakness, self._suggestion(weakness), number):
                self._proposals.append(self._consider(weakness, strategy))
            if strategy or self._has_llm:
                tried += 1
        return None

    def _suggestion(self, weakness: Weakness) -> Lesson | None:
        if not self._has_llm:
            return None
        # A run with two faults is in two weaknesses, and the same runs would yield the same rule.
        shown = sorted(weakness.runs, key=lambda example: example in self._shown)[:RUNS_SHOWN]
        self._shown.update(shown)
        runs = [weakness.runs[example].model_dump(mode="json", exclude_defaults=True) for example in shown]
        answer = self._call(evaluation.SUGGEST, playbook=self._snapshot.playbook_id, runs=runs)
        if answer["note"]:
            self._notes.append(answer["note"])
        return Lesson.model_validate(answer["lesson"]) if answer["lesson"] else None

    def _consider(self, weakness: Weakness, strategy: Strategy) -> dict[str, Any]:
        about = {"id": None, "weakness": weakness.name, "examples": len(weakness.runs), "pattern": strategy.pattern}
        scores: dict[str, Any] = dict.fromkeys(Scores._fields)
        refusal, reason = objection(strategy, [*self._snapshot.strategies, *self._kept]), "It was taken on trust."
        if not refusal and text_key(strategy.pattern) in self._failed_trials:
            refusal = "It has just failed a trial for another weakness."
        if not refusal and self._options.verify:
            trial, attempts = self._measure(f"Proposal {len(self._proposals) + 1}", strategy)
            refusal = rejection(trial, self._current, self._baseline, self._options.epsilon)
            scores, reason = trial._asdict(), _proof(self._current, trial)
            if refusal:
                self._failed_trials.add(text_key(strategy.pattern))
            else:
                self._current, self._failing = trial, self._failures(attempts)
                self._failed_trials.clear()
        if not refusal:
            rationale = f"Evolved from failures on {count(len(weakness.runs), 'example')}. {reason}"
            self._kept.append(strategy.model_copy(update={"rationale": rationale}))
        return about | scores | {"accepted": not refusal, "reason": refusal or reason}

    def _measure(self, what: str, *on_trial: Strategy) -> tuple[Scores, list[TrialRun]]:
        """Score the agent with these strategies added. Returns the scores, and the training runs only."""
        strategies = [*self._snapshot.strategies, *self._kept, *on_trial]
        held_in = self._trials.run(f"{what}, training", self._train, strategies)
        held_out = self._trials.run(f"{what}, validation", self._validation, strategies)
        return Scores(mean_score(held_in), mean_score(held_out) if held_out else None), held_in

    def _failures(self, attempts: list[TrialRun]) -> list[tuple[int, Run]]:
        return [
            (each.example, each.run if outcome_of(each.run).status in FAILED else with_status(each.run, "failure"))
            for each in attempts
            if each.score < self._full_score
        ]

    def _adopt(self) -> int:
        """Add the kept strategies to the playbook, and tell it of those that failed a trial. Returns its version."""
        tried = (proposal for proposal in self._proposals if proposal["held_in"] is not None)
        rejected = [{"pattern": each["pattern"], "reason": each["reason"]} for each in tried if not each["accepted"]]
        if not (self._kept or rejected):
            return self._snapshot.version
        strategies = [strategy.model_dump(include=_ADOPTED) | {"author": "evolve"} for strategy in self._kept]
        adopted = self._call(
            evaluation.ADOPT, playbook=self._snapshot.playbook_id, strategies=strategies, rejected=rejected or None
        )
        accepted = [proposal for proposal in self._proposals if proposal["accepted"]]
        for proposal, placed in zip(accepted, adopted["strategies"], strict=True):
            proposal["id"] = placed["id"]
            if placed["status"] != "active":
                self._notes.append(f"{placed['id']} passed, but is {placed['status']} and so is not served.")
        return int(adopted["version"])

    def _why_nothing(self, weaknesses: list[Weakness]) -> str | None:
        if self._proposals:
            return None
        if not weaknesses:
            return "The agent already has the full score on every training example; give it harder ones."
        remedy = "the LLM found no rule in them" if self._has_llm else "no LLM is set"
        return f"The failures show no expected answer, tool error or feedback to learn from, and {remedy}."


def _proof(before: Scores, after: Scores) -> str:
    held_out = "" if after.held_out is None else f", held-out {before.held_out:.4g} to {after.held_out:.4g}"
    return f"The held-in score went from {before.held_in:.4g} to {after.held_in:.4g}{held_out}."


def _cautions(train: list[Example], validation: list[Example]) -> list[str]:
    if not validation:
        return ["There are no validation examples, so nothing shows that a strategy holds beyond the training ones."]
    tasks = {task_of(plain(example)) for example in train}
    shared = sum(task_of(plain(example)) in tasks for example in validation)
    if not shared:
        return []
    return [f"Train also holds {count(shared, 'validation example')}, which flatters the held-out score."]
