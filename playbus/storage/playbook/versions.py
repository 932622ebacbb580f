"""Read strategies: as they stand, and as each version holds them."""

import json
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from playbus.core.playbook.entry import Entry, number_of
from playbus.core.playbook.older_documents import upgraded
from playbus.core.playbook.proposals import TEXT_KEY
from playbus.errors import NotFoundError
from playbus.schemas.playbooks import EMPTY_DIGEST, Document, Playbook, Strategy, Version
from playbus.storage import tables as t
from playbus.storage.database import Database, select_in, upsert
from playbus.storage.intake.arrivals import hold_against_deletion
from playbus.storage.playbook.draft import as_entry
from playbus.storage.playbook.evidence import SUPPORT

_DIGEST = sa.select(t.versions.c.digest).where(
    t.versions.c.playbook_id == sa.bindparam("playbook"), t.versions.c.version == sa.bindparam("version")
)


class Strategies:
    """Reads the rules as they stand now, which may hold evidence that is newer than the last version."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self, playbook_id: str, *, status: str | None = None, after_revision: int = -1) -> list[Strategy]:
        query = self._query(playbook_id).where(t.strategies.c.revision > after_revision)
        with self._database.read() as connection:
            return _parse(connection.execute(query.where(t.strategies.c.status == status) if status else query))

    def among(self, playbook_id: str, ids: Iterable[str]) -> list[Strategy]:
        with self._database.read() as connection:
            return _parse(select_in(connection, self._query(playbook_id), t.strategies.c.id, ids))

    def supported_by(self, playbook_id: str, run_id: str) -> list[Strategy]:
        evidence = t.evidence.c
        taught = (evidence.playbook_id == playbook_id, evidence.run_id == run_id, evidence.kind == SUPPORT)
        query = self._query(playbook_id).where(t.strategies.c.id.in_(sa.select(evidence.strategy_id).where(*taught)))
        with self._database.read() as connection:
            return _parse(connection.execute(query))

    def supporting_runs(self, playbook_id: str) -> dict[str, set[str]]:
        own = (t.evidence.c.playbook_id == playbook_id, t.evidence.c.kind == SUPPORT)
        found: dict[str, set[str]] = {}
        with self._database.read() as connection:
            for row in connection.execute(sa.select(t.evidence.c.strategy_id, t.evidence.c.run_id).where(*own)):
                found.setdefault(row.strategy_id, set()).add(row.run_id)
        return found

    def entries(self, playbook_id: str, *, unjudged: bool = False, key: str | None = None) -> list[Entry]:
        """Rules with their evidence, oldest first: all, those that await the judge, or the one with this key."""
        query = sa.select(t.strategies).where(t.strategies.c.playbook_id == playbook_id)
        query = query.where(~t.strategies.c.judged) if unjudged else query
        with self._database.read() as connection:
            rows = connection.execute(query.where(t.strategies.c.key == key) if key else query)
            return sorted(map(as_entry, rows), key=lambda entry: number_of(entry.strategy.id))

    def with_text(self, playbook_id: str, key: str) -> list[Entry]:
        """The rules whose key, or whose text's key, is this one."""
        rules = t.strategies.c
        query = sa.select(t.strategies).where(rules.playbook_id == playbook_id)
        with self._database.read() as connection:
            found = (connection.execute(query.where(column == key)) for column in (rules.key, rules.text_key))
            return list({row.id: as_entry(row) for rows in found for row in rows}.values())

    def unchecked(self, playbook_id: str, limit: int) -> list[Entry]:
        """Rules whose conflicts the judge has yet to look for.

        They are those of the latest such write alone: its writer may be waiting, and should not wait for others'.
        """
        rules = t.strategies.c
        waiting = (rules.playbook_id == playbook_id, rules.unchecked.is_not(None))
        latest = sa.select(rules.revision).where(*waiting).order_by(rules.revision.desc()).limit(1).correlate(None)
        query = sa.select(t.strategies).where(*waiting, rules.revision == latest.scalar_subquery())
        with self._database.read() as connection:
            return list(map(as_entry, connection.execute(query.order_by(rules.id).limit(limit))))

    def entries_among(self, playbook_id: str, ids: Iterable[str]) -> list[Entry]:
        query = sa.select(t.strategies).where(t.strategies.c.playbook_id == playbook_id)
        with self._database.read() as connection:
            return [as_entry(row) for row in select_in(connection, query, t.strategies.c.id, ids)]

    def unjudged(self) -> dict[str, int]:
        """How many rules await the judge, by playbook."""
        query = sa.select(t.strategies.c.playbook_id, sa.func.count()).where(~t.strategies.c.judged)
        with self._database.read() as connection:
            return {row[0]: row[1] for row in connection.execute(query.group_by(t.strategies.c.playbook_id))}

    def count(self, playbook_id: str) -> int:
        query = self._query(playbook_id).with_only_columns(sa.func.count(t.strategies.c.id))
        with self._database.read() as connection:
            return connection.scalar(query) or 0

    def any_without_signature(self, playbook_id: str) -> bool:
        query = self._query(playbook_id).where(t.strategies.c.key.startswith(TEXT_KEY)).limit(1)
        with self._database.read() as connection:
            return connection.scalar(query) is not None

    def merged_into(self, playbook_id: str, strategy_id: str) -> list[Strategy]:
        with self._database.read() as connection:
            return _parse(connection.execute(self._query(playbook_id).where(t.strategies.c.merged_into == strategy_id)))

    def runs_behind(self, playbook_id: str, strategy_id: str, limit: int) -> list[str]:
        evidence = t.evidence.c
        own = (evidence.playbook_id == playbook_id, evidence.strategy_id == strategy_id, evidence.kind == SUPPORT)
        with self._database.read() as connection:
            query = sa.select(evidence.run_id).where(*own).distinct().order_by(evidence.run_id).limit(limit)
            return list(connection.scalars(query))

    @staticmethod
    def _query(playbook_id: str) -> sa.Select[Any]:
        return sa.select(t.strategies.c.body).where(t.strategies.c.playbook_id == playbook_id, t.strategies.c.present)


def _parse(rows: Iterable[Any]) -> list[Strategy]:
    return sorted((Strategy.model_validate_json(row.body) for row in rows), key=lambda strategy: strategy.id)


class VersionHistory:
    def __init__(self, database: Database) -> None:
        self._database = database

    def history(self, playbook_id: str, limit: int | None = None) -> list[Version]:
        """A playbook's versions, newest first."""
        query = sa.select(t.versions).where(t.versions.c.playbook_id == playbook_id)
        with self._database.read() as connection:
            rows = connection.execute(query.order_by(t.versions.c.version.desc()).limit(limit))
            return [Version.model_validate(row._mapping) for row in rows]

    def digest(self, playbook_id: str, version: int) -> str | None:
        """The digest that a version has now, which an erasure changes. None if there is no such version."""
        with self._database.read() as connection:
            return _stored_digest(connection, playbook_id, version)

    def after(self, playbook_id: str, version: int) -> int:
        """The version that follows this one, or 0. A restore, or dropping old ones, leaves gaps."""
        later = (t.versions.c.playbook_id == playbook_id, t.versions.c.version > version)
        with self._database.read() as connection:
            return connection.scalar(sa.select(sa.func.min(t.versions.c.version)).where(*later)) or 0

    def snapshot(self, playbook: Playbook, version: int) -> tuple[str, list[Document]]:
        """The digest and the strategies of a version. Version 0 is the empty playbook."""
        with self._database.read() as connection:
            digest = _digest(connection, playbook, version)
            return digest, _documents(
                connection, playbook.id, t.history.c.since <= version, t.history.c.until > version
            )

    def change(self, playbook: Playbook, version: int) -> tuple[str, list[Document], list[str]]:
        """The digest of a version, the strategies that it adds or changes, and the ids that it removes."""
        with self._database.read() as connection:
            digest = _digest(connection, playbook, version)
            new = _documents(connection, playbook.id, t.history.c.since == version)
            old = _documents(connection, playbook.id, t.history.c.until == version)
        return digest, new, sorted({document["id"] for document in old} - {document["id"] for document in new})

    def of_strategy(self, playbook_id: str, strategy_id: str) -> list[tuple[Version, Strategy]]:
        """Each version in which it changed, oldest first."""
        history, versions = t.history.c, t.versions.c
        joined = (versions.playbook_id == history.playbook_id) & (versions.version == history.since)
        query = sa.select(t.versions, history.body).join(t.history, joined).order_by(versions.version)
        with self._database.read() as connection:
            rows = connection.execute(
                query.where(history.playbook_id == playbook_id, history.strategy_id == strategy_id)
            )
            return [(Version.model_validate(row._mapping), upgraded(json.loads(row.body))) for row in rows]

    def labels(self, playbook_id: str) -> dict[str, int]:
        with self._database.read() as connection:
            rows = connection.execute(sa.select(t.labels).where(t.labels.c.playbook_id == playbook_id))
            return {row.label: row.version for row in sorted(rows, key=lambda row: row.label)}

    def move_label(self, playbook: Playbook, label: str, version: int) -> None:
        with self._database.write() as connection:
            if not hold_against_deletion(connection, playbook.id):
                raise NotFoundError(f"playbook {playbook.name} was deleted")
            _digest(connection, playbook, version)
            upsert(connection, t.labels, [{"playbook_id": playbook.id, "label": label, "version": version}])
            connection.execute(
                t.outbox.insert().values(playbook_id=playbook.id, kind="label", version=version, label=label)
            )


def _digest(connection: sa.Connection, playbook: Playbook, version: int) -> str:
    if version == 0:
        return EMPTY_DIGEST
    digest = _stored_digest(connection, playbook.id, version)
    if digest is None and 0 < version < playbook.version:
        before = (t.versions.c.playbook_id == playbook.id, t.versions.c.version < version)
        earlier = sa.select(sa.func.max(t.versions.c.version)).where(*before)
        raise NotFoundError(
            f"playbook {playbook.name} has no version {version} any more; the last before it is "
            f"{connection.scalar(earlier) or 0}. Versions that only moved counts are dropped after PLAYBUS_HISTORY_DAYS"
        )
    if digest is None:
        raise NotFoundError(f"playbook {playbook.name} has no version {version}; its latest is {playbook.version}")
    return digest


def _stored_digest(connection: sa.Connection, playbook_id: str, version: int) -> str | None:
    if not 0 < version < t.STILL_CURRENT:
        return None
    digest: str | None = connection.scalar(_DIGEST, {"playbook": playbook_id, "version": version})
    return digest


def _documents(connection: sa.Connection, playbook_id: str, *conditions: Any) -> list[Document]:
    bodies = connection.scalars(sa.select(t.history.c.body).where(t.history.c.playbook_id == playbook_id, *conditions))
    return sorted(map(json.loads, bodies), key=lambda document: document["id"])
