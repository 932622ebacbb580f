"""The entry point of the SDK."""

import atexit
import logging
import multiprocessing
import multiprocessing.util
import os
import threading
import uuid
import weakref
from collections.abc import Mapping
from typing import Any, Self

from playbus.client.emitter import Emitter
from playbus.client.memory import Memory
from playbus.client.recorder import RunRecorder, late_outcome, plain
from playbus.client.subscription import Subscription
from playbus.errors import InputError, SettingsError
from playbus.schemas.playbooks import Snapshot
from playbus.schemas.runs import OutcomeStatus
from playbus.service.parts import Parts
from playbus.settings import Settings

log = logging.getLogger("playbus")

_clients: "weakref.WeakSet[Client]" = weakref.WeakSet()
# What a forked child inherits is never closed: closing the parent's connections from the child would break them.
_inherited: list[object] = []


def connect(
    target: str | os.PathLike[str] | None = None,
    *,
    tenant_id: str | None = None,
    user_id: str | None = None,
    agent_id: str | None = None,
) -> "Client":
    """A client for the data folder `target` (default: PLAYBUS_HOME), and for the servers that the environment names."""
    if target is not None and "://" in os.fspath(target):
        raise SettingsError("connect() takes a folder; name servers with PLAYBUS_KAFKA and PLAYBUS_DATABASE_URL")
    return Client(Settings.load(home=target, tenant=tenant_id), user_id=user_id, agent_id=agent_id)


class Client:
    """Safe to share between threads. Recording and emitting never wait and never raise. Get one from `connect`."""

    def __init__(self, settings: Settings, *, user_id: str | None = None, agent_id: str | None = None) -> None:
        self._settings, self._user_id, self._agent_id = settings, user_id, agent_id
        self._reset()
        _clients.add(self)
        if settings.kafka and (settings.home / self._parts.queue_name).exists():
            self._started()  # an earlier process may have left runs in the spool

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._parts = Parts(self._settings)
        self._emitter: Emitter | None = None
        self._memories: dict[tuple[str, str | None], Memory] = {}
        self._subscriptions: weakref.WeakSet[Subscription] = weakref.WeakSet()

    def run(
        self,
        playbook: str,
        task: str = "",
        *,
        task_id: str | None = None,
        context: Mapping[str, Any] | None = None,
        label: str | None = None,
    ) -> RunRecorder:
        """Start recording a run. Attempts at one task share a `task_id`. With `label`, advice is that version's."""
        run = {"playbook": playbook, "task": task, "task_id": task_id, "context": context}
        run |= {"agent_id": self._agent_id, "user_id": self._user_id}
        self._started()
        return RunRecorder(run, self._submit, lambda: self._recall(playbook, label))

    def emit(self, run: Mapping[str, Any]) -> str:
        """Emit a finished run in the native format. Returns its id, which is minted if it has none."""
        record = plain(run)
        if not isinstance(record, dict):
            record = {"steps": record}  # refused further on, where that becomes a dead letter
        if record.get("type") != "outcome":
            record = {
                "agent_id": self._agent_id,
                "user_id": self._user_id,
                **record,
                "id": record.get("id") or uuid.uuid4().hex,
            }
        self._submit(record)
        return str(record.get("id") or record.get("run_id"))

    def report_outcome(
        self,
        playbook: str,
        run_id: str,
        status: OutcomeStatus,
        *,
        score: float | None = None,
        feedback: str | None = None,
        expected: Any = None,
    ) -> None:
        """Give or change a run's outcome, from any process, before or after the run itself arrives."""
        outcome = {"status": status, "score": score, "feedback": feedback, "expected": expected}
        self._submit(plain(late_outcome(playbook, run_id, outcome)))

    def subscribe(self, playbook: str, *, label: str | None = None, version: int | None = None) -> Subscription:
        """Follow the latest version, the one that `label` names, or one fixed `version`."""
        from playbus.service.following import open_feed

        subscription = Subscription(open_feed(self._parts, playbook, label=label, version=version), once=bool(version))
        self._subscriptions.add(subscription)
        return subscription

    def flush(self, timeout: float = 60) -> bool:
        """Wait until what was emitted has been learned or, with Kafka, has reached the broker. False on a timeout."""
        done = self._started().flush(timeout)
        if done and not self._settings.kafka:
            for memory in list(self._memories.values()):
                memory.refresh()
        return done

    def close(self, timeout: float = 10) -> None:
        """Flush and stop. It is called at exit. What is not through by then stays on disk for the next client."""
        with self._lock:
            emitter, memories, subscriptions, parts = (
                self._emitter,
                self._memories,
                list(self._subscriptions),
                self._parts,
            )
            self._emitter, self._memories, self._parts = None, {}, Parts(self._settings)
        atexit.unregister(self.close)
        if emitter:
            emitter.close(timeout)
        for memory in memories.values():
            memory.close()
        for subscription in subscriptions:
            subscription.close()
        parts.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _started(self) -> Emitter:
        with self._lock:
            if self._emitter is None:
                self._emitter = Emitter(self._parts)
                atexit.register(self.close)
                if multiprocessing.parent_process():  # such a child exits without running atexit
                    multiprocessing.util.Finalize(None, self.close, exitpriority=10)
            return self._emitter

    def _submit(self, record: Any) -> None:
        with self._lock:
            self._started().submit(record)

    def _recall(self, playbook: str, label: str | None) -> Snapshot | None:
        memory = self._memories.get((playbook, label))
        if memory is None:
            try:
                made = Memory(self._parts, playbook, label)
            except InputError as error:
                log.warning("Playbus has no advice: %s", error)
                return None
            memory = self._memories.setdefault((playbook, label), made)
            if memory is not made:
                made.close()
        return memory.current()


def _after_fork() -> None:
    for client in list(_clients):
        _inherited.append(dict(vars(client)))
        client._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
