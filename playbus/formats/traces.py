"""Read runs from files, in whichever format each record is."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from playbus.errors import InputError
from playbus.formats import openai_chat, tau_bench
from playbus.formats.sources import Record, read_records
from playbus.learning.entrance import admit, safe_payload
from playbus.schemas.base import compact_json
from playbus.schemas.runs import LateOutcome, Run

_READERS = (tau_bench, openai_chat)


@dataclass(frozen=True)
class Accepted:
    place: str
    event: Run | LateOutcome


@dataclass(frozen=True)
class Rejected:
    place: str
    reason: str
    payload: str


def read_file(name: str, *, tenant: str, playbook: str | None) -> Iterator[Accepted | Rejected]:
    """`playbook` overrides what a record says; `tenant` applies where a record names none."""
    empty = True
    for record in _join_messages(read_records(name)):
        empty = False
        yield read_record(record, tenant=tenant, playbook=playbook)
    if empty:
        yield Rejected(name, "the file holds no runs", "")


def read_record(record: Record, *, tenant: str, playbook: str | None) -> Accepted | Rejected:
    if record.fault:
        return Rejected(record.place, record.fault, safe_payload(record.text))
    try:
        value = next((reader.to_run(record.value) for reader in _READERS if reader.matches(record.value)), record.value)
        return Accepted(record.place, admit(_address(value, tenant, playbook)))
    except InputError as error:
        return Rejected(record.place, str(error), safe_payload(record.text or compact_json(record.value)))


def _address(value: Any, tenant: str, playbook: str | None) -> Any:
    if not isinstance(value, dict):
        return value
    override: Mapping[str, Any] = {"playbook": playbook, "playbook_id": None} if playbook else {}
    return {**value, "tenant_id": value.get("tenant_id") or tenant, **override}


def _join_messages(records: Iterable[Record]) -> Iterator[Record]:
    """A file that is one conversation reads as a record for each message."""
    for are_messages, group in groupby(records, key=lambda record: openai_chat.is_message(record.value)):
        if are_messages:
            messages = list(group)
            values = [message.value for message in messages]
            yield Record(messages[0].place, "", values)
        else:
            yield from group
