"""The benchmark on an agent that calls tools, tried on a small domain of our own with scripted models."""

import json
import re
from dataclasses import replace

import pytest

from benchmarks.agent import bfcl
from benchmarks.agent.arms import Experiment
from benchmarks.agent.completions import Server, ServerError
from benchmarks.agent.controls import replaying
from benchmarks.agent.loop import Result, play
from benchmarks.agent.report import interval, report
from benchmarks.agent.tasks import Call, Domain, Turn, splits_of
from tools.scripted_llm import Raw, ScriptedLlm

RULE = "Before `open_door`, call `unlock_door`."
UNLOCK, OPEN, LOOK = (Call(name=name) for name in ("unlock_door", "open_door", "look"))


class Door:
    def __init__(self, scenario):
        self.locked, self.open = True, False

    def unlock_door(self):
        self.locked = False
        return {"locked": False}

    def open_door(self):
        self.open = not self.locked
        return {"open": True} if self.open else {"error": "It does not move."}

    def look(self):
        return {"open": self.open}


def doors():
    tools = [{"name": c.name, "description": "", "parameters": {"properties": {}}} for c in (UNLOCK, OPEN, LOOK)]
    splits = splits_of(map(str, range(10)))
    turns = [Turn(f"Open door {id}", [UNLOCK, OPEN], f"{id}/0", id, split, {}, []) for id, split in splits.items()]
    return Domain("doors", tools, Door, turns)


def agent(request):
    """Unlocks the door only if it has been told to."""
    name = "unlock_door" if RULE in request.text and '"locked"' not in request.text else "open_door"
    calls = [{"function": {"name": name, "arguments": "{}"}}]
    return Raw(body={"choices": [{"message": {"tool_calls": calls}}], "usage": {"prompt_tokens": 10}})


def reflector(request):
    if request.kind == "diagnose":
        return {"quotes": ["It does not move."], "cause": "It was locked.", "blame": "agent", "lesson": RULE}
    if request.kind == "group":
        numbers = re.findall(r"(?m)^\[?(\d+)", request.text.rpartition("<diagnoses>")[2])
        return {"groups": [{"title": "Opens a locked door", "diagnoses": numbers}]}
    return {"rules": [{"text": RULE}]}


def experiment(tmp_path, agent_url, reflector_url=None):
    strong = reflector_url and Server(reflector_url, "strong", tmp_path / "completions")
    return Experiment(Server(agent_url, "small", tmp_path / "completions"), "chat", tmp_path / "out", tmp_path, strong)


@pytest.mark.parametrize(
    ("calls", "success", "finished"),
    [
        ([UNLOCK, OPEN], True, False),
        ([OPEN, UNLOCK, OPEN], True, False),
        ([OPEN, LOOK, UNLOCK, OPEN], False, False),
        ([UNLOCK], False, True),
        ([Call(name="__init__", arguments={"scenario": {}}), Call(name="")], False, True),
    ],
)
def test_a_turn_is_right_when_it_matches_the_reference_within_one_spare_call(calls, success, finished):
    domain = doors()
    result = play(replaying(calls), domain, domain.turns[0])
    assert (result.success, result.finished, result.calls) == (success, finished, calls[:3])


def test_a_result_that_was_asked_for_must_be_got_although_the_state_is_right():
    domain = doors()
    assert not play(replaying([UNLOCK, OPEN]), domain, replace(domain.turns[0], reference=[UNLOCK, OPEN, LOOK])).success


def test_a_reference_call_is_read_and_never_run():
    assert bfcl.parse_call("mv('a', to='b')", {"mv": ["of", "to"]}) == Call(name="mv", arguments={"of": "a", "to": "b"})
    with pytest.raises(ValueError, match="malformed"):
        bfcl.parse_call("mv(print(1))", {"mv": ["of"]})


def test_the_interval_draws_whole_conversations():
    def pairs(conversation_of):
        made = (Result(turn=str(n), conversation=conversation_of(n), success=n < 20, calls=[]) for n in range(40))
        return [(result, result.model_copy(update={"success": False})) for result in made]

    assert interval(pairs(str)) == pytest.approx((35, 65), abs=2.6)
    assert interval(pairs(lambda n: str(n // 20))) == (0, 100)


@pytest.mark.slow
def test_what_playbus_learns_from_pass_or_fail_reaches_the_agent_and_can_be_rerun_without_a_reflector(tmp_path):
    domain = doors()
    with ScriptedLlm(agent) as small, ScriptedLlm(reflector) as strong:
        for arm in ("none", "playbus", "again"):
            experiment(tmp_path, small.url, strong.url).run(domain, arm, "test")
        rerun = replace(experiment(tmp_path / "rerun", small.url), playbooks=tmp_path / "out")
        assert [result.success for result in rerun.run(domain, "playbus", "test").values()] == [True] * 4
    table = report(tmp_path / "out", "test")
    assert "| No playbook | 0 of 4 |  |  | 3.0 | 30 | 0 |" in table
    assert "| Playbus, strong reflector | 4 of 4 | 4–0 | +100 (+100 to +100) | 2.0 | 20 |" in table
    seen = set(re.findall(r"Open door (\d)", json.dumps([request.body for request in strong.requests])))
    assert seen == {turn.conversation for turn in domain.turns_of("training")}


@pytest.mark.slow
@pytest.mark.parametrize(("rule", "right"), [(RULE, 4), ("Before `open_door`, call `look`.", 0)])
def test_a_rule_that_evolve_tried_is_served_only_if_the_agent_did_better_with_it(tmp_path, rule, right):
    def proposing(request):
        return {"rules": []} if request.kind == "write" else reflector(request) | {"root_cause": "", "lessons": [rule]}

    with ScriptedLlm(agent) as small, ScriptedLlm(proposing) as strong:
        trial = experiment(tmp_path, small.url, strong.url)
        assert sum(result.success for result in trial.run(doors(), "evolved", "test").values()) == right
    learned = trial.learn(doors(), "evolved")
    assert (rule in learned.playbooks[0]) == bool(right)
    assert [(each["pattern"], each["held_in"]) for each in learned.evolution["proposals"]] == [(rule, right / 4)]


def test_a_run_that_broke_off_asks_only_what_is_new(tmp_path):
    with ScriptedLlm(lambda asked: Raw(status=401) if len(small.requests) == 5 else agent(asked)) as small:
        with pytest.raises(ServerError, match="401"):
            experiment(tmp_path, small.url).run(doors(), "none", "test")
        assert len(experiment(tmp_path, small.url).run(doors(), "none", "test")) == 4
    assert len(small.requests) == 4 * 3 + 1
