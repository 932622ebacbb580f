"""Which playbooks exist, and the tombstones of those that did."""

import uuid
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from playbus.schemas.base import hash_of, now
from playbus.schemas.playbooks import EMPTY_DIGEST, Playbook, Policy
from playbus.storage import tables as t
from playbus.storage.database import Database, insert_missing

_OWNED = (t.runs, t.outcomes, t.reflections, t.strategies, t.evidence, t.versions, t.history, t.labels, t.vectors)


@dataclass(frozen=True)
class Names:
    """Every playbook that has borne one name."""

    live_id: str | None
    deleted_id: str | None
    deleted_at: datetime | None


def as_playbook(row: Any) -> Playbook:
    return Playbook.model_validate({**row._mapping, "policy": Policy.model_validate_json(row.policy)})


class Playbooks:
    def __init__(self, database: Database) -> None:
        self._database = database

    def find(self, tenant_id: str, reference: str) -> Playbook | None:
        """By id, or else by name."""
        found = self._select(
            t.playbooks.c.tenant_id == tenant_id, (t.playbooks.c.id == reference) | (t.playbooks.c.name == reference)
        )
        return min(found, key=lambda playbook: playbook.id != reference, default=None)

    def get(self, playbook_id: str) -> Playbook | None:
        return next(iter(self._select(t.playbooks.c.id == playbook_id)), None)

    def all(self, tenant_id: str | None = None) -> list[Playbook]:
        return self._select(*([t.playbooks.c.tenant_id == tenant_id] if tenant_id else []))

    def identify(self, playbook_id: str) -> tuple[str, str, bool] | None:
        """Tenant, name and whether it is deleted."""
        with self._database.read() as connection:
            row = connection.execute(sa.select(t.playbooks).where(t.playbooks.c.id == playbook_id)).first()
        return (row.tenant_id, row.name, row.deleted_at is not None) if row else None

    def names(self, tenant_id: str, name: str) -> Names:
        query = sa.select(t.playbooks).where(t.playbooks.c.tenant_id == tenant_id, t.playbooks.c.name == name)
        with self._database.read() as connection:
            rows = connection.execute(query).all()
        last = max((row for row in rows if row.deleted_at), key=lambda row: row.deleted_at, default=None)
        live_id = next((row.id for row in rows if not row.deleted_at), None)
        return Names(live_id, last.id if last else None, last.deleted_at if last else None)

    def create(self, tenant_id: str, name: str, *, after: str | None) -> None:
        """Create it unless it exists. `after` is the last tombstone that the caller saw.

        A caller that has missed a deletion creates nothing, so a stalled worker cannot undo one.
        """
        # Callers that saw the same tombstone mint the same id, and all but the first of them collide.
        with self._database.write() as connection:
            salt = connection.scalar(sa.select(t.facts.c.value).where(t.facts.c.name == "ledger_id"))
            row = {
                "id": str(uuid.UUID(hash_of(salt, tenant_id, name, after))),
                "tenant_id": tenant_id,
                "name": name,
                "live_key": hash_of(tenant_id, name),
                "policy": Policy().model_dump_json(),
                "version": 0,
                "digest": EMPTY_DIGEST,
                "revision": 0,
                "next_number": 1,
                "dropped": 0,
                "created_at": now(),
                "updated_at": now(),
            }
            insert_missing(connection, t.playbooks, [row])

    def delete(self, playbook_id: str) -> bool:
        """Erase all that it holds, and leave a tombstone."""
        this = t.playbooks.c.id == playbook_id
        with self._database.write() as connection:
            row = connection.execute(sa.select(t.playbooks).where(this).with_for_update()).first()
            if row is None or row.deleted_at:
                return False
            for table in (*_OWNED, t.jobs, t.topics, t.pairs, t.outbox):
                connection.execute(table.delete().where(table.c.playbook_id == playbook_id))
            letters = t.dead_letters.c
            by_name = (letters.tenant_id == row.tenant_id) & (letters.playbook == row.name)
            connection.execute(t.dead_letters.delete().where((letters.playbook_id == playbook_id) | by_name))
            connection.execute(
                t.playbooks.update().where(this).values(deleted_at=now(), live_key=None, unsealed_since=None)
            )
            connection.execute(
                t.outbox.insert().values(playbook_id=playbook_id, kind="deleted", version=row.version + 1)
            )
        return True

    def deleted_ids(self) -> list[str]:
        with self._database.read() as connection:
            return list(connection.scalars(sa.select(t.playbooks.c.id).where(t.playbooks.c.deleted_at.is_not(None))))

    def dropped(self) -> int:
        with self._database.read() as connection:
            return int(connection.scalar(sa.select(sa.func.sum(t.playbooks.c.dropped))) or 0)

    def _select(self, *conditions: Any) -> list[Playbook]:
        query = sa.select(t.playbooks).where(t.playbooks.c.deleted_at.is_(None), *conditions)
        with self._database.read() as connection:
            return sorted(map(as_playbook, connection.execute(query)), key=lambda playbook: playbook.name)
