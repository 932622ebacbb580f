"""The LLM of the chaos test, and the checks on what it leaves in a ledger."""

import itertools
import queue
import re
import threading
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from playbus.core.reflection.failure_modes import finding_of, is_due_for_writing
from playbus.schemas.diagnoses import FAMILIES_WITH_RULES
from playbus.schemas.playbooks import Playbook
from playbus.storage.ledger import Ledger
from tools.scripted_llm import Request

# The rule for each cause. The judge settles every pair by its words, so it loads no model; the first two are one rule.
_RULES = {
    "stock": "Before changing an order, read `stock_level`.",
    "shelf": "Before changing the order, read `stock_level`.",
    "date": "Before changing an order, read `ship_date`.",
    "limit": "Before changing an order, read `credit_limit`.",
    "scale": "",  # a tool is to blame, which gives no rule
}
# Only the judge's models can tell that this is the first rule too.
_PARAPHRASE = "Read `stock_level` before changing an order."
_CAUSE = re.compile(r"misread the (\w+)")


class ChaosScript:
    """Replies for the workload's runs. A run's cause goes by its order's number, whichever worker asks and when.

    The first call of each kind in `to_cut` is put in `held`, with its API key, and waits until its event is set.
    """

    def __init__(self, to_cut: Collection[str], *, paraphrases: bool) -> None:
        self.held: queue.SimpleQueue[tuple[str, str, threading.Event]] = queue.SimpleQueue()
        self._to_cut = dict.fromkeys(to_cut, True)
        self._rules = _RULES | ({"shelf": _PARAPHRASE} if paraphrases else {})
        self._calls = itertools.count()

    def __call__(self, request: Request) -> dict[str, Any]:
        if self._to_cut.pop(request.kind, False):
            self.held.put((request.kind, request.headers["authorization"].split()[-1], is_cut := threading.Event()))
            is_cut.wait(300)
        # No two replies are equal, so a second answer to one job would show, and so would a mode that is opened twice.
        mark = "".join(chr(ord("a") + int(digit)) for digit in str(next(self._calls)))
        match request.kind:
            case "diagnose":
                return _diagnose(request.text, mark)
            case "group":
                return _group(request.text, mark)
            case "write":
                if own := re.findall(r"(?m)^\[(\S+)\] \(this mode's\)", _block(request.text, "rules")):
                    return {"rules": [], "covered_by": own}
                return {"rules": [{"text": self._rules[_CAUSE.findall(_block(request.text, "mode"))[0]]}]}
        return {"relation": "distinct"}


def _block(prompt: str, tag: str) -> str:
    return prompt.rpartition(f"<{tag}>")[2].partition(f"</{tag}>")[0]


def _diagnose(prompt: str, mark: str) -> dict[str, Any]:
    task = re.findall(r"Change order W\d+", _block(prompt, "run"))[0]
    if "Reported: success" in _block(prompt, "outcome"):
        return {"quotes": [task], "cause": "It went well.", "remedy": mark}
    cause = list(_RULES)[int(task[-3:]) % len(_RULES)]
    blame = "agent" if _RULES[cause] else "tool"
    return {"quotes": [task], "cause": f"It misread the {cause}.", "step": 0, "blame": blame, "remedy": mark}


def _group(prompt: str, mark: str) -> dict[str, Any]:
    known, numbers = defaultdict(list), defaultdict(list)
    for id, cause in re.findall(rf"(?m)^\[(\S+)\] .*?{_CAUSE.pattern}", _block(prompt, "modes")):
        known[cause].append(id)
    for number, cause in re.findall(rf"(?m)^(\d+)\. .*?{_CAUSE.pattern}", _block(prompt, "diagnoses")):
        numbers[cause].append(int(number))
    groups = [
        {"id": next(iter(known[cause]), None), "title": f"It misread the {cause} ({mark})", "diagnoses": own}
        for cause, own in numbers.items()
    ]
    return {"groups": groups, "same": [ids for ids in known.values() if len(ids) > 1]}


def is_written(pattern: str) -> bool:
    """Whether a rule is one that the script writes."""
    return pattern in (*_RULES.values(), _PARAPHRASE)


def faults_of_learning(ledger: Ledger, playbook: Playbook, run_ids: Collection[str]) -> list[str]:
    """What is wrong with a playbook's diagnoses, modes and written rules, once the pipeline has drained."""
    faults = [*_faults_of_diagnoses(ledger, playbook, run_ids), *_faults_of_modes(ledger, playbook)]
    return [f"{playbook.name}: {fault}" for fault in faults]


def _faults_of_diagnoses(ledger: Ledger, playbook: Playbook, run_ids: Collection[str]) -> Iterator[str]:
    modes = ledger.modes.all(playbook.id, diagnosed=True)
    grouped = defaultdict(list)
    for mode in modes:
        for finding in ledger.modes.findings(playbook.id, mode.id, mode.runs + 1):
            grouped[finding.run_id].append(finding)
            if _CAUSE.findall(finding.diagnosis.cause) != _CAUSE.findall(mode.title):
                yield f"{finding.run_id} is in the wrong mode"
    yield from (f"{finding.run_id} is not grouped" for finding in ledger.modes.findings(playbook.id, None))
    for (_, run_id), stored in ledger.reflections.latest((playbook.id, id) for id in run_ids).items():
        reflection = stored.reflection
        if not reflection.diagnosis and reflection.undiagnosed != "not_sampled":
            yield f"{run_id} was sampled, and has no diagnosis: {reflection.undiagnosed}"
        if grouped.pop(run_id, []) != list(filter(None, [finding_of(reflection)])):
            yield f"the modes do not hold the latest diagnosis of {run_id}, once"
    yield from (f"{run_id} is in a mode, and has no reflection" for run_id in grouped)


def _faults_of_modes(ledger: Ledger, playbook: Playbook) -> Iterator[str]:
    modes = ledger.modes.all(playbook.id, diagnosed=True)
    causes = Counter(cause for mode in modes for cause in _CAUSE.findall(mode.title))
    yield from (f"{times} modes are about the {cause}" for cause, times in causes.items() if times > 1)
    entries = {entry.strategy.id: entry for entry in ledger.strategies.entries(playbook.id)}
    due: dict[str, set[str]] = defaultdict(set)
    for mode in modes:
        rule_ids = ledger.modes.rule_ids(playbook.id, mode.id)
        history = ledger.modes.writing_history(playbook.id, mode.id)
        is_bare = history.written_at_tasks and not rule_ids
        if mode.family not in FAMILIES_WITH_RULES:
            yield from (f"{id} is written for a fault of a tool" for id in rule_ids)
        elif is_due_for_writing(mode.tasks, history, playbook.policy.min_support) or is_bare:
            yield f"the rules of {mode.id} are not written"
        runs = {finding.run_id for finding in ledger.modes.findings(playbook.id, mode.id, mode.runs)}
        for id in rule_ids:
            due[entries[id].merged_into or id] |= runs
    support = ledger.strategies.supporting_runs(playbook.id)
    written = [e.strategy for e in entries.values() if is_written(e.strategy.pattern) and not e.merged_into]
    for rule in written:
        if support.get(rule.id, set()) != due[rule.id] or rule.evidence_count != len(due[rule.id]):
            yield f"the support of {rule.id} is not the runs of its modes"
    if sum("`stock_level`" in rule.pattern for rule in written) > 1:
        yield "the judge has not merged two rules that are one"
