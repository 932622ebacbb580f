"""The published schemas are current, true, and compatible with every release."""

import asyncio
import copy
import json

import jsonschema
import pytest

from playbus.schemas.messages import Stage
from tests.support import erring, late, through, wire
from tools import schemas, workload

CURRENT = schemas.generate()


def test_the_files_are_current():
    assert {file.name: json.loads(file.read_text()) for file in schemas.FOLDER.glob("*.json")} == CURRENT, (
        "run `make schemas`"
    )


def test_no_release_is_broken():
    released = sorted(schemas.RELEASED.glob("*/*.json"))
    assert released
    assert [
        fault for f in released for fault in schemas.breaks(f.name, json.loads(f.read_text()), CURRENT[f.name])
    ] == []


@pytest.mark.parametrize(
    ("file", "change", "is_break"),
    [
        ("run", lambda s: s["properties"].pop("task_id"), True),
        ("run", lambda s: s["properties"]["task"].update(type="integer"), True),
        ("run", lambda s: s["properties"]["task"].update(maxLength=5), True),
        ("run", lambda s: s.update(required=["id"]), True),
        ("run", lambda s: s["$defs"]["Outcome"]["properties"]["status"]["enum"].pop(), True),
        ("run", lambda s: s["$defs"]["ToolStep"]["properties"].pop("error"), True),
        ("run", lambda s: s["$defs"]["Outcome"]["properties"]["status"]["enum"].append("new"), False),
        ("run", lambda s: s["properties"].update(new={"type": "string"}), False),
        ("snapshot", lambda s: s["$defs"]["Strategy"]["properties"].pop("pattern"), True),
        ("snapshot", lambda s: s["$defs"]["Strategy"]["properties"]["status"]["enum"].append("new"), True),
        ("snapshot", lambda s: s["required"].remove("digest"), True),
        ("snapshot", lambda s: s["required"].append("new"), False),
    ],
)
def test_the_check_tells_a_break_from_an_addition(file, change, is_break):
    name = f"{file}.schema.json"
    changed = copy.deepcopy(CURRENT[name])
    change(changed)
    assert bool(schemas.breaks(name, CURRENT[name], changed)) == is_break


def test_real_events_fit_their_schemas(parts):
    def check(name, event):
        jsonschema.validate(event, CURRENT[f"{name}.schema.json"])

    events = [*workload.generate(10, seed=1), *erring(1), late(1, "failure")]
    reflections = through(parts, [wire(event) for event in events], [Stage.REFLECTOR])
    through(parts, reflections, [Stage.CURATOR, Stage.DEDUPLICATOR])
    published = asyncio.run(parts.worker(Stage.PUBLISHER).handle(parts.ledger.outbox.oldest(99)))
    for event in events:
        check(event.get("type", "run"), event)
    for message in reflections + published:
        check(message.headers["ce_type"].removeprefix("playbus."), json.loads(message.value))
    assert {message.topic for message in published} == {"changes", "snapshots"}
    with pytest.raises(jsonschema.ValidationError):
        check("run", {"playbook": "p"})
