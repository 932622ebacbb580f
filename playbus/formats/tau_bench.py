"""tau-bench results: the conversation in `traj`, the outcome in `reward`, the expected calls under `info.task`."""

import math
from typing import Any

from playbus.errors import InputError
from playbus.formats.openai_chat import first_request, to_steps


def matches(record: Any) -> bool:
    return isinstance(record, dict) and "traj" in record


def to_run(record: dict[str, Any]) -> dict[str, Any]:
    steps = to_steps(record["traj"], "traj")
    task = _field(_field(record, "info"), "task")
    outcome = _outcome(record.get("reward"))
    if isinstance(actions := task.get("actions"), list):
        outcome["expected"] = [
            {"tool": action.get("name"), "arguments": action.get("kwargs", action.get("arguments"))}
            for action in actions
            if isinstance(action, dict)
        ]
    return {
        "task": task.get("instruction") or first_request(steps) or f"Task {record.get('task_id')}",
        "task_id": record.get("task_id"),
        # Two trials may go alike word for word, and are still two runs.
        "context": {"trial": record.get("trial", 0)},
        "steps": steps,
        "outcome": outcome,
    }


def _field(record: dict[str, Any], name: str) -> dict[str, Any]:
    return value if isinstance(value := record.get(name), dict) else {}


def _outcome(reward: Any) -> dict[str, Any]:
    if reward is None:
        return {"status": "unverified"}
    try:
        score = float(reward)
    except (TypeError, ValueError, OverflowError):
        score = math.nan
    if not math.isfinite(score):
        raise InputError("field reward: expected a finite number")
    # The benchmark counts only a full reward as a success.
    return {"status": "success" if score >= 1 - 1e-6 else "failure", "score": score}
