"""Change failure modes inside a commit, and keep each rule's support equal to the runs of its modes."""

from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from playbus.core.playbook.evidence import Sighting
from playbus.core.playbook.proposals import text_key
from playbus.core.reflection.failure_modes import (
    Assign,
    EditMode,
    Finding,
    GiveRules,
    MergeModes,
    ModeChange,
    WritingHistory,
    finding_of,
    is_due_for_writing,
    mode_id_of,
)
from playbus.schemas.diagnoses import FAMILIES_WITH_RULES
from playbus.schemas.events import Fact, Proposal
from playbus.schemas.jobs import JobKind
from playbus.schemas.playbooks import Policy
from playbus.storage import tables as t
from playbus.storage.database import chunks, insert_missing, select_in, upsert
from playbus.storage.insights.outlines import forget_outlines, record_outlines
from playbus.storage.jobs.queue import request
from playbus.storage.playbook import evidence
from playbus.storage.playbook.draft import Draft
from playbus.storage.playbook.mode_tables import BY_DIAGNOSIS, WRITING_HISTORY, mode_rules, mode_runs, modes

_FACTS = TypeAdapter(list[Fact])


class ModeChanges:
    """The changes that one transaction makes to a playbook's modes."""

    def __init__(self, draft: Draft, policy: Policy, *, judge: bool) -> None:
        self._draft, self._policy, self._judge = draft, policy, judge
        self._connection, self._playbook_id = draft.connection, draft.playbook_id

    def record(self, proposals: Sequence[Proposal]) -> None:
        """Replace what each run brought to any mode before. Call it after the proposals' evidence is recorded."""
        earlier = self._remove_runs([proposal.run_id for proposal in proposals if proposal.revision > 1])
        record_outlines(self._connection, self._playbook_id, proposals)
        members, opened = [], {}
        merged = self._merged(mode_id_of("signature", fault.signature) for each in proposals for fault in each.faults)
        for proposal in proposals:
            about = {"playbook_id": self._playbook_id, "run_id": proposal.run_id, "task_key": proposal.task_key}
            for fault in proposal.faults:
                id = mode_id_of("signature", fault.signature)
                opened[id] = self._mode_row(id, fault.family, fault.title, "", fault.signature)
                members.append({**about, "origin": id, "mode_id": merged.get(id, id), "finding": None})
            if finding := finding_of(proposal):
                # A run that is diagnosed again stays in its mode, so that no rule drops out of service meanwhile.
                old = earlier.get(proposal.run_id)
                stays = old and Finding.model_validate_json(old.finding).family == finding.family
                place = {"origin": BY_DIAGNOSIS, "mode_id": old.mode_id if old and stays else None}
                members.append({**about, **place, "finding": finding.model_dump_json()})
        insert_missing(self._connection, modes, list(opened.values()))
        insert_missing(self._connection, mode_runs, members)
        if any(member["mode_id"] is None for member in members):
            request(self._connection, self._playbook_id, JobKind.GROUP)
        if left := {row.mode_id for row in earlier.values() if row.mode_id}:
            self._support(left, list(earlier))
            evidence.part_the_unsupported(self._draft, {link.strategy_id for link in self._links(left)})

    def forget(self, run_ids: Sequence[str]) -> None:
        """Take runs out of their modes. A mode that only they gave is erased, since its words came from them."""
        if not run_ids:
            return
        self._remove_runs(run_ids)
        forget_outlines(self._connection, self._playbook_id, run_ids)
        own = modes.c.playbook_id == self._playbook_id
        has_runs = sa.exists().where(
            mode_runs.c.playbook_id == self._playbook_id,
            mode_runs.c.mode_id == sa.func.coalesce(modes.c.merged_into, modes.c.id),
        )
        self._connection.execute(modes.delete().where(own, ~has_runs))
        links = (
            mode_rules.c.playbook_id == self._playbook_id,
            mode_rules.c.mode_id.not_in(sa.select(modes.c.id).where(own)),
        )
        self._connection.execute(mode_rules.delete().where(*links))

    def apply(self, changes: Sequence[ModeChange]) -> None:
        changed, written = set(), set()
        for change in changes:
            match change:
                case Assign():
                    changed |= self._assign(change)
                case MergeModes():
                    changed |= self._merge(change)
                case EditMode():
                    changed |= self._edit(change)
                case GiveRules():
                    written |= self._link(change)
        if changed := changed | written:
            relapses = self._support(changed)
            for id in sorted(changed):
                counts = {"relapses": len(relapses[id])}
                if id in written:
                    counts["written_at_relapses"] = len(relapses[id])
                self._update(id, counts)
            self.request_writing(changed)

    def request_writing(self, mode_ids: Iterable[str] | None = None) -> None:
        """Queue a job for each of these modes, or of all, whose rules are due to be written."""
        joined = (mode_runs.c.playbook_id == modes.c.playbook_id) & (mode_runs.c.mode_id == modes.c.id)
        tasks = modes.c.folded_tasks + sa.func.count(mode_runs.c.task_key.distinct())
        query = sa.select(modes.c.id, tasks.label("tasks"), *WRITING_HISTORY).join(mode_runs, joined)
        query = query.where(modes.c.playbook_id == self._playbook_id, mode_runs.c.origin == BY_DIAGNOSIS)
        query = query.where(modes.c.family.in_(FAMILIES_WITH_RULES), modes.c.dismissed_at.is_(None))
        query = query.group_by(modes.c.id, modes.c.folded_tasks, *WRITING_HISTORY)
        query = query if mode_ids is None else query.where(modes.c.id.in_(sorted(mode_ids)))
        for id, task_count, *history in self._connection.execute(query.order_by(tasks.desc(), modes.c.id)).all():
            if is_due_for_writing(task_count, WritingHistory(*history), self._policy.min_support):
                request(self._connection, self._playbook_id, JobKind.WRITE, id)

    def _assign(self, change: Assign) -> set[str]:
        """Only a diagnosis that still waits is placed, and a mode that would get none is not opened."""
        id, run = self._root(change.mode_id) or change.mode_id, mode_runs.c
        waiting = (run.playbook_id == self._playbook_id, run.run_id.in_(change.run_ids), run.mode_id.is_(None))
        rows = self._connection.execute(sa.select(run.run_id, run.finding).where(*waiting)).all()
        # The run may have been diagnosed again, with another verdict, while the LLM grouped.
        fitting = [row.run_id for row in rows if Finding.model_validate_json(row.finding).family == change.family]
        if not fitting:
            return set()
        self._connection.execute(mode_runs.update().where(*waiting, run.run_id.in_(fitting)).values(mode_id=id))
        insert_missing(self._connection, modes, [self._mode_row(id, change.family, change.title, change.description)])
        return {id}

    def _merge(self, change: MergeModes) -> set[str]:
        old, new = self._root(change.mode_id), self._root(change.into_id)
        if old is None or new is None or old == new:
            return set()
        moved = (modes.c.playbook_id == self._playbook_id, (modes.c.id == old) | (modes.c.merged_into == old))
        own, counts = modes.c.playbook_id == self._playbook_id, (modes.c.folded_runs, modes.c.folded_tasks)
        folded = self._connection.execute(sa.select(*counts).where(own, modes.c.id == old)).one()
        more = {column: column + number for column, number in zip(counts, folded, strict=True)}
        self._connection.execute(modes.update().where(own, modes.c.id == new).values(more))
        self._connection.execute(modes.update().where(*moved).values(merged_into=new))
        runs = (mode_runs.c.playbook_id == self._playbook_id, mode_runs.c.mode_id == old)
        self._connection.execute(mode_runs.update().where(*runs).values(mode_id=new))
        insert_missing(self._connection, mode_rules, [{**link._mapping, "mode_id": new} for link in self._links([old])])
        links = (mode_rules.c.playbook_id == self._playbook_id, mode_rules.c.mode_id == old)
        self._connection.execute(mode_rules.delete().where(*links))
        return {new}

    def _edit(self, change: EditMode) -> set[str]:
        id = self._root(change.mode_id)
        values: dict[str, Any] = {"title": change.title} if change.title else {}
        if change.dismissed is not None:
            values["dismissed_at"] = self._draft.now if change.dismissed else None
        if id is None or not values:
            return set()
        self._update(id, values)
        return {id} if change.dismissed is False else set()

    def _link(self, change: GiveRules) -> set[str]:
        id, draft = self._root(change.mode_id), self._draft
        if id is None:
            return set()
        draft.load(ids=change.covered_by, keys=(text_key(rule.text) for rule in change.rules))
        about = {"playbook_id": self._playbook_id, "mode_id": id}
        for rule in change.rules:
            entry = draft.entry_for(text_key(rule.text), rule.section, None, judged=not self._judge)
            entry.shelved = None
            facts = _FACTS.dump_json(list(rule.facts), exclude_defaults=True).decode()
            upsert(self._connection, mode_rules, [{**about, "strategy_id": entry.strategy.id, "facts": facts}])
        covering = [{**about, "strategy_id": rule_id, "facts": "[]"} for rule_id in change.covered_by]
        insert_missing(self._connection, mode_rules, covering)
        self._update(id, {"written_at_tasks": change.tasks, "note": change.note})
        return {id}

    def _support(self, mode_ids: set[str], run_ids: list[str] | None = None) -> dict[str, set[str]]:
        """Give the rules of these modes the support of their runs: of all, or of those named.

        Returns, by mode, the ids of those runs that are relapses.
        """
        relapses: dict[str, set[str]] = {id: set() for id in mode_ids}
        draft, links, run = self._draft, self._links(mode_ids), mode_runs.c
        draft.load(ids=(link.strategy_id for link in links))
        query = sa.select(run.mode_id, run.finding).where(
            run.playbook_id == self._playbook_id, run.origin == BY_DIAGNOSIS
        )
        query = query.where(run.mode_id.in_({link.mode_id for link in links}))
        found = select_in(self._connection, query, run.run_id, run_ids) if run_ids else self._connection.execute(query)
        members = [(row.mode_id, Finding.model_validate_json(row.finding)) for row in found]
        for link in links:
            root, facts = draft.root_of(link.strategy_id), _FACTS.validate_json(link.facts)
            ids = {"playbook_id": self._playbook_id, "origin_id": link.strategy_id, "strategy_id": root.strategy.id}
            # A run that was served the rule and went the same way all the same is no evidence for it.
            rows = []
            for finding in (finding for mode_id, finding in members if mode_id == link.mode_id):
                if {link.strategy_id, root.strategy.id}.isdisjoint(finding.served):
                    rows.append({**ids, "kind": evidence.SUPPORT, **_evidence_of(finding, facts)})
                elif finding.family != "procedure":
                    relapses[link.mode_id].add(finding.run_id)
            (upsert if facts else insert_missing)(self._connection, t.evidence, rows)
            runs_before = root.support.runs
            evidence.recount(draft, root.strategy.id)
            if root.support.runs > runs_before:
                root.last_seen, root.shelved = draft.now, None
        return relapses

    def _update(self, mode_id: str, values: dict[str, Any]) -> None:
        this = (modes.c.playbook_id == self._playbook_id, modes.c.id == mode_id)
        self._connection.execute(modes.update().where(*this).values(values))

    def _remove_runs(self, run_ids: Sequence[str]) -> dict[str, Any]:
        """Delete the rows of these runs. Returns the ones that held a diagnosis, by run id."""
        removed: dict[str, Any] = {}
        for ids in chunks(sorted(run_ids)):
            theirs = mode_runs.delete().where(mode_runs.c.playbook_id == self._playbook_id, mode_runs.c.run_id.in_(ids))
            removed |= {row.run_id: row for row in self._connection.execute(theirs.returning(mode_runs)) if row.finding}
        return removed

    def _links(self, mode_ids: Iterable[str]) -> list[Any]:
        query = sa.select(mode_rules).where(mode_rules.c.playbook_id == self._playbook_id)
        return select_in(self._connection, query, mode_rules.c.mode_id, mode_ids)

    def _merged(self, mode_ids: Iterable[str]) -> dict[str, str]:
        """For those of these modes that were merged, the one that each leads to."""
        query = sa.select(modes.c.id, modes.c.merged_into)
        query = query.where(modes.c.playbook_id == self._playbook_id, modes.c.merged_into.is_not(None))
        return {row.id: row.merged_into for row in select_in(self._connection, query, modes.c.id, mode_ids)}

    def _root(self, mode_id: str) -> str | None:
        """The mode that this id leads to, if there is one."""
        root = sa.select(sa.func.coalesce(modes.c.merged_into, modes.c.id))
        found: str | None = self._connection.scalar(
            root.where(modes.c.playbook_id == self._playbook_id, modes.c.id == mode_id)
        )
        return found

    def _mode_row(
        self, id: str, family: str, title: str, description: str, signature: str | None = None
    ) -> dict[str, Any]:
        about = {"family": family, "title": title, "description": description, "signature": signature}
        return {"playbook_id": self._playbook_id, "id": id, **about, "written_at_tasks": 0, "note": ""}


def _evidence_of(finding: Finding, facts: list[Fact]) -> dict[str, str]:
    run = {"run_id": finding.run_id, "task_key": finding.task_key}
    sighting = Sighting(**run, source="llm", facts=facts, context=finding.context, at=finding.at)
    return run | {"body": sighting.model_dump_json(exclude_defaults=True)}
