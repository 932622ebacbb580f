"""One watcher for each followed playbook, which reads the ledger for all its followers."""

import asyncio
import json
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from pydantic_core import from_json
from starlette.concurrency import run_in_threadpool

from playbus.errors import NotFoundError, UnavailableError
from playbus.schemas.deltas import Delta
from playbus.schemas.results.base import plain
from playbus.server.snapshots import SnapshotCache
from playbus.service.delivery.deltas import small_delta
from playbus.service.handles.playbook import PlaybookHandle
from playbus.service.playbook.versions import news
from playbus.service.runtime import Runtime
from playbus.service.session import Session

_LOOK_SECONDS = 0.1
_HEARTBEAT_SECONDS = 10
_HEARTBEAT = b":\n\n"
# Beyond these, a follower is better off with a whole snapshot, which is compressed.
_MAX_DELTA_BYTES, _MAX_DELTAS_AT_ONCE = 100_000, 20
# Followers are written to a few at a time, so that other requests are served in between.
_FOLLOWERS_AT_ONCE, _FOLLOWERS_A_SECOND = 10, 2000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StreamPlace:
    """What a follower follows, and how far it has come. Those at one place get the same bytes."""

    label: str | None
    after: int | None
    wants_deltas: bool
    is_of_another_tenant: bool


@dataclass(eq=False)
class Follower:
    """One open stream. `outbox` holds what it has yet to send, and then None if it is to end."""

    session: Session
    place: StreamPlace
    is_behind: bool = True
    outbox: asyncio.Queue[bytes | None] = field(default_factory=asyncio.Queue)


@dataclass(frozen=True)
class _Letter:
    """Events for a follower, and the place that they take it to. With no place, its stream ends after them."""

    events: bytes
    place: StreamPlace | None


class Watchers:
    """The watchers of one server. Setting `closing` ends every stream."""

    def __init__(self, runtime: Runtime, snapshots: SnapshotCache) -> None:
        self._runtime, self._snapshots = runtime, snapshots
        self._tasks: set[asyncio.Task[None]] = set()
        self.by_playbook: dict[str, _PlaybookWatcher] = {}
        self.closing = False

    async def stream(self, playbook_id: str, follower: Follower) -> AsyncIterator[bytes]:
        if playbook_id not in self.by_playbook:
            self.by_playbook[playbook_id] = _PlaybookWatcher(self._runtime, self._snapshots, playbook_id)
            task = asyncio.create_task(self._watch(playbook_id))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        followers = self.by_playbook[playbook_id].followers
        followers.add(follower)
        try:
            while (events := await follower.outbox.get()) is not None:
                yield events
        finally:
            followers.discard(follower)

    async def _watch(self, playbook_id: str) -> None:
        watcher = self.by_playbook[playbook_id]
        try:
            while watcher.followers and not self.closing:
                await watcher.look()
                await asyncio.sleep(_LOOK_SECONDS)
        except Exception:
            log.exception("Ended the streams of playbook %s", playbook_id)
        finally:
            del self.by_playbook[playbook_id]
            for follower in watcher.followers:
                follower.outbox.put_nowait(None)


class _PlaybookWatcher:
    """Tells one playbook's followers of its versions, for as long as each may see it."""

    def __init__(self, runtime: Runtime, snapshots: SnapshotCache, playbook_id: str) -> None:
        self._ledger, self._snapshots, self._id = runtime.ledger, snapshots, playbook_id
        self.followers: set[Follower] = set()
        self._head: object = None
        self._all_told_at = time.monotonic()

    async def look(self) -> None:
        try:
            head = await run_in_threadpool(self._read_head)
            if head != self._head or time.monotonic() - self._all_told_at > _HEARTBEAT_SECONDS:
                self._head, self._all_told_at = head, time.monotonic()
                for follower in self.followers:
                    follower.is_behind = True
            # One that reads slowly is left behind until it has taken what it was given, so nothing piles up.
            if due := [each for each in self.followers if each.is_behind and each.outbox.empty()]:
                await self._deliver(await run_in_threadpool(self._letters, due))
        except UnavailableError:
            for follower in self.followers:
                if follower.outbox.empty():
                    follower.outbox.put_nowait(_HEARTBEAT)
            await asyncio.sleep(1)

    async def _deliver(self, letters: dict[Follower, _Letter]) -> None:
        start = time.monotonic()
        for count, (follower, letter) in enumerate(letters.items(), 1):
            follower.outbox.put_nowait(letter.events)
            if letter.place:
                follower.place, follower.is_behind = letter.place, False
            else:
                follower.outbox.put_nowait(None)
                self.followers.discard(follower)
            if count % _FOLLOWERS_AT_ONCE == 0:
                await asyncio.sleep(start + count / _FOLLOWERS_A_SECOND - time.monotonic())

    def _read_head(self) -> object:
        """A value that changes when there may be news."""
        playbook = self._ledger.playbooks.get(self._id)
        return playbook and (playbook.version, self._ledger.versions.labels(self._id))

    def _letters(self, followers: list[Follower]) -> dict[Follower, _Letter]:
        sessions = defaultdict(list)
        for follower in followers:
            sessions[follower.place].append(follower.session)
        shared = {place: self._letter(place, there) for place, there in sessions.items()}

        # Access is checked after the news is read, so nobody gets a version that was made after theirs ended.
        callers = [follower.session.caller for follower in followers]
        live = self._ledger.tokens.live(caller.token_id or "" for caller in callers)
        may_see = self._ledger.access.may_see(self._id, callers)
        deleted = _Letter(f"event: deleted\ndata: {json.dumps({'playbook_id': self._id})}\n\n".encode(), None)
        letters = {}
        for follower, caller, is_allowed in zip(followers, callers, may_see, strict=True):
            if caller.token_id not in live:
                letters[follower] = _Letter(_HEARTBEAT, None)
            elif letter := shared[follower.place] if is_allowed else deleted:
                letters[follower] = letter
        return letters

    def _letter(self, place: StreamPlace, sessions: list[Session]) -> _Letter | None:
        """The news for those at a place, as read by the first of them who still sees the playbook."""
        for session in sessions:
            with suppress(NotFoundError):
                return self._news(session, place)
        return None

    def _news(self, session: Session, place: StreamPlace) -> _Letter:
        versions, after, events = news(session, self._id, place.after, place.label), place.after or 0, ""
        for version in versions:
            data = plain(version)
            if place.wants_deltas and after and len(versions) <= _MAX_DELTAS_AT_ONCE:
                data["delta"] = self._delta(session.playbook(self._id), after, version.version)
            after = version.version
            events += f"event: version\nid: {after}\ndata: {json.dumps(data)}\n\n"
        return _Letter(events.encode() + _HEARTBEAT, replace(place, after=after))

    def _delta(self, playbook: PlaybookHandle, base: int, version: int) -> dict[str, object] | None:
        try:
            if small := small_delta(playbook, base, version):
                return small.model_dump()
            old, new = (from_json(self._snapshots.get(playbook, each).content) for each in (base, version))
        except NotFoundError:  # the ledger does not hold the version that the follower is at
            return None
        delta = Delta.between(old, new).model_dump()
        return delta if len(json.dumps(delta)) <= _MAX_DELTA_BYTES else None
