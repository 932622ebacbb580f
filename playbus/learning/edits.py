"""How evidence and people change a strategy. The ledger stores what these functions return."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from playbus.learning.evidence import Support, Use, confidence
from playbus.learning.wording import word
from playbus.learning.words import count, name_words
from playbus.schemas.playbooks import EVIDENCE_FIELDS, Policy, Status, Strategy

_TEXT_FIELDS = ("category", "pattern", "context", "applies_to")


@dataclass
class Entry:
    """A strategy, with what it takes to keep it current.

    Learning leaves alone what a person has fixed. An entry whose runs have all been withdrawn is no longer
    `present`, but keeps its id in case they come back.
    """

    key: str
    strategy: Strategy
    support: Support = field(default_factory=Support)
    use: Use = field(default_factory=Use)
    text_fixed: bool = False
    status_fixed: bool = False
    present: bool = True


@dataclass(frozen=True)
class Decide:
    """A person approves or rejects a strategy."""

    strategy_id: str
    status: Status
    reason: str | None = None


@dataclass(frozen=True)
class Restore:
    """A person brings back the text and status that a strategy once had."""

    strategy_id: str
    old: Strategy


Edit = Decide | Restore


def new_entry(key: str, number: int, tool: str | None, signature: str | None, now: datetime) -> Entry:
    prefix = "_".join(name_words(tool or ""))[:40] or "general"
    strategy = Strategy(
        id=f"{prefix}-{number:05d}",
        section=tool or "general",
        category="neutral",
        pattern="",
        signature=signature,
        created_at=now,
        updated_at=now,
    )
    return Entry(key, strategy)


def refresh(entry: Entry, policy: Policy) -> Entry:
    """Bring a strategy in line with its evidence."""
    support = entry.support
    update: dict[str, Any] = {
        "confidence": confidence(support, entry.use),
        "evidence_count": support.runs,
        "task_count": support.tasks,
        "examples": support.examples,
    }
    if support.runs:
        wording = word(support)
        update["rationale"] = wording.rationale
        if not entry.text_fixed:
            update |= {"category": wording.category, "pattern": wording.pattern, "context": wording.context}
            update["applies_to"] = support.context if support.tasks > 1 else {}
            update["author"] = "operator" if "operator" in support.sources else "rules"
    if not entry.status_fixed:
        update["status"], update["reason"] = _status(entry, policy)
    present = bool(support.runs) or entry.text_fixed or entry.status_fixed
    return replace(entry, strategy=entry.strategy.model_copy(update=update), present=present)


def _status(entry: Entry, policy: Policy) -> tuple[Status, str | None]:
    support = entry.support
    if holds := support.of_kind("hold"):
        return "held", min(seen.fact.text for seen in holds)
    if support.tasks < policy.min_support and "operator" not in support.sources:
        return "candidate", f"It needs support from {count(policy.min_support, 'task')}."
    if policy.review and entry.strategy.status != "active":
        return "candidate", "It awaits approval."
    return "active", None


def apply_edit(entry: Entry, edit: Edit, policy: Policy) -> Entry:
    if isinstance(edit, Decide):
        strategy = entry.strategy.model_copy(update={"status": edit.status, "reason": edit.reason})
        # What was approved out of a hold is that text, not whatever the same source says next.
        text_fixed = entry.text_fixed or (edit.status == "active" and bool(entry.support.of_kind("hold")))
        return replace(entry, strategy=strategy, status_fixed=True, text_fixed=text_fixed, present=True)
    # Fix only what departs from where learning stands, so that undoing a rollback sets learning free again.
    learned = refresh(replace(entry, text_fixed=False, status_fixed=False), policy)
    old = edit.old.model_dump(exclude=set(EVIDENCE_FIELDS))
    return Entry(
        entry.key,
        learned.strategy.model_copy(update=old),
        entry.support,
        entry.use,
        text_fixed=not learned.present or any(getattr(learned.strategy, name) != old[name] for name in _TEXT_FIELDS),
        status_fixed=learned.strategy.status != edit.old.status,
    )


def same_content(one: Strategy, other: Strategy) -> bool:
    """Whether two states of a strategy differ in their evidence at most."""
    return all(getattr(one, name) == getattr(other, name) for name in Strategy.model_fields.keys() - EVIDENCE_FIELDS)


def rollback_edits(current: list[Strategy], old: list[Strategy], version: int) -> list[Edit]:
    """Only what differs is touched. What did not exist then is retired, not erased."""
    now = {strategy.id: strategy for strategy in current}
    edits: list[Edit] = [Restore(s.id, s) for s in old if s.id not in now or not same_content(s, now[s.id])]
    then = {strategy.id for strategy in old}
    newer = [strategy for strategy in current if strategy.id not in then and strategy.status != "retired"]
    return edits + [Decide(strategy.id, "retired", f"Rolled back to version {version}.") for strategy in newer]
