"""Turn an example and an agent's prediction into a run, and score such a run where there is no metric."""

import json
from collections.abc import Mapping
from typing import Any, get_args

from playbus.core.intake.admit import admit
from playbus.core.reflection.heuristics.expectations import expected_calls, learn_from_expected
from playbus.errors import InputError
from playbus.schemas.base import compact_json, hash_of
from playbus.schemas.runs import PROFILE_FIELDS, MessageStep, Outcome, OutcomeStatus, Run

_NOT_INPUT = ("expected", "feedback", "context", "id")


def as_text(value: Any) -> str:
    """Any JSON value as text. A record of one field, such as {"ticket": ...}, reads as that field."""
    if isinstance(value, Mapping) and len(value) == 1:
        (value,) = value.values()
    if value is None:
        return ""
    return value.strip() if isinstance(value, str) else compact_json(value)


def task_of(example: Any, place: str = "example") -> str:
    """The task that an example sets: its `input` or, lacking that, its other fields."""
    if not isinstance(example, Mapping):
        raise InputError(f"{place}: an example is a mapping with `input` and `expected`")
    others = {name: value for name, value in example.items() if name not in _NOT_INPUT}
    if not (others and (task := as_text(example.get("input", others)))):
        raise InputError(f"{place}: field input is missing or empty")
    return task


def is_run(prediction: Any) -> bool:
    """Whether a prediction is a whole run, and not a plain answer.

    An answer may have a field of its own called `steps` or `outcome`, so their shapes must fit too.
    """
    if not isinstance(prediction, Mapping):
        return False
    steps, outcome = prediction.get("steps"), prediction.get("outcome")
    if isinstance(outcome, Mapping):
        return bool(outcome.keys() & Outcome.model_fields.keys())
    first = steps[0] if isinstance(steps, list) and steps else None
    has_steps = isinstance(first, Mapping) and bool(first.keys() & {"kind", "tool", "role"})
    return has_steps or outcome in get_args(OutcomeStatus)


def run_of(example: Mapping[str, Any], prediction: Any, feedback: str | None = None) -> Run:
    """The run, redacted and clipped, in which an agent gave this prediction for the example.

    Unless the prediction has an outcome of its own, the run succeeded if it did what was expected.
    """
    task = task_of(example)
    own = prediction if is_run(prediction) else {}
    said = [{"role": "assistant", "text": as_text(prediction)}] if not own and as_text(prediction) else []
    outcome = own["outcome"] if isinstance(own.get("outcome"), Mapping) else {"status": own.get("outcome")}
    given = {"expected": example.get("expected"), "feedback": feedback or example.get("feedback")}
    # Whoever teaches or scores an example is its evaluator, unless the prediction's own feedback says otherwise.
    if given["feedback"] or not outcome.get("source"):
        given["source"] = "evaluator"
    context = own.get("context") or example.get("context")
    run = admit(
        {
            "playbook": "examples",
            "task": task,
            "task_id": hash_of(task),
            "context": context if isinstance(context, Mapping) else None,
            "steps": own.get("steps") or said,
            **{name: own[name] for name in PROFILE_FIELDS if name in own},
            "outcome": {name: value for part in (outcome, given) for name, value in part.items() if value is not None},
        }
    )
    assert isinstance(run, Run)
    met = _meets_expectation(run) if outcome_of(run).status == "unverified" else None
    return run if met is None else with_status(run, "success" if met else "failure")


def outcome_of(run: Run) -> Outcome:
    return run.outcome or Outcome()


def with_status(run: Run, status: OutcomeStatus) -> Run:
    return run.model_copy(update={"outcome": outcome_of(run).model_copy(update={"status": status})})


def answer_of(run: Run) -> str | None:
    """The last thing that the agent said."""
    return next((s.text for s in reversed(run.steps) if isinstance(s, MessageStep) and s.role == "assistant"), None)


def own_score(run: Run) -> float | None:
    """A run's score where there is no metric, or None if the run shows nothing.

    It is the outcome's score; else 0 if the run failed; else the share of its calls that worked.
    """
    outcome = outcome_of(run)
    if outcome.score is not None:
        return outcome.score
    if outcome.status not in ("success", "unverified"):
        return 0.0
    if run.calls:
        return sum(not call.error for call in run.calls) / len(run.calls)
    return 1.0 if outcome.status == "success" else None


def _meets_expectation(run: Run) -> bool | None:
    expected, answer = outcome_of(run).expected, answer_of(run)
    if (calls := expected_calls(expected)) is not None and (calls or run.calls):
        return not learn_from_expected(run, calls, set())
    if expected is None or (answer is None and run.calls):
        return None
    return _plain(answer or "") == _plain(as_text(expected))


def _plain(text: str) -> str:
    """A key to compare answers by, which ignores case, spacing and the order of JSON keys."""
    try:
        return hash_of(json.loads(text, parse_int=float))
    except (ValueError, RecursionError):
        return " ".join(text.casefold().split())
