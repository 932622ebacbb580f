"""Run workers on the embedded queue."""

import asyncio
from concurrent.futures import Executor

from playbus.errors import UnavailableError
from playbus.schemas.messages import CONSUMES, Message, Stage
from playbus.streams.commit_order import deliver, pause, relay
from playbus.streams.embedded.queue import Queue
from playbus.streams.loop import LastingPool
from playbus.streams.progress import Progress
from playbus.workers.base import Worker
from playbus.workers.publisher import Publisher

_IDLE_SECONDS = (0.01, 0.2)
_OUTAGE_SECONDS = 1


class EmbeddedRunner:
    """Feeds the workers their batches from the embedded queue."""

    def __init__(self, queue: Queue, workers: list[Worker | Publisher], batch_size: int, progress: Progress) -> None:
        self._queue, self._workers, self._batch_size, self._progress = queue, workers, batch_size, progress

    async def run(self, stop: asyncio.Event) -> None:
        """Run the workers until `stop` is set. The batch in hand is finished first."""
        idle = _IDLE_SECONDS[0]
        # All batches go to one thread, since the allocator keeps the memory of each thread's largest.
        with LastingPool(1, "playbus-batches") as thread:
            while not stop.is_set():
                handled = await self.step(thread)
                idle = _IDLE_SECONDS[0] if handled else min(2 * idle, _IDLE_SECONDS[1])
                await pause(stop, 0 if handled else _OUTAGE_SECONDS if self._progress.trouble else idle)

    async def step(self, thread: Executor | None = None) -> int:
        """Give each worker one batch. Returns the number of events handled."""
        handled = 0
        for worker in self._workers:
            try:
                if isinstance(worker, Publisher):
                    handled += await relay(worker, None, self._progress)
                else:
                    handled += await self._consume(worker, thread)
            except UnavailableError as error:
                self._progress.outage(Stage.PUBLISHER if isinstance(worker, Publisher) else worker.stage, error)
        return handled

    async def _consume(self, worker: Worker, thread: Executor | None) -> int:
        with self._queue.take(CONSUMES[worker.stage], self._batch_size) as batch:
            if not batch:
                self._progress.idle(worker.stage)
                return 0

            async def send(caused: list[Message]) -> None:
                self._queue.send(caused)

            async def ack() -> None:
                self._queue.ack(batch)

            await deliver(worker, batch, send, ack, self._progress, thread)
            return len(batch)
