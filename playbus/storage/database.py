"""Connections and transactions, alike on SQLite and PostgreSQL."""

import shutil
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy import exc

from playbus.errors import SettingsError, UnavailableError, first_line

T = TypeVar("T")

# Below both databases' limits on parameters, with room for two columns.
_CHUNK = 5000
_SQLITE_WAIT_SECONDS = 30
# A process that freezes inside a transaction would otherwise hold its locks for as long as it is frozen.
# They are set in each transaction, since a pooler such as PgBouncer hands the session on to other clients.
_POSTGRES_LIMITS = "SET LOCAL idle_in_transaction_session_timeout = '20s'; SET LOCAL lock_timeout = '30s'"
_POSTGRES_DISK_FULL = "53100"
# PostgreSQL does not tell how much room it has, so its disk counts as full for this long after it has said so.
_FULL_SECONDS = 30
# With less than this, one batch and its journal may not fit.
_MIN_ROOM_BYTES = 10_000_000


class Database:
    """The ledger's SQLite file or PostgreSQL database. Trouble in reaching it is raised as UnavailableError."""

    def __init__(self, where: str | Path) -> None:
        try:
            parsed = sa.URL.create("sqlite", database=str(where)) if isinstance(where, Path) else sa.make_url(where)
        except (exc.ArgumentError, ValueError):
            raise SettingsError("PLAYBUS_DATABASE_URL: expected postgresql://user:password@host/name") from None
        backend = parsed.get_backend_name()
        self.is_sqlite = backend == "sqlite"
        if backend not in ("sqlite", "postgres", "postgresql") or (self.is_sqlite and not parsed.database):
            raise SettingsError("PLAYBUS_DATABASE_URL: the ledger is a PostgreSQL database or an SQLite file")
        self.file = Path(parsed.database or "") if self.is_sqlite else None
        self.name = str(self.file or parsed.set(query={}).render_as_string(hide_password=True))
        self._engine = _sqlite(parsed) if self.is_sqlite else _postgres(parsed)
        self._full_until = 0.0

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A transaction for reading, in which every statement sees the same state."""
        with self._errors(), self._engine.connect() as connection:
            if self.is_sqlite:
                connection.connection.cursor().execute("BEGIN")  # on the driver itself, which is much quicker
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
                connection.exec_driver_sql(_POSTGRES_LIMITS)
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction that commits at the end of the block, unless the block raises."""
        with self._errors(), self._engine.begin() as connection:
            if self.is_sqlite:
                # Taking the lock late would fail at once, instead of waiting, if another writer came between.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.exec_driver_sql(_POSTGRES_LIMITS)
            yield connection

    def check_room(self) -> None:
        """Raise UnavailableError if the database's disk is full."""
        if self.file:
            check_room_in(self.file.parent)
        elif time.monotonic() < self._full_until:
            raise UnavailableError(f"the disk of the ledger at {self.name} is full")

    def wipe(self) -> bool:
        """Rewrite an SQLite file, and empty its journal, so that nothing deleted is left. False if a reader was busy.

        PostgreSQL does the like when it vacuums.
        """
        if not self.is_sqlite:
            return True
        with self._errors(), self._engine.connect() as connection:
            connection.exec_driver_sql("VACUUM")
            return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        """Tell trouble with the database, which is waited out, from trouble with one event."""
        try:
            yield
        except (exc.DataError, exc.IntegrityError):
            raise
        except (exc.DBAPIError, exc.TimeoutError, sqlite3.DatabaseError) as error:
            cause = getattr(error, "orig", None) or error
            if getattr(cause, "sqlstate", None) == _POSTGRES_DISK_FULL:
                self._full_until = time.monotonic() + _FULL_SECONDS
            raise UnavailableError(f"cannot use the ledger at {self.name}: {first_line(cause)}") from error


def check_room_in(folder: Path) -> None:
    """Raise UnavailableError if a folder's disk is too full for an SQLite file in it to grow."""
    try:
        free = shutil.disk_usage(folder).free
    except OSError as error:
        raise UnavailableError(f"cannot use {folder}: {error.strerror}") from None
    if free < _MIN_ROOM_BYTES:
        raise UnavailableError(f"the disk of {folder} is full: {free // 10**6} MB are free")


def _sqlite(url: sa.URL) -> sa.Engine:
    # Each connection has a cache of pages. Taking the one that was used last keeps few of them filled.
    engine = sa.create_engine(
        url,
        hide_parameters=True,
        pool_use_lifo=True,
        connect_args={"timeout": _SQLITE_WAIT_SECONDS, "isolation_level": None},
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")

    return engine


def _postgres(url: sa.URL) -> sa.Engine:
    defaults = {"connect_timeout": "5", "keepalives_idle": "20", "tcp_user_timeout": "30000", "client_encoding": "utf8"}
    url = url.set(drivername="postgresql+psycopg", query={**defaults, **url.query})
    # No statement is prepared: behind a pooler, the next transaction may run in a session that does not know it.
    return sa.create_engine(url, hide_parameters=True, pool_pre_ping=True, connect_args={"prepare_threshold": None})


def chunks(items: Iterable[T], size: int = _CHUNK) -> Iterator[list[T]]:
    iterator = iter(items)
    while chunk := list(islice(iterator, size)):
        yield chunk


def select_in(connection: sa.Connection, query: sa.Select[Any], column: Any, values: Iterable[Any]) -> list[Any]:
    """The rows of `query` whose `column` is among any number of values."""
    return [row for chunk in chunks(sorted(set(values))) for row in connection.execute(query.where(column.in_(chunk)))]


def insert_missing(connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert the rows whose keys are not there yet."""
    if rows:
        connection.execute(insert_into(connection, table).on_conflict_do_nothing(), rows)


def upsert(connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert rows, or update those whose primary keys are there."""
    if rows:
        insert, keys = insert_into(connection, table), [column.name for column in table.primary_key]
        update = {name: insert.excluded[name] for name in rows[0] if name not in keys}
        connection.execute(insert.on_conflict_do_update(index_elements=keys, set_=update), rows)


def insert_into(connection: sa.Connection, table: sa.Table) -> Any:
    """An INSERT in the connection's dialect, which can take an ON CONFLICT clause."""
    if connection.dialect.name == "sqlite":
        from sqlalchemy.dialects import sqlite

        return sqlite.insert(table)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)
