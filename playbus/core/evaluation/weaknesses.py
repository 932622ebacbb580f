"""Cluster failed runs into weaknesses, word one strategy for each, and judge its trial."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from playbus.core.playbook.evidence import Sighting, Support, Use, confidence
from playbus.core.playbook.proposals import key_of, text_key
from playbus.core.playbook.screening import screen_text
from playbus.core.playbook.wording import hold_of, word
from playbus.core.reflection.heuristics.taught_examples import lessons_of
from playbus.core.trust.vetting import hold_on, vetted
from playbus.core.words import name_words
from playbus.schemas.base import now
from playbus.schemas.events import Lesson
from playbus.schemas.playbooks import Strategy
from playbus.schemas.runs import Run

UNEXPLAINED = "unexplained"
RUNS_SHOWN = 4  # of one weakness, to the LLM that words its rule

# Means of equal scores may differ in their last digits.
_ROUNDING = 1e-9


class Scores(NamedTuple):
    """An agent's mean scores on the training examples and on the validation examples."""

    held_in: float
    held_out: float | None


@dataclass
class Weakness:
    """Failures with one cause: a run for each example that has it, and the heuristics' lessons from them, if any."""

    runs: dict[int, Run] = field(default_factory=dict)
    lessons: list[Lesson] = field(default_factory=list)

    @property
    def name(self) -> str:
        if not self.lessons:
            return UNEXPLAINED
        return self.lessons[0].signature or self.lessons[0].source


def cluster(failures: Iterable[tuple[int, Run]]) -> list[Weakness]:
    """Group failed runs by cause, the most widespread first. A run with several faults is in several groups."""
    found: dict[str, Weakness] = {}
    for example, run in failures:
        lessons = {key_of(lesson): [lesson] for lesson in lessons_of(run)} or {UNEXPLAINED: []}
        for key, own in lessons.items():
            weakness = found.setdefault(key, Weakness())
            if example not in weakness.runs:
                weakness.runs[example] = run
                weakness.lessons += own
    return sorted(found.values(), key=lambda weakness: -len(weakness.runs))


def draft(weakness: Weakness, suggested: Lesson | None, number: int) -> Strategy | None:
    """The rule to try against a weakness: an LLM's if it `suggested` one, else the heuristics'.

    It is held if its text is suspect.
    """
    lessons = [vetted(lesson) for lesson in ([suggested] if suggested else weakness.lessons)]
    # One request that looks like an order must not cost the others their rule.
    lessons = [lesson for lesson in lessons if not hold_on(lesson)] or lessons
    if not lessons:
        return None
    support = Support()
    for position, lesson in enumerate(lessons):
        support.add(Sighting.alone(lesson).model_copy(update={"task_key": str(position)}), new_task=True)
    wording, section = word(support), support.tool or "general"
    hold = hold_of(support) or screen_text(wording.pattern)
    return Strategy(
        id=f"{'_'.join(name_words(section))[:40] or 'general'}-{number:05d}",
        section=section,
        category=wording.category,
        pattern=wording.pattern,
        context=wording.context,
        signature=weakness.lessons[0].signature if weakness.lessons else None,
        status="held" if hold else "active",
        reason=hold,
        confidence=confidence(Support(), Use(), stated=True),
        created_at=now(),
        updated_at=now(),
    )


def objection(proposed: Strategy, strategies: Iterable[Strategy]) -> str | None:
    """Why a proposed rule is not worth a trial, or None if it is."""
    if proposed.status == "held":
        return f"Its text is suspect. {proposed.reason}"
    key = text_key(proposed.pattern)
    for other in strategies:
        same_text = text_key(other.pattern) == key
        if same_text and other.status == "active":
            return f"{other.id} already says this."
        same_fault = bool(proposed.signature) and other.signature == proposed.signature
        if (same_text and other.status != "candidate") or (same_fault and other.status == "retired"):
            return f"{other.id} covers this and is {other.status}; only a person brings it back."
    return None


def rejection(trial: Scores, current: Scores, baseline: Scores, epsilon: float) -> str | None:
    """Why a trial fails, or None if it passes.

    The held-out score is compared with the baseline too, so that small losses cannot add up.
    """
    if trial.held_in <= current.held_in + _ROUNDING:
        return f"The held-in score did not rise: {current.held_in:.4g} to {trial.held_in:.4g}."
    if trial.held_out is None or current.held_out is None or baseline.held_out is None:
        return None
    before = max(current.held_out, baseline.held_out)
    if trial.held_out < before - epsilon - _ROUNDING:
        return f"The held-out score fell from {before:.4g} to {trial.held_out:.4g}, by more than {epsilon:g}."
    return None
