"""Learn from failed calls, and from what cleared them."""

import re
from dataclasses import dataclass

from playbus.core.playbook.wording import CORRECTED, lesson
from playbus.core.reflection.heuristics.argument_changes import (
    HABIT,
    REMEDY,
    ArgumentChange,
    Retry,
    describe_changes,
    most_relevant,
)
from playbus.core.reflection.heuristics.shell.commands import command_of
from playbus.core.reflection.heuristics.shell.lessons import learn_from_shell
from playbus.core.reflection.heuristics.signatures import Fault, fault_of
from playbus.core.reflection.heuristics.tool_results import never_ran
from playbus.core.reflection.masking import Masker
from playbus.core.reflection.tool_calls import (
    code,
    is_creation,
    is_id_name,
    is_lookup,
    is_prose,
    is_thought,
    leaves,
    subjects,
)
from playbus.core.words import join, stems
from playbus.schemas.base import hash_of
from playbus.schemas.events import Fact, Lesson
from playbus.schemas.runs import Run, Step, ToolStep

# A call further on than this is new work, not a retry. The bound also keeps a very long run linear.
_HORIZON = 60
_MAX_CHANGES = 3
# A corrected value is looked for in this many steps before its failure, and this many failures of a run are followed.
_LOOK_BACK, _MAX_FOLLOWED = 300, 100
_IS_MISSING = re.compile(r"(?i)\bno such\b|not.?found|(?:not|n't) (?:be found|find|exist)")


@dataclass(frozen=True)
class Failures:
    """What a run's failed calls teach, and which of them were never cleared."""

    lessons: list[Lesson]
    blocked_tools: set[str]  # tools with a failure that nothing cleared
    blocked_by_outage: bool


def learn_from_errors(run: Run, masker: Masker) -> Failures:
    """A lesson for each distinct error in a run, with what cleared it if a retry shows that."""
    steps: list[Step] = [step for step in run.steps if not (isinstance(step, ToolStep) and never_ran(step))]
    run = run.model_copy(update={"steps": steps})
    calls = {i: step for i, step in enumerate(steps) if isinstance(step, ToolStep) and command_of(step) is None}
    faults = {i: fault for i, call in calls.items() if (fault := fault_of(call, masker))}
    facts, tools, blocked = learn_from_shell(run, masker)
    blocked_by_outage = False
    stricken = {calls[position].tool for position, fault in faults.items() if fault.outage}
    last_worked = {_sent(call): i for i, call in calls.items() if call.tool in stricken and not call.error}
    tool_worked = {call.tool: i for i, call in calls.items() if not call.error}
    for number, (position, fault) in enumerate(faults.items()):
        call = _call(steps, position)
        if fault.outage:
            seen = [Fact(kind="outage", text=fault.outage), Fact(kind="tool", text=call.tool)]
            blocked_by_outage |= last_worked.get(_sent(call), -1) < position
        else:
            tools[fault.signature] = call.tool
            seen = [Fact(kind="error", text=fault.masked), Fact(kind="detail", text=fault.detailed)]
            cleared = tool_worked.get(call.tool, -1) > position
            if number < _MAX_FOLLOWED:
                aftermath, cleared = _aftermath(steps, position, faults, masker)
                seen += aftermath
            if not cleared:
                blocked.add(call.tool)
        facts.setdefault("outage" if fault.outage else fault.signature, []).extend(seen)
    lessons = [
        lesson("error" if signature in tools else "outage", signature, tools.get(signature), seen)
        for signature, seen in facts.items()
    ]
    return Failures(lessons, blocked, blocked_by_outage)


def _sent(call: ToolStep) -> str:
    return hash_of(call.tool, call.arguments)


def _call(steps: list[Step], position: int) -> ToolStep:
    step = steps[position]
    assert isinstance(step, ToolStep)
    return step


def _aftermath(steps: list[Step], failed_at: int, faults: dict[int, Fault], masker: Masker) -> tuple[list[Fact], bool]:
    """Follow one failure to its end: what was seen on the way, and whether it was cleared."""
    failed, fault = _call(steps, failed_at), faults[failed_at]
    between: list[ToolStep] = []
    detours = 0
    for position in range(failed_at + 1, min(len(steps), failed_at + _HORIZON)):
        call = steps[position]
        if not isinstance(call, ToolStep):
            continue
        if call.tool != failed.tool:
            if not call.error:
                between.append(call)
            continue
        unchanged = call.arguments == failed.arguments
        if call.error:
            again = faults.get(position)
            if (
                again
                and not again.outage
                and again.signature == fault.signature
                and (unchanged or _same_subject(failed, call))
            ):
                # The same error again: any remedy is found from that later failure.
                return ([Fact(kind="resend", text="fails")] if unchanged else []), True
            if not (again and again.outage):
                detours += 1
            continue
        if unchanged:
            return [_prerequisite(failed, between, fault)], True
        start = max(0, failed_at - _LOOK_BACK)
        retry = Retry(steps[start : position + 1], failed_at - start, position - start, fault.message, masker)
        changes = describe_changes(retry, failed.arguments, call.arguments)
        if not _same_subject(failed, call) and not (changes and all(change.explained for change in changes)):
            continue
        # After other errors, several changes cannot be told apart: any of them may have answered those.
        if detours and len(changes) > 1:
            return [], True
        changes = most_relevant(changes, fault.message)
        facts = _as_one(changes)
        is_correction = facts and all(change.adds_nothing for change in changes)
        return facts + ([Fact(kind=CORRECTED, text="")] if is_correction else []), True
    if other := next((call.tool for call in between if _stands_in(call.tool, failed.tool, fault)), None):
        return [Fact(kind=REMEDY, text=f"use {code(other)} instead")], True
    return [], False


def _same_subject(failed: ToolStep, call: ToolStep) -> bool:
    """Whether two calls are about the same thing. Looking up another order is no retry of the first lookup."""
    names = failed.arguments.keys() & call.arguments.keys()
    changed = {name for name in names if failed.arguments[name] != call.arguments[name]}
    if changed & subjects(failed.tool, failed.arguments):
        return False
    ids = {name for name in names if is_id_name(name)}
    if ids - changed:
        return True
    if changed != names:
        return not ids or any(not is_id_name(name) and not is_prose(call.arguments[name]) for name in names - changed)
    return not ids and not any(isinstance(v := call.arguments[name], str) and " " in v for name in changed)


def _prerequisite(failed: ToolStep, between: list[ToolStep], fault: Fault) -> Fact:
    """What made the same call work when it was sent again.

    A call that merely came between is not enough to be the cause.
    """
    if any(_creates_what_was_sought(call, failed, fault) for call in between):
        return Fact(kind="resend", text="unclear")
    tools = list(dict.fromkeys(call.tool for call in between if not is_thought(call.tool)))
    words = stems(fault.message)
    for candidates in (
        [tool for tool in tools if tool in fault.message],
        [tool for tool in tools if not is_lookup(tool) and stems(tool) & words],
        [tool for tool in tools if not is_lookup(tool)],
        [tool for tool in tools if stems(tool) & words - {"id"}],
    ):
        if 1 <= len(candidates) <= 2:
            return Fact(kind=HABIT, text=f"first call {join([code(tool) for tool in candidates], 'and')}")
    return Fact(kind="resend", text="unclear" if any(not is_lookup(tool) for tool in tools) else "works")


def _creates_what_was_sought(call: ToolStep, failed: ToolStep, fault: Fault) -> bool:
    """Whether a call made the very thing that a lookup had not found.

    That ends the error, and is no remedy: an agent that followed it would read an empty file of its own making.
    """
    if not (is_lookup(failed.tool) and is_creation(call.tool) and _IS_MISSING.search(fault.message)):
        return False
    sought, made = ({value for _, value in leaves(each.arguments) if isinstance(value, str)} for each in (failed, call))
    return bool(sought & made or stems(failed.tool) & stems(call.tool) & stems(fault.message))


def _stands_in(other: str, tool: str, fault: Fault) -> bool:
    """Whether `other` can replace a tool that failed.

    `find_user_by_name` can replace `find_user_by_email`, and so can a tool that the error recommends.
    """
    stem, by, _ = tool.rpartition("_by_")
    recommended = other in fault.message and any(cue in fault.message.lower() for cue in ("instead", "deprecated"))
    return recommended or bool(by and other.startswith(stem + by))


def _as_one(changes: list[ArgumentChange]) -> list[Fact]:
    """Join changes that were made together into one remedy, since none was seen to work alone."""
    if len(changes) == 1:
        return [changes[0].fact]
    if not 1 < len(changes) <= _MAX_CHANGES:
        return []
    facts = [change.fact for change in changes]
    clauses = sorted({fact.fallback or fact.text.replace("{}", fact.value) for fact in facts})
    return [Fact(kind=HABIT if all(fact.kind == HABIT for fact in facts) else REMEDY, text=join(clauses, "and"))]
