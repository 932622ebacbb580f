"""What Playbus asks of Qdrant, embedded or as a server."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from playbus.schemas.base import hash_of

# Payload fields. A point holds no text: every hit is looked up in the ledger.
PLAYBOOK, STRATEGY, WATERMARK = "playbook", "strategy", "watermark"


@dataclass(frozen=True)
class Point:
    id: str
    strategy_id: str
    vector: Sequence[float]


@dataclass(frozen=True)
class Hit:
    point_id: str
    strategy_id: str
    score: float


class Index(Protocol):
    """One vector space. Every method raises UnavailableError unless its effect is confirmed."""

    def add(self, playbook_id: str, points: Sequence[Point]) -> None: ...

    def nearest(self, playbook_id: str, vector: Sequence[float], limit: int) -> list[Hit]: ...

    def watermark(self, playbook_id: str) -> int:
        """The ledger revision up to which the playbook is indexed. Kept in the index, so that it is lost with it."""

    def set_watermark(self, playbook_id: str, revision: int) -> None: ...

    def remove(self, playbook_id: str) -> None: ...

    def destroy(self) -> None: ...

    def close(self) -> None: ...


def point_id(*parts: str) -> str:
    return str(uuid.UUID(hash_of(*parts)))


def watermark_owner(playbook_id: str) -> str:
    """The watermark is a point too, filed under a name that no search asks for."""
    return f"{playbook_id}/watermark"
