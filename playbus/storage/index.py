"""What Playbus asks of Qdrant, embedded or as a server."""

import uuid
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from playbus.schemas.base import hash_of

# Payload fields. A point holds no text: every hit is looked up in the ledger.
PLAYBOOK, STRATEGY, WATERMARK = "playbook", "strategy", "watermark"
DENSE, KEYWORDS = "dense", "keywords"
# Part of every folder's and collection's name, so that an index of another layout is not read but filled anew.
LAYOUT = "v2"


@dataclass(frozen=True)
class Point:
    id: str
    strategy_id: str
    vector: Sequence[float]
    terms: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Hit:
    point_id: str
    strategy_id: str
    score: float


class Index(Protocol):
    """One vector space. Every method raises UnavailableError unless its effect is confirmed."""

    def add(self, playbook_id: str, points: Sequence[Point]) -> None: ...

    def nearest(self, playbook_id: str, vector: Sequence[float], limit: int) -> list[Hit]: ...

    def matching(self, playbook_id: str, terms: Mapping[str, float], limit: int) -> list[Hit]:
        """Points that have any of these weighted terms. A term counts for more the rarer it is in the index."""

    def watermark(self, playbook_id: str) -> int:
        """The ledger revision up to which the playbook is indexed. Kept in the index, so that it is lost with it."""

    def set_watermark(self, playbook_id: str, revision: int) -> None: ...

    def remove(self, playbook_id: str) -> None: ...

    def destroy(self) -> None: ...

    def close(self) -> None: ...


def point_id(*parts: str) -> str:
    return str(uuid.UUID(hash_of(*parts)))


def sparse(terms: Mapping[str, float]) -> tuple[list[int], list[float]]:
    """The indices and values of a sparse vector. Two terms with one hash cost no more than a needless nomination."""
    weights = {zlib.crc32(term.encode()): weight for term, weight in terms.items()}
    indices = sorted(weights)
    return indices, [weights[index] for index in indices]


def watermark_owner(playbook_id: str) -> str:
    """The watermark is a point too, filed under a name that no search asks for."""
    return f"{playbook_id}/watermark"
