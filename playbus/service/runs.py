"""What each run taught, or why it taught nothing."""

from typing import Any

from playbus.errors import InputError, NotFoundError
from playbus.learning.entrance import clean_text
from playbus.schemas.playbooks import Playbook
from playbus.schemas.runs import Outcome
from playbus.service.parts import Parts
from playbus.storage.intake import Current


def list_runs(parts: Parts, playbook: str | None, *, limit: int, unexplained: bool = False) -> list[dict[str, Any]]:
    playbooks = _playbooks(parts, playbook)
    return describe_runs(
        parts, playbooks, parts.ledger.runs.recent(list(playbooks), limit=limit, unexplained=unexplained)
    )


def show_run(parts: Parts, id: str, playbook: str | None) -> dict[str, Any]:
    playbooks = _playbooks(parts, playbook)
    found = parts.ledger.runs.find(list(playbooks), clean_text(id))
    if not found:
        raise NotFoundError(f"no run with the id {id!r}")
    if len(found) > 1:
        hint = "give more of its id" if found[0].run.id != found[1].run.id else "name one with --playbook"
        raise InputError(f"{id!r} fits more than one run; {hint}")
    return describe_runs(parts, playbooks, found)[0] | {"run": found[0].run.model_dump(mode="json")}


def _playbooks(parts: Parts, reference: str | None) -> dict[str, Playbook]:
    playbooks = [parts.playbook(reference)] if reference else parts.ledger.playbooks.all(parts.settings.tenant)
    return {playbook.id: playbook for playbook in playbooks}


def describe_runs(parts: Parts, playbooks: dict[str, Playbook], runs: list[Current]) -> list[dict[str, Any]]:
    stored = parts.ledger.reflections.latest((current.playbook_id, current.run.run_id) for current in runs)
    described = []
    for current in runs:
        run, latest = current.run, stored.get((current.playbook_id, current.run.run_id))
        reflection = latest.reflection if latest else None
        taught = parts.ledger.strategies.supported_by(current.playbook_id, run.run_id)
        described.append(
            {
                "id": run.run_id,
                "playbook": playbooks[current.playbook_id].name,
                "task": run.task,
                "task_id": run.task_id,
                "agent_id": run.agent_id,
                "status": (run.outcome or Outcome()).status,
                "lessons": [lesson.text for lesson in reflection.lessons] if reflection else [],
                "strategies": [strategy.id for strategy in taught],
                "served": run.served.strategies if run.served else [],
                "unexplained": bool(reflection and reflection.unexplained),
                "root_cause": reflection.root_cause if reflection else "",
                "verdicts": reflection.verdicts if reflection else {},
                "note": f"{latest.reflection.note} {latest.remark or ''}".strip()
                if latest
                else "It has not been reflected on yet.",
            }
        )
    return described
