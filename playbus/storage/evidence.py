"""Count each run once: a proposal replaces whatever evidence an earlier revision of its run left."""

from collections import defaultdict
from typing import Any

import sqlalchemy as sa

from playbus.learning.evidence import Sighting, Support, Use
from playbus.schemas.events import Proposal
from playbus.storage import tables as t
from playbus.storage.database import select_in, upsert
from playbus.storage.draft import Draft

SUPPORT, USE = "support", "use"


def record(draft: Draft, proposals: list[Proposal]) -> None:
    proposals = _consume(draft, proposals)
    connection, own = draft.connection, t.evidence.c.playbook_id == draft.playbook_id
    run_ids = [proposal.run_id for proposal in proposals]
    earlier = select_in(connection, sa.select(t.evidence).where(own), t.evidence.c.run_id, run_ids)
    old = {(row.run_id, row.strategy_id, row.kind): row.body for row in earlier}
    draft.load(
        ids=[*(row.strategy_id for row in earlier), *(id for proposal in proposals for id in proposal.served)],
        keys=(support.key for proposal in proposals for support in proposal.supports),
    )
    known_tasks = _known_tasks(draft, proposals)
    rows, withdrawn = [], set()
    for proposal in proposals:
        for (strategy_id, kind), item in _evidence_of(draft, proposal).items():
            entry = draft.entries[strategy_id]
            body = item.model_dump_json(exclude_defaults=True) if isinstance(item, Sighting) else proposal.status
            before = old.pop((proposal.run_id, strategy_id, kind), None)
            if before == body:
                continue
            if item is None:
                entry.use.add(proposal.status)
                if before:
                    entry.use.add(before, times=-1)
            elif before:
                withdrawn.add(strategy_id)
            else:
                entry.support.add(item, new_task=(strategy_id, proposal.task_key) not in known_tasks)
                known_tasks.add((strategy_id, proposal.task_key))
            about = {"playbook_id": draft.playbook_id, "run_id": proposal.run_id, "task_key": proposal.task_key}
            rows.append({**about, "strategy_id": strategy_id, "kind": kind, "body": body})
    upsert(connection, t.evidence, rows)
    for run_id, strategy_id, kind in old:
        this = (t.evidence.c.run_id == run_id, t.evidence.c.strategy_id == strategy_id, t.evidence.c.kind == kind)
        connection.execute(t.evidence.delete().where(own, *this))
        withdrawn.add(strategy_id)
    for strategy_id in withdrawn:
        recount(draft, strategy_id)


def recount(draft: Draft, strategy_id: str) -> None:
    """Total a strategy's evidence afresh."""
    entry, evidence = draft.entries[strategy_id], t.evidence.c
    entry.support, entry.use = Support(), Use()
    query = sa.select(t.evidence).where(evidence.playbook_id == draft.playbook_id, evidence.strategy_id == strategy_id)
    last_task = None
    # Read in pages, so that memory stays flat and the transaction never looks idle.
    with draft.connection.execute(
        query.order_by(evidence.kind, evidence.task_key).execution_options(yield_per=2000)
    ) as rows:
        for row in rows:
            if row.kind == USE:
                entry.use.add(row.body)
            else:
                entry.support.add(Sighting.model_validate_json(row.body), new_task=row.task_key != last_task)
                last_task = row.task_key


def _consume(draft: Draft, proposals: list[Proposal]) -> list[Proposal]:
    """The newest proposal for each run, unless it or a later one has been applied. Marks them applied."""
    reflections = t.reflections.c
    own = reflections.playbook_id == draft.playbook_id
    query = sa.select(reflections.run_id, reflections.revision, reflections.applied).where(own)
    stored: dict[str, list[Any]] = defaultdict(list)
    for row in select_in(draft.connection, query, reflections.run_id, (proposal.run_id for proposal in proposals)):
        stored[row.run_id].append(row)
    fresh: dict[str, Proposal] = {}
    consumed = []
    for proposal in sorted(proposals, key=lambda proposal: proposal.revision):
        rows = stored[proposal.run_id]
        # A ledger restored from a backup may not know the reflection. Then the run is yet to come again.
        if any(row.revision == proposal.revision and not row.applied for row in rows):
            consumed.append({"run": proposal.run_id, "upto": proposal.revision})
            if not any(row.revision > proposal.revision and row.applied for row in rows):
                fresh[proposal.run_id] = proposal
    if consumed:
        upto = (reflections.run_id == sa.bindparam("run"), reflections.revision <= sa.bindparam("upto"))
        draft.connection.execute(t.reflections.update().where(own, *upto).values(applied=True), consumed)
    return list(fresh.values())


def _known_tasks(draft: Draft, proposals: list[Proposal]) -> set[tuple[str, str]]:
    tasks = defaultdict(set)
    for proposal in proposals:
        for support in proposal.supports:
            tasks[draft.entry_for(support.key, support.lesson).strategy.id].add(proposal.task_key)
    evidence = t.evidence.c
    known = set()
    for strategy_id, keys in tasks.items():
        this = (
            evidence.playbook_id == draft.playbook_id,
            evidence.strategy_id == strategy_id,
            evidence.kind == SUPPORT,
        )
        rows = select_in(
            draft.connection, sa.select(evidence.task_key).where(*this).distinct(), evidence.task_key, keys
        )
        known |= {(strategy_id, row.task_key) for row in rows}
    return known


def _evidence_of(draft: Draft, proposal: Proposal) -> dict[tuple[str, str], Sighting | None]:
    """A sighting for each strategy that the run supports, and None for each that it used."""
    served = {id for id in proposal.served if id in draft.entries}
    found: dict[tuple[str, str], Sighting | None] = {(id, USE): None for id in served}
    for support in proposal.supports:
        lesson = support.lesson
        strategy_id = draft.entry_for(support.key, lesson).strategy.id
        # Feedback that repeats a rule which the run was served is an echo. An error that recurs is real.
        if lesson.source != "feedback" or strategy_id not in served:
            found[strategy_id, SUPPORT] = Sighting(
                run_id=proposal.run_id,
                task_key=proposal.task_key,
                source=lesson.source,
                tool=lesson.tool,
                facts=lesson.facts,
                context=proposal.context,
                at=proposal.at,
            )
    return found
