"""List, show and replay dead letters."""

from typing import Any

from playbus.errors import InputError, NotFoundError
from playbus.formats.sources import as_record
from playbus.formats.traces import Accepted, Rejected, read_record
from playbus.learning.entrance import check_name, clean_text
from playbus.schemas.events import DeadLetter
from playbus.schemas.messages import CONSUMES, Header, Message, Stage
from playbus.service.emitting import emit, read_paths
from playbus.service.parts import Parts


def list_letters(parts: Parts, limit: int) -> list[dict[str, Any]]:
    letters = map(parts.ledger.dead_letters.get, parts.ledger.dead_letters.ids(limit=limit))
    return [letter.model_dump(mode="json", exclude={"payload"}) for letter in letters if letter]


def show_letter(parts: Parts, id: str) -> dict[str, Any]:
    return _find(parts, id).model_dump(mode="json")


def replay(parts: Parts, ids: list[str] | None, *, file: str | None, playbook: str | None) -> dict[str, Any]:
    """Send letters again: those named, or all. One that still cannot be read stays as it is.

    `file` holds the mended record, to send in place of a single letter's own.
    """
    ids = [_find(parts, id).id for id in ids] if ids else parts.ledger.dead_letters.ids()
    if file and len(ids) != 1:
        raise InputError("--file replaces the record of one dead letter; name exactly one")
    playbook = playbook and check_name(playbook, "a playbook's name")
    replayed, rejections = [], []
    for letter in filter(None, map(parts.ledger.dead_letters.get, ids)):
        if letter.stage == Stage.REFLECTOR:
            target = playbook or letter.playbook or letter.playbook_id
            records = (
                list(read_paths(parts, [file], target, tenant=letter.tenant_id)) if file else [_reread(letter, target)]
            )
            if refused := [record for record in records if isinstance(record, Rejected)]:
                rejections += [f"{letter.id}: {record.place}: {record.reason}" for record in refused]
                continue
            emit(parts, records, target, replay_of=letter.id)
        elif file:
            raise InputError(f"--file mends runs only, and {letter.id} is an event of the {letter.stage}")
        else:
            parts.bus.send([_as_it_came(letter)])
        # If it fails again it comes back under a new id, so removing this one hides nothing.
        parts.ledger.dead_letters.remove(letter.id)
        replayed.append(letter.id)
    return {"replayed": replayed, "rejected": len(ids) - len(replayed), "rejections": rejections}


def discard(parts: Parts, ids: list[str] | None) -> dict[str, Any]:
    ids = [_find(parts, id).id for id in ids] if ids else parts.ledger.dead_letters.ids()
    for id in ids:
        parts.ledger.dead_letters.remove(id)
    return {"discarded": ids}


def _find(parts: Parts, id: str) -> DeadLetter:
    matches = parts.ledger.dead_letters.ids(starting=clean_text(id), limit=2)
    if len(matches) > 1:
        raise InputError(f"{id!r} fits more than one dead letter; give more of its id")
    letter = parts.ledger.dead_letters.get(matches[0]) if matches else None
    if letter is None:
        raise NotFoundError(f"no dead letter with the id {id!r}")
    return letter


def _reread(letter: DeadLetter, playbook: str | None) -> Accepted | Rejected:
    return read_record(as_record(letter.source, letter.payload), tenant=letter.tenant_id, playbook=playbook)


def _as_it_came(letter: DeadLetter) -> Message:
    about = {Header.PLAYBOOK_ID: letter.playbook_id, Header.RUN: letter.run_id, Header.SOURCE: letter.source}
    headers = {Header.REPLAY: letter.id, **{name: value for name, value in about.items() if value}}
    return Message(CONSUMES[Stage(letter.stage)], letter.playbook_id or letter.id, letter.payload.encode(), headers)
