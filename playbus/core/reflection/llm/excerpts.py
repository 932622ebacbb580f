"""A run as text for a prompt: of bounded size, and cut around what went wrong."""

import re
from collections.abc import Iterable

from playbus.core.reflection.tool_calls import is_lookup
from playbus.core.words import one_line
from playbus.schemas.base import compact_json
from playbus.schemas.playbooks import Strategy
from playbus.schemas.runs import MessageStep, Run, Step, ToolStep

_OUR_TAGS = re.compile(
    r"(?i)<(?=\s*/?\s*"
    r"(?:run|other_run|served|lessons|neighbours|rules?|instructions|tools|outcome|notes|diagnoses|modes?|rejected)\b)"
)


def quote(text: str, limit: int) -> str:
    """The text on one line, with its head and tail, and unable to close the block that it stands in."""
    text = one_line(text[: 4 * limit] + text[4 * limit :][-limit:])
    if len(text) > limit:
        text = f"{text[: limit * 3 // 4]} … {text[-(limit // 4) :]}"
    return escaped(text)


def escaped(text: str) -> str:
    """The text, unable to open or close one of the blocks of a prompt."""
    return _OUR_TAGS.sub("&lt;", text)


def excerpt(run: Run, characters: int) -> str:
    outcome = run.outcome
    head = [f"Task: {quote(run.task, characters // 6)}"] if run.task else []
    tail = [f"Outcome: {outcome.status if outcome else 'unverified'}"]
    if outcome and outcome.feedback:
        tail.append(f"Feedback: {quote(outcome.feedback, characters // 8)}")
    if outcome and outcome.expected is not None:
        tail.append(f"Expected: {quote(_text(outcome.expected), characters // 6)}")
    room = characters - sum(map(len, head + tail))
    lines: dict[int, str] = {}
    for position in _by_interest(run.steps):
        if room < 60:
            break
        if len(line := _line(run.steps[position])) <= room and line not in lines.values():
            lines[position] = line
            room -= len(line) + 3
    body, previous = [], -1
    for position in sorted(lines):
        if position > previous + 1:
            body.append("…")
        body.append(lines[position])
        previous = position
    return "\n".join(head + body + tail)


def rule_lines(strategies: Iterable[Strategy]) -> str:
    return "\n".join(f"[{strategy.id}] {quote(strategy.pattern, 600)}" for strategy in strategies) or "(none)"


def _by_interest(steps: list[Step]) -> list[int]:
    """Steps' positions: errors and corrections; calls that change something; the end; then those nearest."""

    def rank(position: int) -> int:
        step = steps[position]
        if isinstance(step, MessageStep):
            return 0 if step.role in ("operator", "exception") else 2 if position == len(steps) - 1 else 3
        return 0 if step.error else 3 if is_lookup(step.tool) else 1

    ranks = [rank(position) for position in range(len(steps))]
    anchors = [position for position, value in enumerate(ranks) if value < 3][-50:] or [len(steps)]

    def order(position: int) -> tuple[int, int, int]:
        return ranks[position], min(abs(position - anchor) for anchor in anchors), -position

    # A system prompt is the same in every run, and would take all the room.
    return sorted((p for p, step in enumerate(steps) if getattr(step, "role", "") != "system"), key=order)[:500]


def _line(step: Step) -> str:
    if isinstance(step, ToolStep):
        result = f"ERROR {quote(step.error, 250)}" if step.error else quote(_text(step.output), 160)
        return f"Call {quote(step.tool, 80)} {quote(compact_json(step.arguments), 300)} -> {result}"
    return f"{quote(step.role, 20)}: {quote(step.text, 260)}"


def _text(value: object) -> str:
    return value if isinstance(value, str) else compact_json(value)
