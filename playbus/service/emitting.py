"""Put runs on the bus."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from playbus.errors import InputError
from playbus.formats.sources import find_files
from playbus.formats.traces import Accepted, Rejected, read_file
from playbus.learning.entrance import check_name, clean_text
from playbus.schemas.base import hash_of, now
from playbus.schemas.messages import Header, Message, Topic, envelope
from playbus.service.parts import Parts

_SEND_COUNT, _SEND_BYTES = 500, 16_000_000
_REJECTIONS_KEPT = 1000


@dataclass
class Emitted:
    read: int = 0
    rejected: int = 0
    rejections: list[str] = field(default_factory=list)


def read_paths(
    parts: Parts, paths: list[str], playbook: str | None, *, tenant: str | None = None
) -> Iterator[Accepted | Rejected]:
    """A missing file or a bad name is refused before anything is read."""
    files, tenant = find_files(paths), tenant or parts.settings.tenant
    name = None if playbook is None else check_name(playbook, "a playbook's name")
    return (record for file in files for record in read_file(file, tenant=tenant, playbook=name))


def to_message(record: Accepted | Rejected, tenant: str, playbook: str | None, headers: Mapping[str, str]) -> Message:
    """A rejected record travels too, so that the reflector files it with every other dead letter."""
    headers = {**headers, Header.SOURCE: clean_text(record.place)[-500:]}
    if isinstance(record, Accepted):
        event = record.event
        headers |= {Header.TENANT: event.tenant_id, Header.PLAYBOOK: event.playbook or ""}
        id = event.run_id if event.type == "run" else hash_of(event.run_id, event.content_hash())
        return envelope(Topic.TRAJECTORIES, event.run_id, event, kind=event.type, id=id, headers=headers)
    about = {
        Header.TENANT: tenant,
        Header.PLAYBOOK: clean_text(playbook or "")[:200],
        Header.REJECTED: record.reason[:1000],
    }
    return Message(Topic.TRAJECTORIES, hash_of(record.payload), record.payload.encode(), {**headers, **about})


def emit(
    parts: Parts,
    records: Iterable[Accepted | Rejected],
    playbook: str | None,
    *,
    batch_id: str | None = None,
    replay_of: str | None = None,
    on_progress: Callable[[int], None] = lambda read: None,
) -> Emitted:
    """Returns once every record is durable on the bus."""
    # All records date from the start of the command, so that a deletion in the middle of it holds.
    shared = {Header.TIME: now().isoformat(), **({Header.REPLAY: replay_of} if replay_of else {Header.CREATE: "1"})}
    emitted, waiting, size = Emitted(), [], 0
    try:
        for record in records:
            receipt = {Header.RECEIPT: f"{batch_id}/{emitted.read}"} if batch_id else {}
            waiting.append(to_message(record, parts.settings.tenant, playbook, {**shared, **receipt}))
            size += len(waiting[-1].value or b"")
            emitted.read += 1
            if isinstance(record, Rejected):
                emitted.rejected += 1
                emitted.rejections += [f"{record.place}: {record.reason}"] * (emitted.rejected <= _REJECTIONS_KEPT)
            if len(waiting) >= _SEND_COUNT or size >= _SEND_BYTES:
                parts.bus.send(waiting)
                waiting, size = [], 0
            on_progress(emitted.read)
    except InputError:
        parts.bus.send(waiting)
        raise
    parts.bus.send(waiting)
    return emitted
