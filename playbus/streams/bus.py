"""What callers outside the workers ask of a bus."""

from collections.abc import Sequence
from typing import Protocol

from playbus.schemas.messages import Message, Stage


class Bus(Protocol):
    def send(self, messages: Sequence[Message]) -> None:
        """Returns once all are durable. After an UnavailableError some may be, so send them again."""

    def lag(self) -> dict[Stage, int]:
        """How many events wait for each consuming stage."""

    def close(self) -> None: ...
