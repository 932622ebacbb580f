"""Take runs off the agent's hands at once, write them to disk, and from there move them on."""

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from playbus.errors import PlaybusError
from playbus.models.embedder import is_exiting
from playbus.schemas.messages import CONSUMES, Message, Stage, Topic
from playbus.service.parts import Parts
from playbus.streams.loop import LoopThread
from playbus.streams.progress import Progress

# Only reached while the disk refuses writes. Beyond it, the agent's memory matters more than its runs.
_MAX_IN_MEMORY = 50_000
_RETRY_SECONDS = 1

log = logging.getLogger("playbus")


class Emitter:
    """One thread writes to the queue. Another runs the workers on it or, with Kafka, forwards it to the broker."""

    def __init__(self, parts: Parts, *, unflushed: bool = False) -> None:
        self._parts = parts
        self._records: deque[Any] = deque()
        self._wake = threading.Event()
        self._closed = False
        self._warned: set[str] = set()
        self.unflushed = unflushed
        self._progress = Progress(Stage)
        self._loop = LoopThread("playbus-workers")
        self._loop.start(self._move_on())
        self._writer = threading.Thread(target=self._write, name="playbus-emitter", daemon=True)
        self._writer.start()

    def submit(self, record: Any) -> None:
        if len(self._records) >= _MAX_IN_MEMORY:
            self._warn(f"{_MAX_IN_MEMORY:,} runs are waiting in memory; further ones are dropped")
            return
        self._records.append(record)
        self.unflushed = True
        self._wake.set()

    def flush(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        self.unflushed = False
        try:
            done = _wait(lambda: not self._records, deadline) and self._drain(deadline)
        except PlaybusError as error:
            self._warn(str(error))
            done = False
        self.unflushed |= not done
        return done

    def close(self, timeout: float) -> None:
        finished = not self.unflushed or self.flush(timeout)
        self.stop()
        if not finished:
            fate = (
                f"{len(self._records):,} runs are lost"
                if self._records
                else f"runs wait in {self._parts.settings.home}"
            )
            log.warning("Playbus closed before it had finished: %s", fate)

    def stop(self) -> list[Any]:
        """End both threads, once what is in memory is on disk. Returns what the disk would not take."""
        while (left := len(self._records)) and _wait(lambda: len(self._records) < left, time.monotonic() + 3):
            pass
        self._closed = True
        self._wake.set()
        self._writer.join(2)
        self._loop.close()
        return list(self._records)

    def _drain(self, deadline: float) -> bool:
        """Wait for what is queued now, not for what other processes go on adding."""
        settings = self._parts.settings
        if settings.kafka and not (settings.home / self._parts.queue_name).exists():
            return True
        queue = self._parts.queue
        while True:
            # Work that was under way before the queue drained may have put more on it.
            quiet = bool(settings.kafka) or self._is_quiet()
            for topic in CONSUMES.values():
                if not _wait(partial(queue.has_passed, topic, queue.mark(topic)), deadline):
                    return False
            if settings.kafka:
                return True
            if quiet and self._is_quiet():
                self._parts.ledger.commits.seal_all(settings.tenant)
                return True
            if self._progress.chore_trouble or time.monotonic() > deadline:
                return False
            time.sleep(0.05)

    def _is_quiet(self) -> bool:
        """An exit does not wait for the LLM; its jobs stay in the ledger."""
        ledger = self._parts.ledger
        return not (ledger.strategies.unjudged() or (not is_exiting() and ledger.jobs.unpaused()))

    def _write(self) -> None:
        while not self._closed:
            self._wake.wait()
            self._wake.clear()
            while self._records and not self._closed:
                # Records leave memory only once they are stored, which is what `flush` waits for.
                batch = [self._records[i] for i in range(min(len(self._records), self._parts.settings.batch_size))]
                try:
                    self._store([self._message(record) for record in batch])
                except Exception as error:
                    self._warn(f"runs wait in memory: {error}")
                    time.sleep(_RETRY_SECONDS)
                    continue
                for _ in batch:
                    self._records.popleft()

    def _message(self, record: Any) -> Message:
        from playbus.formats.sources import Record
        from playbus.formats.traces import Rejected, read_record
        from playbus.service.emitting import to_message

        tenant = self._parts.settings.tenant
        read = read_record(Record("the SDK", "", record), tenant=tenant, playbook=None)
        if isinstance(read, Rejected):
            self._warn(f"a run goes to dead letters: {read.reason}")
        playbook = record.get("playbook") if isinstance(record, dict) else None
        return to_message(read, tenant, playbook if isinstance(playbook, str) else None, {})

    def _store(self, messages: list[Message]) -> None:
        try:
            self._parts.queue.send(messages)
        except PlaybusError as error:
            if not self._parts.settings.kafka:
                raise
            self._warn(f"runs go straight to Kafka, with no spool for an outage: {error}")
            self._parts.kafka.send(messages)

    async def _move_on(self) -> None:
        while True:
            try:
                await (self._forward() if self._parts.settings.kafka else self._work())
            except Exception as error:
                self._warn(f"runs wait on disk: {error}")
                await asyncio.sleep(_RETRY_SECONDS)

    async def _work(self) -> None:
        from playbus.service.running import run_workers

        await run_workers(self._parts, self._progress, asyncio.Event())

    async def _forward(self) -> None:
        from playbus.streams.kafka_producer import Producer

        producer = Producer(self._parts.settings)
        try:
            while True:
                with self._parts.queue.take(Topic.TRAJECTORIES, self._parts.settings.batch_size) as batch:
                    await producer.send(batch)
                    self._parts.queue.ack(batch)
                await asyncio.sleep(0 if batch else 0.05)
        finally:
            with suppress(asyncio.CancelledError):
                await producer.close()

    def _warn(self, message: str) -> None:
        if message not in self._warned and len(self._warned) < 1000:
            self._warned.add(message)
            log.warning("Playbus: %s", message)


def _wait(condition: Callable[[], bool], deadline: float) -> bool:
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.01)
    return True
