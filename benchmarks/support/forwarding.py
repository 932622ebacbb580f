"""The baseline for the fleet: a stage on the same Faust runner that only passes each event on."""

import asyncio
import sys
from dataclasses import replace
from typing import cast

from playbus.schemas.messages import Message, Stage, Topic
from playbus.settings import Settings
from playbus.streams.kafka.faust_runner import run_on_faust
from playbus.streams.progress import Progress
from playbus.workers.base import Worker

_NEXT = {Stage.REFLECTOR: Topic.REFLECTIONS, Stage.CURATOR: Topic.PROPOSALS}


class Forwarder:
    """A worker that sends each event to the next topic unchanged."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage

    async def handle(self, batch: list[Message], threads: object = None) -> list[Message]:
        return [replace(message, topic=_NEXT[self.stage]) for message in batch if self.stage in _NEXT]


async def forward(stage: Stage) -> None:
    await run_on_faust(Settings.load(), cast(Worker, Forwarder(stage)), Progress([stage]), asyncio.Event())


if __name__ == "__main__":
    asyncio.run(forward(Stage(sys.argv[1])))
