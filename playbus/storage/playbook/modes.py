"""Read failure modes, their diagnoses and their rules."""

from collections.abc import Iterable, Mapping

import sqlalchemy as sa

from playbus.core.playbook.proposals import signature_key, text_key
from playbus.core.reflection.failure_modes import Finding, WritingHistory
from playbus.schemas.diagnoses import FailureMode
from playbus.schemas.playbooks import Strategy
from playbus.storage import tables as t
from playbus.storage.database import Database, select_in, upsert
from playbus.storage.intake.arrivals import hold_against_deletion
from playbus.storage.playbook.mode_tables import (
    BY_DIAGNOSIS,
    WRITING_HISTORY,
    mode_rules,
    mode_runs,
    modes,
    rejected_rules,
)

_MOST_FINDINGS = 500


class Modes:
    """Reads the failure modes of playbooks. They change only in a commit."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self, playbook_id: str, *, diagnosed: bool = False) -> list[FailureMode]:
        """The modes that have runs, commonest first. With `diagnosed`, not those that heuristics found."""
        return self._select(playbook_id, *([mode_runs.c.origin == BY_DIAGNOSIS] if diagnosed else []))

    def get(self, playbook_id: str, mode_id: str) -> FailureMode | None:
        """A mode, or the one that it was merged into. None if it has no runs."""
        named = modes.alias()
        root = sa.select(sa.func.coalesce(named.c.merged_into, named.c.id))
        root = root.where(named.c.playbook_id == playbook_id, named.c.id == mode_id)
        return next(iter(self._select(playbook_id, modes.c.id == root.scalar_subquery())), None)

    def writing_history(self, playbook_id: str, mode_id: str) -> WritingHistory:
        query = sa.select(*WRITING_HISTORY).where(modes.c.playbook_id == playbook_id, modes.c.id == mode_id)
        with self._database.read() as connection:
            return WritingHistory(*connection.execute(query).first() or ())

    def findings(self, playbook_id: str, mode_id: str | None, limit: int = _MOST_FINDINGS) -> list[Finding]:
        """The diagnoses in a mode, or with None those that wait to be grouped. Those of one task stand together."""
        run = mode_runs.c
        query = sa.select(run.finding).where(run.playbook_id == playbook_id, run.mode_id == mode_id)
        query = query.where(run.origin == BY_DIAGNOSIS).order_by(run.task_key, run.run_id).limit(limit)
        with self._database.read() as connection:
            return [Finding.model_validate_json(body) for body in connection.scalars(query)]

    def of_diagnoses(self, playbook_id: str, run_ids: Iterable[str]) -> dict[str, str]:
        """By run, the id of the mode that its diagnosis is in."""
        run = mode_runs.c
        query = sa.select(run.run_id, run.mode_id).where(run.playbook_id == playbook_id, run.origin == BY_DIAGNOSIS)
        with self._database.read() as connection:
            return {row.run_id: row.mode_id for row in select_in(connection, query, run.run_id, run_ids) if row.mode_id}

    def rule_ids(self, playbook_id: str, mode_id: str) -> list[str]:
        """The rules that were written for a mode or found to cover it. Some may have been merged since."""
        own = (mode_rules.c.playbook_id == playbook_id, mode_rules.c.mode_id == mode_id)
        with self._database.read() as connection:
            return sorted(connection.scalars(sa.select(mode_rules.c.strategy_id).where(*own)))

    def rules(self, playbook_id: str, among: Iterable[str]) -> dict[str, list[Strategy]]:
        """By mode, its rules as they stand: those written for it, and those drawn from its signatures."""
        rule, root, wanted = t.strategies.c, t.strategies.alias().c, set(among)
        signed = sa.select(sa.func.coalesce(modes.c.merged_into, modes.c.id), modes.c.signature)
        signed = signed.where(modes.c.playbook_id == playbook_id, modes.c.signature.is_not(None))
        is_root = (
            root.playbook_id == playbook_id,
            root.id == sa.func.coalesce(rule.merged_into, rule.id),
            root.present,
        )
        roots = sa.select(rule.key, root.body).where(rule.playbook_id == playbook_id, *is_root)
        is_linked = (mode_rules.c.playbook_id == playbook_id, mode_rules.c.strategy_id == rule.id)
        linked = roots.with_only_columns(mode_rules.c.mode_id, root.body).where(*is_linked)
        with self._database.read() as connection:
            keys = {signature_key(signature): id for id, signature in connection.execute(signed) if id in wanted}
            rows = select_in(connection, linked, mode_rules.c.mode_id, wanted)
            rows += [(keys[key], body) for key, body in select_in(connection, roots, rule.key, keys)]
        found: dict[str, list[Strategy]] = {id: [] for id in wanted}
        for id, body in sorted(set(map(tuple, rows))):
            found[id].append(Strategy.model_validate_json(body))
        return found

    def findings_of(self, playbook_id: str, run_ids: Iterable[str]) -> dict[str, Finding]:
        """By run, what its diagnosis brought to a mode."""
        run = mode_runs.c
        query = sa.select(run.run_id, run.finding).where(run.playbook_id == playbook_id, run.origin == BY_DIAGNOSIS)
        with self._database.read() as connection:
            rows = select_in(connection, query, run.run_id, run_ids)
        return {row.run_id: Finding.model_validate_json(row.finding) for row in rows}

    def of_run(self, playbook_id: str, run_id: str) -> list[tuple[FailureMode, str | None]]:
        """The modes that a run is in, each with the signature by which it came there. Its diagnosis's is first."""
        run, origin = mode_runs.c, modes.alias()
        query = sa.select(modes, origin.c.signature.label("came_by")).select_from(mode_runs)
        query = query.join(modes, (modes.c.playbook_id == run.playbook_id) & (modes.c.id == run.mode_id))
        query = query.outerjoin(origin, (origin.c.playbook_id == run.playbook_id) & (origin.c.id == run.origin))
        query = query.where(run.playbook_id == playbook_id, run.run_id == run_id)
        with self._database.read() as connection:
            rows = connection.execute(query.order_by(run.origin != BY_DIAGNOSIS, run.origin))
            return [(FailureMode.model_validate(dict(row._mapping)), row.came_by) for row in rows]

    def rejected(self, playbook_id: str) -> dict[str, str]:
        """The texts of rules that failed a trial, each with the reason."""
        query = sa.select(rejected_rules).where(rejected_rules.c.playbook_id == playbook_id).limit(_MOST_FINDINGS)
        with self._database.read() as connection:
            return {row.text: row.reason for row in connection.execute(query)}

    def remember_rejected(self, playbook_id: str, reasons: Mapping[str, str]) -> None:
        """Keep the texts of rules that failed a trial, so that the writer does not propose them again."""
        by_key = {text_key(text): {"text": text, "reason": reason} for text, reason in reasons.items()}
        rows = [{"playbook_id": playbook_id, "key": key, **by_key[key]} for key in sorted(by_key)]
        with self._database.write() as connection:
            if hold_against_deletion(connection, playbook_id):
                upsert(connection, rejected_rules, rows)

    def _select(self, playbook_id: str, *conditions: sa.ColumnElement[bool]) -> list[FailureMode]:
        joined = (mode_runs.c.playbook_id == modes.c.playbook_id) & (mode_runs.c.mode_id == modes.c.id)
        runs = (modes.c.folded_runs + sa.func.count(mode_runs.c.run_id.distinct())).label("runs")
        tasks = (modes.c.folded_tasks + sa.func.count(mode_runs.c.task_key.distinct())).label("tasks")
        diagnosed = (sa.func.count(mode_runs.c.finding) > 0).label("diagnosed")
        query = sa.select(modes, runs, tasks, diagnosed).join(mode_runs, joined)
        query = query.where(modes.c.playbook_id == playbook_id, *conditions)
        with self._database.read() as connection:
            rows = connection.execute(query.group_by(*modes.c).order_by(runs.desc(), modes.c.id))
            return [FailureMode.model_validate(dict(row._mapping)) for row in rows]
