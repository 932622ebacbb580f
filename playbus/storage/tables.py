"""The ledger's tables. A change here needs a migration; a test compares the two."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa


class UtcTime(sa.TypeDecorator[datetime]):
    """SQLite forgets time zones, and PostgreSQL answers in the session's."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


metadata = sa.MetaData()


def _key(name: str, kind: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def _column(name: str, kind: Any = sa.Text, *, null: bool = False) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=null)


playbooks = sa.Table(
    "playbus_playbooks",
    metadata,
    _key("id"),
    _column("tenant_id"),
    _column("name"),
    _column("live_key", null=True),  # unique among playbooks that are not deleted
    _column("policy"),
    _column("version", sa.Integer),
    _column("digest"),
    _column("revision", sa.Integer),  # the guard: moves with content, not with evidence
    _column("next_number", sa.Integer),
    _column("unsealed_since", UtcTime, null=True),
    _column("evidence_sealed_at", UtcTime, null=True),
    _column("dropped", sa.Integer),  # events that came after its deletion
    _column("created_at", UtcTime),
    _column("updated_at", UtcTime),
    _column("deleted_at", UtcTime, null=True),
    sa.Index("playbus_playbooks_live", "live_key", unique=True),
    sa.Index("playbus_playbooks_name", "tenant_id", "name"),
)

# A row without a body holds the place of a run whose outcome came first or, with a hash, of one that is forgotten.
runs = sa.Table(
    "playbus_runs",
    metadata,
    _key("playbook_id"),
    _key("id"),
    _column("content_hash", null=True),
    _column("body", null=True),
    _column("pruned", sa.Boolean),
    _column("late_outcome", null=True),
    _column("status"),
    _column("was_served", sa.Boolean),
    _column("task_key", null=True),
    _column("agent_id", null=True),
    _column("revision", sa.Integer),  # moves when the run arrives and when its outcome changes
    _column("received_at", UtcTime),
    sa.Index("playbus_runs_totals", "playbook_id", "status", "was_served", "revision"),
    sa.Index("playbus_runs_age", "pruned", "received_at"),
    sa.Index("playbus_runs_id", "id"),
    sa.Index("playbus_runs_task", "playbook_id", "task_key", "status"),
)

outcomes = sa.Table(
    "playbus_outcomes",
    metadata,
    _key("playbook_id"),
    _key("run_id"),
    _key("content_hash"),
    _column("at", UtcTime),
)

reflections = sa.Table(
    "playbus_reflections",
    metadata,
    _key("playbook_id"),
    _key("run_id"),
    _key("revision", sa.Integer),
    _column("body"),
    _column("unexplained", sa.Boolean),
    _column("remark", null=True),  # why the curator did not do all that its LLM proposed
    _column("applied", sa.Boolean),  # set in the transaction that stores its effects
    sa.Index("playbus_reflections_open", "applied", "playbook_id"),
)

receipts = sa.Table(
    "playbus_receipts",
    metadata,
    _key("batch_id"),
    _key("position", sa.Integer),
    _column("result"),
    _column("playbook_id", null=True),
    _column("run_id", null=True),
    _column("detail", null=True),
    _column("created_at", UtcTime),
)

# The working state. Versions of it are in `history`.
strategies = sa.Table(
    "playbus_strategies",
    metadata,
    _key("playbook_id"),
    _key("id"),
    _column("key"),
    _column("status"),
    _column("body"),
    _column("support"),
    _column("use"),
    _column("text_fixed", sa.Boolean),
    _column("status_fixed", sa.Boolean),
    _column("stated", sa.Boolean),
    _column("judged", sa.Boolean),
    _column("merged_into", null=True),
    _column("shelved", null=True),
    _column("last_seen", UtcTime, null=True),
    _column("present", sa.Boolean),
    _column("unsealed", sa.Boolean),
    _column("revision", sa.Integer),
    sa.Index("playbus_strategies_key", "playbook_id", "key", unique=True),
    sa.Index("playbus_strategies_judged", "judged", "playbook_id"),
    sa.Index("playbus_strategies_merged", "playbook_id", "merged_into"),
    sa.Index("playbus_strategies_unsealed", "playbook_id", "unsealed"),
    sa.Index("playbus_strategies_revision", "playbook_id", "revision"),
)

# `kind` is `support`, with a sighting as its body, or `use`, with the run's outcome. It came to the
# strategy `origin_id`, and counts for `strategy_id`, which is another after a merge.
evidence = sa.Table(
    "playbus_evidence",
    metadata,
    _key("playbook_id"),
    _key("run_id"),
    _key("origin_id"),
    _key("kind"),
    _column("strategy_id"),
    _column("task_key"),
    _column("body"),
    sa.Index("playbus_evidence_strategy", "playbook_id", "strategy_id", "kind", "task_key"),
)

versions = sa.Table(
    "playbus_versions",
    metadata,
    _key("playbook_id"),
    _key("version", sa.Integer),
    _column("digest"),
    _column("reason"),
    _column("added", sa.Integer),
    _column("changed", sa.Integer),
    _column("removed", sa.Integer),
    _column("strategy_count", sa.Integer),
    _column("active_count", sa.Integer),
    _column("created_at", UtcTime),
)

# A strategy as it stood from version `since` up to, and without, version `until`.
history = sa.Table(
    "playbus_history",
    metadata,
    _key("playbook_id"),
    _key("strategy_id"),
    _key("since", sa.Integer),
    _column("until", sa.Integer),
    _column("body"),
    sa.Index("playbus_history_since", "playbook_id", "since"),
    sa.Index("playbus_history_until", "playbook_id", "until", "strategy_id"),
)
STILL_CURRENT = 2**31 - 1

labels = sa.Table("playbus_labels", metadata, _key("playbook_id"), _key("label"), _column("version", sa.Integer))

outbox = sa.Table(
    "playbus_outbox",
    metadata,
    # Never reused, or a stalled publisher could clear a row that it has not sent.
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    _column("playbook_id"),
    _column("kind"),
    _column("version", sa.Integer),
    _column("label", null=True),
    sqlite_autoincrement=True,
)

# Keys ever written to the compacted topic, so that a deletion can erase them all.
snapshot_keys = sa.Table("playbus_snapshot_keys", metadata, _key("playbook_id"), _key("key"))

vectors = sa.Table(
    "playbus_vectors", metadata, _key("playbook_id"), _key("point_id"), _column("vector", sa.LargeBinary)
)

dead_letters = sa.Table(
    "playbus_dead_letters",
    metadata,
    _key("id"),
    _column("stage"),
    _column("source"),
    _column("reason"),
    _column("tenant_id"),
    _column("playbook", null=True),
    _column("playbook_id", null=True),
    _column("run_id", null=True),
    _column("payload"),
    _column("created_at", UtcTime),
    sa.Index("playbus_dead_letters_run", "playbook_id", "run_id"),
)

# A reflection that awaits an LLM, at the reflector or at the curator. `result` is the answer, stored before it is sent.
jobs = sa.Table(
    "playbus_jobs",
    metadata,
    _key("playbook_id"),
    _key("run_id"),
    _key("stage"),
    _column("revision", sa.Integer),
    _column("not_before", UtcTime),
    _column("attempts", sa.Integer),
    _column("claimed_by", null=True),
    _column("paused", null=True),
    _column("result", null=True),
    sa.Index("playbus_jobs_due", "stage", "not_before"),
)

# What an LLM has been asked about, for triage.
topics = sa.Table("playbus_topics", metadata, _key("playbook_id"), _key("topic"), _key("task_key"), _column("run_id"))

spend = sa.Table(
    "playbus_spend",
    metadata,
    _key("playbook_id"),
    _key("day"),
    *(_column(name, sa.BigInteger) for name in ("calls", "tokens", "prompt_tokens", "failed_calls", "fallbacks")),
)

# Verdicts on pairs of texts: a model's, so that it is asked once, or a person's.
pairs = sa.Table("playbus_pairs", metadata, _key("playbook_id"), _key("pair"), _column("relation"))

leases = sa.Table("playbus_leases", metadata, _key("name"), _column("holder"), _column("expires_at", UtcTime))

facts = sa.Table("playbus_facts", metadata, _key("name"), _column("value"))
