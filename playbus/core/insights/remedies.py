"""Say what to change for a failure mode, and suggest a wording for the instructions or a tool's description."""

import re
from collections.abc import Sequence

from playbus.core.playbook.screening import screen_text
from playbus.core.reflection.llm.case_file import occurs_in
from playbus.core.reflection.tool_calls import code, is_handover
from playbus.core.words import stems
from playbus.schemas.diagnoses import Blame, Diagnosis, FailureMode
from playbus.schemas.playbooks import Strategy
from playbus.schemas.results.insights import SuggestedWording, Target
from playbus.schemas.runs import Profile

TARGETS: dict[Blame, Target] = {
    "agent": "rules",
    "instructions": "instructions",
    "tool": "tool",
    "label": "labels",
    "user": "nothing",
    "outage": "tool",
}
_BY_BLAME: dict[Blame, str] = {
    "agent": "No rule covers it yet. Read its examples, and state one.",
    "instructions": "The instructions leave this case open. Read its examples, and add a sentence.",
    "tool": "A tool gave a wrong result, which no rule can mend. Fix the tool, if the examples bear that out.",
    "label": "The evidence does not bear out the reported outcome. Check how these runs were graded.",
    "user": "The user gave wrong facts or left. There is nothing to change in the agent.",
    "outage": "A service was down, or a limit cut the run short. Look at the service, and not at the agent.",
}
_BY_SIGNATURE = {
    "extra": "State a rule that says when {tool} is allowed, and what to do otherwise.",
    "missing": "State a rule that says when a task calls for {tool}.",
    "arguments": "State a rule that says how to work out the arguments of {tool}. Its examples show which were wrong.",
}
_HANDOVER = "State a rule that says what the agent must do itself before it calls {tool}."
_LONGEST_PASSAGE = 600
# Without a quotation, a passage must share this many telling words with the advice.
_LEAST_SHARED_WORDS, _SHORTEST_WORD = 3, 4


def advice_for(mode: FailureMode, blame: Blame, rules: Sequence[Strategy], diagnoses: Sequence[Diagnosis]) -> str:
    """How to mend a mode: by its rule, by what its diagnoses say, or else by its kind."""
    if blame not in ("agent", "instructions"):
        return _BY_BLAME[blame]
    if own := remedy_in(rules, diagnoses):
        return own
    kind, _, tool = (mode.signature or "").partition(":")
    template = _HANDOVER if kind == "extra" and is_handover(tool) else _BY_SIGNATURE.get(kind)
    return template.format(tool=code(tool)) if template else _BY_BLAME[blame]


def remedy_in(rules: Sequence[Strategy], diagnoses: Sequence[Diagnosis]) -> str:
    """The best attested rule, or else a diagnosis's lesson. Never a text that waits for a person's review."""
    usable = [rule for rule in rules if rule.status in ("active", "candidate")]
    if best := max(usable, key=lambda rule: (rule.status == "active", rule.evidence_count), default=None):
        return best.pattern
    if rules:
        return ""  # held or retired, and a lesson would say the same
    return next((d.lesson for d in diagnoses if d.lesson and not (d.suspect or screen_text(d.lesson))), "")


def suggest_wording(profile: Profile, quotes: Sequence[str], addition: str) -> SuggestedWording:
    """The passage that the diagnoses quote most, or else the nearest in words, with the advice added to it."""
    passages: list[tuple[str | None, str]] = [(None, each) for each in _passages(profile.instructions)]
    passages += [(tool.name, tool.description) for tool in profile.tools if tool.description]
    wanted = _telling_words(addition)

    def bearing(candidate: tuple[str | None, str]) -> tuple[int, int]:
        shared = len(wanted & _telling_words(candidate[1]))
        return sum(occurs_in(quote, [candidate[1]]) for quote in quotes), shared if shared >= _LEAST_SHARED_WORDS else 0

    tool, passage = max([(None, ""), *passages], key=bearing)
    ended = f"{passage}." if passage[-1:].isalnum() else passage
    return SuggestedWording(tool=tool, passage=passage, addition=addition, wording=f"{ended} {addition}".strip())


def _passages(instructions: str) -> list[str]:
    """Paragraphs; and of a list or a long paragraph, its lines. Headings are none."""
    found: list[str] = []
    for paragraph in re.split(r"\n\s*\n|\n(?=\s*(?:[-*•]|\d+[.)])\s)", re.sub(r"(?m)^#+ .*$", "", instructions)):
        found += paragraph.splitlines() if len(paragraph) > _LONGEST_PASSAGE else [paragraph]
    return [passage.strip() for passage in found if passage.strip()]


def _telling_words(text: str) -> set[str]:
    return {word for word in stems(text) if len(word) >= _SHORTEST_WORD}
