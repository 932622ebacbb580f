"""What `evolve` needs of the ledger. Its trials run in the caller's process, and only `adopt` changes a rule."""

from typing import Annotated, Any

from pydantic import Field

from playbus.core.evaluation.weaknesses import RUNS_SHOWN
from playbus.core.intake.admit import admit
from playbus.core.intake.redaction import redact_text
from playbus.core.playbook.commit import Commit
from playbus.core.playbook.stated_rules import check_all, put_of
from playbus.core.reflection.llm.case_file import side_by_side
from playbus.core.words import one_line
from playbus.errors import InputError
from playbus.schemas.results.evaluation import Adopted, AdoptedRule, EvolutionStart, RejectedRule, Suggestion
from playbus.schemas.runs import Run
from playbus.service.playbook.upsert import Strategies, apply_puts, author_of
from playbus.service.playbook.versions import snapshot_of
from playbus.service.reflection.examples import consult, for_the_llm
from playbus.service.session import Session
from playbus.workers.jobs.reflect import room_for_evidence

_REJECTED_CHARACTERS = 1000


def begin(session: Session, reference: str) -> EvolutionStart:
    """The snapshot to try rules beside, and whether an LLM can suggest them. A missing playbook is created."""
    playbook = session.find_or_create(reference)
    return EvolutionStart(snapshot=snapshot_of(playbook, playbook.version), llm=bool(session.settings.llm))


def suggest(
    session: Session,
    reference: str,
    *,
    runs: Annotated[list[dict[str, Any]], Field(min_length=1, max_length=RUNS_SHOWN)],
) -> Suggestion:
    """The LLM's one lesson for failed runs that share a weakness. The runs are not recorded."""
    playbook = session.playbook(reference, "editor")
    admitted = [run for record in runs if isinstance(run := admit(record | {"playbook": playbook.name}), Run)]
    if len(admitted) < len(runs):
        raise InputError("argument runs: an outcome is not a run")
    readable = [for_the_llm(playbook, run) for run in admitted]
    profile, shown = side_by_side(readable, room_for_evidence(session.settings.llm_context))
    # The lesson is masked and screened by what any of the runs holds.
    steps = [step for run in admitted for step in run.steps]
    joined = admitted[0].model_copy(update={"task": "\n".join(run.task for run in admitted), "steps": steps})
    lessons, note = consult(session, playbook, joined, "weakness", profile=profile, runs=shown)
    return Suggestion(lesson=lessons[0] if lessons else None, note=note or None)


def adopt(
    session: Session,
    reference: str,
    *,
    strategies: Strategies,
    rejected: Annotated[list[RejectedRule], Field(max_length=10_000)] | None = None,
) -> Adopted:
    """Serve the rules that passed their trials, word for word and in one version. No retired one returns.

    Those that were `rejected` are remembered, so that the LLM which writes rules does not bring them back.
    """
    playbook = session.playbook(reference, "editor")
    puts = [put_of(each, by=author_of(session), revives=("candidate",)) for each in check_all(strategies)]
    if rejected:
        playbook.modes.remember_rejected({_safe(each.pattern): _safe(each.reason) for each in rejected})
    if not puts:
        return Adopted(version=playbook.version, strategies=[])
    result = apply_puts(playbook, Commit("evolve", edits=puts, seal=True), 0)
    statuses = {s.id: s.status for s in playbook.rules.among(result.ids)}
    return Adopted(
        version=result.version, strategies=[AdoptedRule(id=id, status=statuses.get(id)) for id in result.ids]
    )


def _safe(text: str) -> str:
    return one_line(redact_text(one_line(text)), _REJECTED_CHARACTERS)
