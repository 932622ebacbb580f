"""The strategies that one transaction touches: loaded as needed, changed in memory, saved together."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from playbus.learning.edits import Entry, new_entry, refresh, same_content
from playbus.learning.evidence import Support, Use
from playbus.schemas.events import Lesson
from playbus.schemas.playbooks import Policy, Strategy
from playbus.storage import tables as t
from playbus.storage.database import select_in, upsert


class Draft:
    def __init__(self, connection: sa.Connection, playbook_id: str, next_number: int, now: datetime) -> None:
        self.connection, self.playbook_id, self.next_number, self._now = connection, playbook_id, next_number, now
        self.entries: dict[str, Entry] = {}
        self._ids_by_key: dict[str, str] = {}
        self._rows: dict[str, Any] = {}
        self._query = sa.select(t.strategies).where(t.strategies.c.playbook_id == playbook_id)

    def load(self, *, ids: Iterable[str] = (), keys: Iterable[str] = ()) -> None:
        self._take(select_in(self.connection, self._query, t.strategies.c.id, set(ids) - self.entries.keys()))
        self._take(select_in(self.connection, self._query, t.strategies.c.key, set(keys) - self._ids_by_key.keys()))

    def load_all(self) -> None:
        self._take(self.connection.execute(self._query))

    def entry_for(self, key: str, lesson: Lesson) -> Entry:
        """The strategy with this key, which must have been loaded, or a new one."""
        if key not in self._ids_by_key:
            entry = new_entry(key, self.next_number, lesson.tool, lesson.signature, self._now)
            self.next_number += 1
            self.entries[entry.strategy.id], self._ids_by_key[key] = entry, entry.strategy.id
        return self.entries[self._ids_by_key[key]]

    def save(self, policy: Policy, revision: int) -> tuple[bool, bool]:
        """Returns whether any strategy changed, and whether any changed in more than its evidence.

        Those that did are marked with `revision`, from which the index catches up.
        """
        rows, any_change, any_content = [], False, False
        for id, stale in sorted(self.entries.items()):
            entry, row = refresh(stale, policy), self._rows.get(id)
            before = Strategy.model_validate_json(row.body) if row else None
            appeared = entry.present != (row.present if row else False)
            content = appeared or (entry.present and not (before and same_content(before, entry.strategy)))
            changed = content or (entry.present and before != entry.strategy)
            strategy = entry.strategy.model_copy(update={"updated_at": self._now}) if changed else entry.strategy
            values = {
                "playbook_id": self.playbook_id,
                "id": id,
                "key": entry.key,
                "status": strategy.status,
                "body": strategy.model_dump_json(),
                "support": entry.support.model_dump_json(),
                "use": entry.use.model_dump_json(),
                "text_fixed": entry.text_fixed,
                "status_fixed": entry.status_fixed,
                "present": entry.present,
                "unsealed": changed or bool(row and row.unsealed),
                "revision": row.revision if row and not content else revision,
            }
            if not row or values != dict(row._mapping):
                rows.append(values)
            any_change, any_content = any_change or changed, any_content or content
        upsert(self.connection, t.strategies, rows)
        return any_change, any_content

    def _take(self, rows: Iterable[Any]) -> None:
        for row in rows:
            if row.id not in self.entries:
                self._rows[row.id], self._ids_by_key[row.key] = row, row.id
                self.entries[row.id] = Entry(
                    row.key,
                    Strategy.model_validate_json(row.body),
                    Support.model_validate_json(row.support),
                    Use.model_validate_json(row.use),
                    row.text_fixed,
                    row.status_fixed,
                    row.present,
                )
