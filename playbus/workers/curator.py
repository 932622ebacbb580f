"""Turn reflections into screened proposals."""

from playbus.learning.curation import propose
from playbus.schemas.events import Reflection
from playbus.schemas.messages import Message, Stage, Topic
from playbus.workers.base import Worker, forward


class Curator(Worker):
    stage = Stage.CURATOR

    def _process(self, batch: list[Message]) -> list[Message]:
        reflections, dead_letters = self._parse(batch, Reflection)
        # One without lessons goes on too: it may withdraw what an earlier outcome of its run taught.
        return [forward(Topic.PROPOSALS, propose(reflection)) for reflection in reflections] + dead_letters
