"""The commit order, for both runners: effects, then the events they cause, and the acknowledgement last.

A crash between any two steps repeats the earlier ones, which changes nothing.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from contextlib import suppress

from playbus.errors import SettingsError, UnavailableError
from playbus.schemas.messages import Message, Stage, Topic
from playbus.streams.progress import Progress
from playbus.workers.base import Send, Worker
from playbus.workers.jobs.runner import JobRunner
from playbus.workers.publisher import Publisher

_NOTICES_PER_TRANSACTION = 200
_DRAIN_SECONDS = 20

log = logging.getLogger(__name__)


async def deliver(
    worker: Worker,
    batch: list[Message],
    send: Send,
    ack: Callable[[], Awaitable[None]],
    progress: Progress,
    threads: Executor | None = None,
) -> None:
    started = time.monotonic()
    caused = await worker.handle(batch, threads)
    await send(caused)
    await ack()
    dead_letters = sum(message.topic is Topic.DEAD_LETTERS for message in caused)
    progress.handled(worker.stage, len(batch), dead_letters, time.monotonic() - started)
    about = {"stage": worker.stage, "events": len(batch), "first": batch[0].position, "last": batch[-1].position}
    log.debug("Handled a batch", extra=about)


async def relay(publisher: Publisher, send: Send | None, progress: Progress) -> int:
    """Publish the oldest notices, then clear them. With no `send`, subscribers read the ledger itself."""
    started = time.monotonic()
    await publisher.do_chores()
    notices = await asyncio.to_thread(publisher.outbox.oldest, _NOTICES_PER_TRANSACTION)
    if notices:
        if send:
            await send(await publisher.handle(notices))
        await asyncio.to_thread(publisher.outbox.clear, notices)
        log.debug("Handled a batch", extra={"stage": Stage.PUBLISHER, "events": len(notices)})
    progress.handled(Stage.PUBLISHER, len(notices), 0, time.monotonic() - started if notices else 0)
    return len(notices)


async def run_jobs(stage: Stage, runner: JobRunner, progress: Progress, stop: asyncio.Event) -> None:
    """Keep a stage's jobs going until `stop` is set. Trouble with them holds up no batch."""
    while not stop.is_set():
        try:
            wait = 0 if await runner.sweep() else 0.2
            trouble = next(iter(runner.troubles.values()), None)
        except (UnavailableError, SettingsError) as error:
            wait, trouble = 5, error
        if trouble is None:
            progress.job_trouble.pop(stage, None)
        elif progress.job_trouble.get(stage) != str(trouble):
            progress.job_failed(stage, trouble)
        await pause(stop, wait)
    await runner.drain(_DRAIN_SECONDS)


async def pause(stop: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(stop.wait(), seconds)
