"""`learn_from`: one example becomes a lesson that is served at once."""

import uuid
from typing import Annotated, Any

from pydantic import Field

from playbus.core.delivery.rendering import render
from playbus.core.evaluation.examples import outcome_of, run_of
from playbus.core.intake.personal_data import Scrubber
from playbus.core.playbook.commit import Commit
from playbus.core.playbook.edits import Decide
from playbus.core.playbook.proposals import WITHOUT_REMEDY, key_of
from playbus.core.playbook.wording import UNQUOTED
from playbus.core.reflection.heuristics.reflect import reflect
from playbus.core.reflection.heuristics.taught_examples import lessons_to_serve
from playbus.core.reflection.llm.excerpts import excerpt, rule_lines
from playbus.core.reflection.llm.replies import Insight, with_insight
from playbus.core.trust.vetting import vetted
from playbus.errors import InputError
from playbus.models.llm import LlmOutageError, UnusableReplyError
from playbus.schemas.base import now
from playbus.schemas.events import Lesson
from playbus.schemas.playbooks import Strategy
from playbus.schemas.results.reflection import ExampleLearned
from playbus.schemas.runs import LateOutcome, Run
from playbus.service.handles.playbook import PlaybookHandle
from playbus.service.session import Session
from playbus.streams.loop import run_apart
from playbus.workers.jobs.budget import BudgetSpentError

_RUN_CHARACTERS = 3600
_RULES_SHOWN, _RULE_TOKENS = 8, 1000
_WITHDRAWN = "The example that taught it was corrected."


def learn_from(
    session: Session,
    reference: str,
    *,
    example: Any,
    prediction: Any = None,
    feedback: Annotated[str, Field(max_length=100_000)] = "",
) -> ExampleLearned:
    """Learn from one example, which has `input` and may have `expected`, and serve the lesson at once.

    `prediction` is the agent's answer or its run. What screening holds, or what was retired, stays so.
    """
    run = run_of(example, prediction, feedback.strip())
    if outcome_of(run).expected is None and not outcome_of(run).feedback and not run.calls:
        raise InputError("there is nothing to learn from: give feedback, or the example's `expected`")
    (playbook,) = session.playbooks(session.find_or_create(reference).id, "editor")
    address = {"playbook": playbook.name, "playbook_id": playbook.id, "tenant_id": playbook.tenant_id}
    origin = {
        "id": uuid.uuid4().hex,
        "agent_id": session.caller.agent_id,
        "user_id": session.caller.user_id,
        "at": now(),
    }
    run = run.model_copy(update=address | origin)
    shown = excerpt(for_the_llm(playbook, run), _RUN_CHARACTERS)
    advised, trouble = consult(session, playbook, run, "reflect", run=shown, other_run="")
    lessons, model = advised or lessons_to_serve(run), session.settings.llm if advised else None
    corrected = _corrected(playbook, run)
    outdated = {s.id for late in corrected for s in playbook.rules.supported_by(late.run_id)}
    _record(playbook, [run, *corrected], lessons, model)
    edits = _approvals(playbook, lessons) + _withdrawals(playbook, outdated)
    playbook = playbook.commit(Commit("learn_from", edits=edits))
    taught = _taught(playbook, lessons)
    notes = [trouble, *(f"{s.id} is {s.status}: {s.reason}" for s in taught if s.status != "active")]
    if any(fact.kind == UNQUOTED for lesson in lessons for fact in vetted(lesson).facts):
        notes.append("The example's input is not served, since it could be read as an order.")
    if not lessons:
        notes.append(reflect(run, playbook.id, 0).note)
    if any(lesson.source in WITHOUT_REMEDY for lesson in lessons):
        notes.append("That its calls differ from those expected is no rule; feedback or an LLM can say what to do.")
    return ExampleLearned(
        playbook_id=playbook.id,
        version=playbook.version,
        run_id=run.run_id,
        model=model,
        strategies=taught,
        note=" ".join(filter(None, notes)) or None,
    )


def for_the_llm(playbook: PlaybookHandle, run: Run) -> Run:
    """A run that is not stored, without its personal data if the playbook's policy removes that."""
    scrubber = Scrubber.of(playbook.id, playbook.policy)
    return scrubber.event(run) if scrubber else run


def consult(
    session: Session, playbook: PlaybookHandle, run: Run, template: str, /, **values: str
) -> tuple[list[Lesson], str]:
    """Ask the LLM for lessons, within the playbook's budget. If that fails, there are none, and the text says why."""
    if session.settings.llm is None:
        return [], ""
    active = {strategy.id: strategy for strategy in playbook.rules.all(status="active")}
    nearest = render(active.values(), task=run.task, budget=_RULE_TOKENS).strategy_ids[:_RULES_SHOWN]
    served = rule_lines(active[id] for id in nearest)
    try:
        insight = run_apart(playbook.inline().ask(template, Insight, served=served, **values))
    except (BudgetSpentError, LlmOutageError, UnusableReplyError) as error:
        return [], f"Heuristics stood in for the LLM: {error}."
    lessons = with_insight(reflect(run, playbook.id, 0), run, insight, session.settings.llm).lessons
    return [lesson for lesson in lessons if lesson.source == "llm"], ""


def _corrected(playbook: PlaybookHandle, run: Run) -> list[LateOutcome]:
    """New outcomes for earlier examples that gave this input another answer."""
    outcome = outcome_of(run)
    earlier = [] if outcome.expected is None else playbook.runs.of_task(run.task_key)
    return [
        LateOutcome(type="outcome", playbook_id=playbook.id, run_id=other.run_id, outcome=outcome, at=run.at)
        for other in (current.run for current in earlier)
        if other.context == run.context and outcome_of(other).expected not in (None, outcome.expected)
    ]


def _record(
    playbook: PlaybookHandle, events: list[Run | LateOutcome], lessons: list[Lesson], model: str | None
) -> None:
    """Store the example and apply its lessons at once, so that it is evidence like any other run."""
    taught = {"lessons": lessons, "model": model, "unexplained": False, "note": ""} if lessons else {"lessons": []}
    reflections = [
        reflect(current.run, playbook.id, current.revision).model_copy(update=taught)
        for current in playbook.runs.record(events).current
    ]
    playbook.runs.store_reflections(reflections)
    run_apart(playbook.inline().apply(reflections, "learn_from", seal=True))


def _approvals(playbook: PlaybookHandle, lessons: list[Lesson]) -> list[Decide]:
    """Edits that serve the taught rules. One that contradicts an active rule stays held for a person."""
    taught = [] if playbook.needs_a_person else _taught(playbook, lessons)
    return [Decide(s.id, "active") for s in taught if s.status == "candidate" or s.reason_code == "example_corrected"]


def _withdrawals(playbook: PlaybookHandle, ids: set[str]) -> list[Decide]:
    """Edits that retire the rules which rested on corrected examples alone."""
    entries = (entry for entry in playbook.rules.entries() if entry.strategy.id in ids) if ids else ()
    bare = (entry.strategy for entry in entries if not (entry.support.runs or entry.stated or entry.strategy.pinned))
    return [
        Decide(strategy.id, "retired", _WITHDRAWN, reason_code="example_corrected")
        for strategy in bare
        if strategy.status == "active"
    ]


def _taught(playbook: PlaybookHandle, lessons: list[Lesson]) -> list[Strategy]:
    entries = (entry for lesson in lessons for entry in playbook.rules.entries(key=key_of(vetted(lesson))))
    return playbook.rules.among({entry.merged_into or entry.strategy.id for entry in entries})
