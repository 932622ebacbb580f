"""A durable queue in SQLite: the embedded bus, and the spool of runs on their way to a server or to Kafka."""

import json
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

from playbus.errors import SettingsError, UnavailableError
from playbus.schemas.messages import CONSUMES, Message, Stage, Topic

_FORMAT = 1
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT, topic TEXT NOT NULL, key TEXT NOT NULL, headers TEXT NOT NULL,
    at TEXT NOT NULL, value BLOB
);
CREATE INDEX messages_topic ON messages (topic, id);
PRAGMA user_version = {_FORMAT};
COMMIT;
"""
_MAX_BATCH_BYTES = 2_000_000


class Queue:
    """Messages by topic, in one SQLite file.

    Any number of processes may send. Only one at a time takes from a topic, under a lock that ends with its process.
    """

    def __init__(self, file: Path) -> None:
        self._file = file
        self._mutex = threading.Lock()
        with self._errors(), closing(_lock(f"{file}.lock", 30)):
            self._db = sqlite3.connect(file, timeout=30, isolation_level=None, check_same_thread=False)
            self._db.execute("PRAGMA synchronous = FULL")
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            if version == 0:
                self._db.executescript(_SCHEMA)
        if version > _FORMAT:
            self._db.close()
            raise SettingsError(f"{file} has format {version}, newer than this release's {_FORMAT}; upgrade Playbus")

    def send(self, messages: Sequence[Message]) -> None:
        """Queue the messages that a worker consumes.

        Events for subscribers and dead letters are left out: without Kafka, they are read from the ledger.
        """
        rows = [
            (message.topic, message.key, json.dumps(message.headers), message.at.isoformat(), message.value)
            for message in messages
            if message.topic in CONSUMES.values()
        ]
        self._write("INSERT INTO messages (topic, key, headers, at, value) VALUES (?, ?, ?, ?, ?)", rows)

    @contextmanager
    def take(self, topic: Topic, limit: int) -> Iterator[list[Message]]:
        """The oldest messages, which stay queued until `ack`. There are none while another process has the topic."""
        if not self._read(topic, 1):
            yield []
            return
        try:
            with self._errors():
                lock = _lock(f"{self._file}.{topic}.lock", 0)
        except UnavailableError as error:
            if getattr(error.__cause__, "sqlite_errorname", "") != "SQLITE_BUSY":
                raise
            yield []
            return
        with closing(lock):
            yield self._read(topic, limit)

    def ack(self, batch: Sequence[Message]) -> None:
        self._write("DELETE FROM messages WHERE id = ?", [(message.position.rpartition(":")[2],) for message in batch])

    def remove(self, is_unwanted: Callable[[Message], bool]) -> list[str]:
        """Delete the waiting messages of this kind, in any topic, and return their keys."""
        with self._mutex, self._errors():
            rows = self._db.execute("SELECT topic, id, key, headers, at, value FROM messages")
            found = [(m.position, m.key) for topic, *row in rows if is_unwanted(m := _message(Topic(topic), *row))]
        self._write("DELETE FROM messages WHERE id = ?", [(position.rpartition(":")[2],) for position, _ in found])
        return [key for _, key in found]

    def wipe(self) -> bool:
        """Rewrite the file, and empty its journal, so that no deleted message is left. False if a reader was busy."""
        with self._mutex, self._errors():
            self._db.execute("VACUUM")
            return not self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

    def lag(self) -> dict[Stage, int]:
        with self._mutex, self._errors():
            waiting = dict(self._db.execute("SELECT topic, count(*) FROM messages GROUP BY topic"))
        return {stage: waiting.get(topic, 0) for stage, topic in CONSUMES.items()}

    def mark(self, topic: Topic) -> int:
        """The position of the newest message, for `has_passed`."""
        with self._mutex, self._errors():
            return self._db.execute("SELECT max(id) FROM messages WHERE topic = ?", (topic,)).fetchone()[0] or 0

    def has_passed(self, topic: Topic, mark: int) -> bool:
        with self._mutex, self._errors():
            return not self._db.execute("SELECT 1 FROM messages WHERE topic = ? AND id <= ?", (topic, mark)).fetchone()

    def close(self) -> None:
        with self._mutex:
            self._db.close()

    def _read(self, topic: Topic, limit: int) -> list[Message]:
        query = "SELECT id, key, headers, at, value FROM messages WHERE topic = ? ORDER BY id LIMIT ?"
        batch, size = [], 0
        with self._mutex, self._errors():
            cursor = self._db.execute(query, (topic, limit))
            for row in cursor:
                batch.append(_message(topic, *row))
                size += len(batch[-1].value or b"")
                if size > _MAX_BATCH_BYTES:
                    break
            cursor.close()
        return batch

    def _write(self, statement: str, rows: Sequence[tuple[object, ...]]) -> None:
        if rows:
            with self._mutex, self._errors(), self._db:
                self._db.execute("BEGIN IMMEDIATE")
                self._db.executemany(statement, rows)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise UnavailableError(f"cannot use the queue at {self._file}: {error}") from error


def _message(topic: Topic, id: int, key: str, headers: str, at: str, value: bytes | None) -> Message:
    return Message(topic, key, value, json.loads(headers), f"{topic}:{id}", datetime.fromisoformat(at))


def _lock(file: str, seconds: float) -> sqlite3.Connection:
    """Take a lock that is held until the connection closes or its process dies.

    It is SQLite's own lock, because the light client has no library for file locks.
    """
    lock = sqlite3.connect(file, timeout=seconds, isolation_level=None, check_same_thread=False)
    try:
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN IMMEDIATE")
    except sqlite3.Error:
        lock.close()
        raise
    return lock
