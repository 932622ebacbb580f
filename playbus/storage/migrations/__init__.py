"""Bring a ledger up to this release. Any number of processes may try at once."""

import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from playbus.errors import SettingsError, UnavailableError
from playbus.storage.database import Database

# Named here, and checked by a test, so that opening a current ledger does not pay for importing Alembic.
HEAD = "0023"
VERSION_TABLE = "playbus_schema_version"

_ADVISORY_LOCK = int.from_bytes(b"playbus")
_ALEMBIC_IS_GLOBAL = threading.Lock()


def migrate(database: Database) -> None:
    with database.read() as connection:
        if _revision(connection) == HEAD:
            return
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    config.set_main_option("recursive_version_locations", "true")  # a folder for each release
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    if database.file:
        _use_wal(database.file)
    with _ALEMBIC_IS_GLOBAL, database.write() as connection:
        if not database.is_sqlite:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
        revision = _revision(connection)
        if revision is not None and revision not in known:
            raise SettingsError(
                f"the ledger at {database.name} has schema {revision}, newer than this release's {HEAD}; "
                "upgrade Playbus"
            )
        config.attributes["connection"] = connection
        command.upgrade(config, HEAD)


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.scalar(sa.select(sa.column("version_num", sa.Text)).select_from(sa.table(VERSION_TABLE)))


def _use_wal(file: Path) -> None:
    """SQLite does not wait for its lock when two processes switch the journal at once, so they take turns."""
    from filelock import FileLock

    try:
        with FileLock(f"{file}.lock"), closing(sqlite3.connect(file, timeout=30)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
    except (sqlite3.Error, OSError) as error:
        raise UnavailableError(f"cannot use the ledger at {file}: {error}") from error
