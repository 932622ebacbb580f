"""`remember`: someone states a rule."""

from typing import Any

from playbus.errors import InputError, NotFoundError
from playbus.learning.curation import text_key
from playbus.learning.edits import State
from playbus.learning.entrance import check_name, clean_text
from playbus.learning.redaction import redact_text
from playbus.learning.refusals import refuse
from playbus.learning.screening import screen_text
from playbus.learning.words import printable
from playbus.service.parts import Parts
from playbus.service.playbooks import commit, find_or_create
from playbus.streams.loop import run_apart

MAX_RULE_CHARACTERS = 8000


def remember(
    parts: Parts,
    reference: str,
    text: str,
    *,
    why: str = "",
    author: str,
    section: str | None = None,
    replaces: str | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """The outcome is added, merged, conflict, held or refused."""
    text, why = (printable(clean_text(part)).strip() for part in (text, why))
    if not 0 < len(text) <= MAX_RULE_CHARACTERS or len(why) > MAX_RULE_CHARACTERS:
        raise InputError(f"a rule has 1 to {MAX_RULE_CHARACTERS:,} characters, and its reason no more")
    if (refusal := refuse(text)) and (refusal.kind == "secret" or not force):
        return {"outcome": "refused", "id": None, "reason": refusal.reason, "conflicts_with": []}
    section, author = (
        section and redact_text(check_name(section, "a section")),
        redact_text(check_name(author, "an author")),
    )
    playbook = parts.playbook(reference) if replaces else find_or_create(parts, reference)
    strategies, key, judging = parts.ledger.strategies, text_key(text), parts.judging()
    known = [entry.strategy.id for entry in strategies.entries(playbook.id, key=key) if entry.present]
    replaces = replaces and clean_text(replaces)
    statement = State(
        key, text, section, redact_text(why), author, replaces, screen_text(text), judged=not judging.enabled
    )
    commit(parts, playbook, "remember", edits=[statement])

    async def judge() -> None:
        while any(not entry.judged for entry in strategies.entries(playbook.id, key=key)):
            await judging.settle(playbook)

    run_apart(judge())
    entries = strategies.entries(playbook.id, key=key)
    if not entries:
        raise NotFoundError(f"playbook {playbook.name} was deleted")
    (strategy,) = strategies.among(playbook.id, [entries[0].merged_into or entries[0].strategy.id])
    rivals = [rival.id for rival in strategies.among(playbook.id, strategy.conflicts_with) if rival.status == "active"]
    if strategy.status == "held":
        outcome, reason = "held", f"{strategy.reason} It waits for `playbus review`."
    elif rivals:
        outcome, reason = (
            "conflict",
            f"It conflicts with {', '.join(rivals)}; both are served until a person picks one.",
        )
    elif known or entries[0].merged_into:
        outcome, reason = "merged", f"{strategy.id} already says this."
    else:
        outcome, reason = "added", f"It replaces {replaces}." if replaces else "It is new."
    return {"outcome": outcome, "id": strategy.id, "reason": reason, "conflicts_with": rivals}
