"""What the three consuming workers share: one bad event becomes a dead letter, and holds up no other."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from typing import ClassVar, TypeVar

from pydantic import ValidationError

from playbus.core.intake.admit import clean_text, safe_payload
from playbus.core.intake.redaction import redact_text
from playbus.errors import SettingsError, UnavailableError, first_line
from playbus.schemas.base import DEFAULT_TENANT, describe, hash_of, now
from playbus.schemas.events import DeadLetter, RunEvent
from playbus.schemas.messages import Header, Message, Stage, Topic, envelope
from playbus.storage.intake.arrivals import Receipt
from playbus.storage.ledger import Ledger
from playbus.workers.addressing import sender_of

Event = TypeVar("Event", bound=RunEvent)
Send = Callable[[list[Message]], Awaitable[None]]

log = logging.getLogger(__name__)


class Worker(ABC):
    """One stage of the pipeline: it takes a batch of events, and returns the events that they cause."""

    stage: ClassVar[Stage]

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def handle(self, batch: list[Message], threads: Executor | None = None) -> list[Message]:
        """The events that a batch causes, worked out on one of `threads`, or else of the event loop's.

        Handling a batch again, whole or in part, changes nothing. An outage raises UnavailableError.
        """
        return await asyncio.get_running_loop().run_in_executor(threads, self._isolate, batch)

    @abstractmethod
    def _process(self, batch: list[Message]) -> list[Message]: ...

    def _isolate(self, batch: list[Message], *, last_try: bool = False) -> list[Message]:
        try:
            return self._process(batch)
        except (UnavailableError, SettingsError):
            raise
        except Exception as error:
            if last_try:
                return self._reject([(batch[0], self._crash(batch[0], error))])
        if len(batch) == 1:
            return self._isolate(batch, last_try=True)
        middle = len(batch) // 2
        return self._isolate(batch[:middle]) + self._isolate(batch[middle:])

    def _crash(self, message: Message, error: Exception) -> str:
        log.error("The %s failed on %s", self.stage, message.position, exc_info=error)
        return f"the {self.stage} failed on it: {type(error).__name__}: {first_line(error)}"

    def _parse(self, batch: list[Message], kind: type[Event]) -> tuple[list[Event], list[Message]]:
        """The events that can be read, and dead letters for the rest."""
        events, broken = [], []
        for message in batch:
            try:
                event = kind.model_validate_json(message.value or b"")
            except ValidationError as error:
                broken.append((message, describe(error)))
                continue
            if event.schema_version == 1:
                events.append(event)
            else:
                broken.append((message, "field schema_version: this release reads version 1 only"))
        return events, self._reject(broken)

    def _reject(self, rejections: list[tuple[Message, str]]) -> list[Message]:
        """Store dead letters, and return them for their topic."""
        if not rejections:
            return []
        letters = [(self._letter(message, reason), receipt_of(message)) for message, reason in rejections]
        self._ledger.intake.reject(letters)
        for letter, _ in letters:
            log.warning("Dead letter from %s: %s", letter.source, letter.reason, extra={"dead_letter": letter.id})
        return [
            envelope(Topic.DEAD_LETTERS, letter.id, letter, kind="dead-letter", id=letter.id, headers={})
            for letter, _ in letters
        ]

    def _letter(self, message: Message, reason: str) -> DeadLetter:
        def header(name: str) -> str | None:
            return redact_text(clean_text(message.headers.get(name, "")))[:500] or None

        payload = safe_payload(message.value or b"")
        source = header(Header.SOURCE) or message.position
        tenant, playbook = header(Header.TENANT) or DEFAULT_TENANT, header(Header.PLAYBOOK)
        sender = sender_of(message, tenant)
        whose = sender.subjects if sender and not sender.admin else []
        return DeadLetter(
            id=hash_of(self.stage, source, tenant, playbook, payload, header(Header.REPLAY), *whose)[:20],
            stage=self.stage,
            source=source,
            reason=redact_text(clean_text(reason))[:1000],
            tenant_id=tenant,
            playbook=playbook,
            playbook_id=header(Header.PLAYBOOK_ID),
            run_id=header(Header.RUN),
            sender=sender,
            payload=payload,
            created_at=now(),
        )


def receipt_of(message: Message) -> Receipt | None:
    batch, _, position = message.headers.get(Header.RECEIPT, "").partition("/")
    return (
        (batch, int(position))
        if batch.isalnum() and len(batch) <= 64 and position.isdecimal() and len(position) < 10
        else None
    )


def forward(topic: Topic, event: RunEvent) -> Message:
    headers = {Header.PLAYBOOK_ID: event.playbook_id, Header.RUN: event.run_id}
    return envelope(topic, event.playbook_id, event, kind=topic.removesuffix("s"), id=event.id, headers=headers)
