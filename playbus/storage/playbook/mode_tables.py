"""The tables of failure modes."""

import sqlalchemy as sa

from playbus.storage.tables import UtcTime, column, key, metadata

modes = sa.Table(
    "playbus_modes",
    metadata,
    key("playbook_id"),
    key("id"),
    column("title"),
    column("description"),
    column("family"),
    column("written_at_tasks", sa.Integer),  # how many tasks it had when its rules were last written
    column("note"),
    column("signature", null=True),
    column("merged_into", null=True),
    column("dismissed_at", UtcTime, null=True),
    # How many of its runs and tasks were dropped as old.
    sa.Column("folded_runs", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("folded_tasks", sa.BigInteger, nullable=False, server_default="0"),
    # How many of its runs failed although they were served one of its rules: now, and when those were last written.
    sa.Column("relapses", sa.Integer, nullable=False, server_default="0"),
    sa.Column("written_at_relapses", sa.Integer, nullable=False, server_default="0"),
)
# The fields of a `WritingHistory`, in their order.
WRITING_HISTORY = (modes.c.written_at_tasks, modes.c.written_at_relapses, modes.c.relapses)

# A run comes to a mode by its diagnosis, and then has a `finding`; or by a signature, whose mode's id is the `origin`.
# A diagnosis without a `mode_id` waits to be grouped.
mode_runs = sa.Table(
    "playbus_mode_runs",
    metadata,
    key("playbook_id"),
    key("run_id"),
    key("origin"),
    column("task_key"),
    column("mode_id", null=True),
    column("finding", null=True),
    sa.Index("playbus_mode_runs_mode", "playbook_id", "mode_id", "task_key"),
)
BY_DIAGNOSIS = "diagnosis"

# The rules that a mode's runs support. `facts` are what each run gives the rule: its text, if it was written here.
mode_rules = sa.Table(
    "playbus_mode_rules", metadata, key("playbook_id"), key("mode_id"), key("strategy_id"), column("facts")
)

# Rules that failed a trial and so never entered the playbook, by the key of their text. The writer is shown them.
rejected_rules = sa.Table(
    "playbus_rejected_rules", metadata, key("playbook_id"), key("key"), column("text"), column("reason")
)
