"""The evidence for one diagnosis as text: the profile, the whole run, its outcome, and an attempt that ended otherwise.

Nothing of the run is left out unless the model's context forces that.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from playbus.core.delivery.rendering import tokens
from playbus.core.reflection.llm.excerpts import escaped, excerpt, quote
from playbus.core.reflection.llm.shortening import as_text, ends, shortened, values_in
from playbus.core.trust.echoes import Voices
from playbus.core.words import printable
from playbus.schemas.base import compact_json
from playbus.schemas.runs import MessageStep, Profile, Run, Step, ToolStep

# The characters allowed to a tool's output, and to a message or a call's arguments: each is tried until the run fits.
_LIMITS = ((None, None), (8000, None), (3000, None), (1200, 6000), (500, 2000))
# The other attempt is there for contrast, so its calls matter more than its talk and what its tools said.
_OTHER_LIMITS = ((80, 300), (40, 100))
_MOST_PARTS = 8
_SHORTEST_QUOTE = 6
_ELLIPSIS = re.compile(r"\[?(?:…|\.{3})\]?")


@dataclass(frozen=True)
class CaseFile:
    """The blocks of a prompt. A run that does not fit has several `parts`, which are read in turn."""

    profile: str
    parts: list[str]
    outcome: str
    other_run: str
    voices: Voices

    def bears_out(self, quotation: str) -> bool:
        """Whether a quotation occurs in the evidence."""
        return occurs_in(quotation, [self.profile, *self.parts, self.outcome, self.other_run])


def occurs_in(quotation: str, texts: Iterable[str]) -> bool:
    """Whether the texts hold a quotation. Case, spacing and punctuation may differ, and it may have gaps."""
    pieces = [piece for text in _ELLIPSIS.split(quotation) if (piece := _letters(text))]
    evidence = _letters("".join(texts))
    return len("".join(pieces).encode()) >= _SHORTEST_QUOTE and all(piece in evidence for piece in pieces)


def case_file(run: Run, profile: Profile | None, other: Run | None, room: int) -> CaseFile:
    """The evidence in at most `room` tokens for each prompt."""
    profile_text = profile_block(profile or _profile_in(run), room // 3)
    outcome, voices = _outcome(run, room // 5), Voices([run, other] if other else [run], profile)
    room -= tokens(profile_text + outcome)
    others = (_transcript(other, *limits) for limits in _OTHER_LIMITS) if other else ()
    other_run = next((text for lines in others if tokens(text := "\n".join(lines)) <= room // 4), "")
    room -= tokens(other_run)
    for limits in _LIMITS:
        lines = _transcript(run, *limits)
        if tokens(whole := "\n".join(lines)) <= room:
            return CaseFile(profile_text, [whole], outcome, other_run, voices)
    return CaseFile(profile_text, _in_parts(lines, room * 3 // 4), outcome, other_run, voices)


def side_by_side(runs: Sequence[Run], room: int) -> tuple[str, str]:
    """One agent's profile, and its runs with their outcomes, for a single prompt of about `room` tokens.

    A run that does not fit its share is cut down to the steps around its errors and changes.
    """
    profile = profile_block(runs[0].profile or _profile_in(runs[0]), room // 3)
    share, blocks = (room - tokens(profile)) // len(runs), []
    for run in runs:
        whole = ("\n".join([*_transcript(run, *limits), _outcome(run, share // 5)]) for limits in _LIMITS)
        fitting = next((text for text in whole if tokens(text) <= share), None)
        blocks.append(f"<run>\n{fitting or _within(excerpt(run, 3 * share), share)}\n</run>")
    return profile, "\n".join(blocks)


def profile_block(profile: Profile | None, room: int) -> str:
    """The agent's instructions and tools in at most `room` tokens. The tools' parameters give way first."""
    if profile is None:
        return "<instructions>\n(not recorded)\n</instructions>"
    tools = [f"{tool.name}: {tool.description} {compact_json(tool.parameters)}" for tool in profile.tools]
    if tokens(profile.instructions + "".join(tools)) > room:
        tools = [f"{tool.name}: {ends(tool.description, 200)}" for tool in profile.tools]
    listed = _within("\n".join(tools), max(room // 2, room - tokens(profile.instructions)))
    instructions = _within(profile.instructions, room - tokens(listed)) or "(not recorded)"
    block = f"<instructions>\n{escaped(printable(instructions))}\n</instructions>"
    return f"{block}\n<tools>\n{escaped(printable(listed))}\n</tools>" if tools else block


def _profile_in(run: Run) -> Profile | None:
    """The profile of a run that was stored without one, as far as its steps show it."""
    said = [step.text for step in run.steps if _is_system(step) and isinstance(step, MessageStep)]
    return Profile(instructions=said[0]) if said else None


def _is_system(step: Step) -> bool:
    return isinstance(step, MessageStep) and step.role == "system"


def _outcome(run: Run, room: int) -> str:
    outcome = run.outcome
    status = outcome.status if outcome else "unverified"
    lines = ["Nobody reported how it ended." if status == "unverified" else f"Reported: {status}"]
    if outcome and outcome.score is not None:
        lines.append(f"Score: {outcome.score:g}")
    if outcome and outcome.feedback:
        giver = f" from the {outcome.source}" if outcome.source else ""
        lines.append(f"Feedback{giver}: {_within(quote(outcome.feedback, 2 * room), room // 2)}")
    if outcome and outcome.expected is not None:
        lines.append(f"Expected: {_within(quote(as_text(outcome.expected), 2 * room), room // 2)}")
    return "\n".join(lines)


def _transcript(run: Run, output_limit: int | None, text_limit: int | None) -> list[str]:
    """A line for each step, under its position. Further lines of a step are indented, so that none can pass for one."""
    used = values_in(" ".join(_said_by_agent(run))) if output_limit else set()

    def text(value: str) -> str:
        return ends(value, text_limit) if text_limit else value

    def output(value: object) -> str:
        return shortened(value, output_limit, used) if output_limit else as_text(value)

    is_repeated = any(isinstance(step, MessageStep) and run.task.strip() in step.text for step in run.steps[:4])
    lines = [] if is_repeated or not run.task else [f"Task: {text(run.task)}"]
    if run.context:
        lines.append(f"Context: {ends(compact_json(run.context), 1000)}")
    for position, step in enumerate(run.steps):
        if isinstance(step, ToolStep):
            results = [f"ERROR {text(step.error)}"] if step.error else []
            if step.output not in (None, "", step.error):
                results.append(output(step.output))
            lines.append(f"[{position}] call {step.tool} {text(compact_json(step.arguments))}\n-> {' '.join(results)}")
        elif position or not _is_system(step):  # an opening system message stands in the profile
            lines.append(f"[{position}] {quote(step.role, 20)}: {text(step.text)}")
    return ["\n  ".join(filter(str.strip, escaped(printable(line)).splitlines())) for line in lines]


def _said_by_agent(run: Run) -> Iterator[str]:
    for step in run.steps:
        if isinstance(step, ToolStep):
            yield " ".join(as_text(value) for value in step.arguments.values())
        elif step.role == "assistant":
            yield step.text


def _in_parts(lines: list[str], room: int) -> list[str]:
    """The lines in parts that each fit. Of a very long run, the middle is left out."""
    parts: list[list[str]] = [[]]
    size = 0
    for line in (_within(line, room) for line in lines):
        if parts[-1] and size + tokens(line) > room:
            parts.append([])
            size = 0
        parts[-1].append(line)
        size += tokens(line) + 1
    if len(parts) > _MOST_PARTS:
        parts = parts[: _MOST_PARTS // 2] + parts[-_MOST_PARTS // 2 :]
        parts[_MOST_PARTS // 2].insert(0, "(Steps are left out here.)")
    return ["\n".join(part) for part in parts]


def _within(text: str, room: int) -> str:
    return text if tokens(text) <= room else ends(text, max(30, len(text) * room // tokens(text) - 10))


def _letters(text: str) -> str:
    """The letters and digits of a text. A line break that JSON spells out counts as one that it does not."""
    return re.sub(r"\\[nrt]|&lt;|[\W_]", "", text.casefold())
