"""The whole product on real runs."""

import gzip
import json
import random
import re

import pytest

from playbus.schemas.messages import Stage, Topic
from playbus.schemas.playbooks import digest_of
from playbus.service.parts import Parts
from playbus.settings import Settings
from tests.support import strategies
from tools import workload
from tools.topics import read_topic

RECURRING_ERRORS = [
    "payment amount does not add up",
    "not enough seats on flight",
    "gift card balance is not enough",
    "certificate cannot be used",
    "not available on date",
    "payment method not found",
    "not enough balance in payment method",
]


@pytest.fixture
def airline(data):
    return data / "trajectories/tau-bench/gpt-4o-airline.json.gz"


def test_the_airline_runs_give_few_rules_and_good_ones(cli, parts, airline):
    assert cli.json("learn", airline, "--playbook", "airline")["read"] == 200
    learned = strategies(parts, "airline")
    active = [strategy for strategy in learned if strategy.status == "active"]
    assert len(active) <= 40
    assert [sum(error in strategy.pattern for strategy in active) for error in RECURRING_ERRORS] == [1] * 7
    assert "extra:cancel_reservation" in [strategy.signature for strategy in active]
    (payment,) = [strategy for strategy in learned if RECURRING_ERRORS[0] in strategy.pattern]
    assert (payment.evidence_count, "`payment_methods`" in payment.pattern) == (13, True)
    assert not [s.pattern for s in learned if re.search(r"\d|think|fees", s.pattern)]
    assert payment.id in [found["id"] for found in cli.json("search", "airline", "pay for a booking", "--limit", 3)]

    before = cli.json("export", "airline")
    assert cli.json("learn", airline, "--playbook", "airline")["duplicates"] == 200
    assert cli.json("export", "airline") == before


@pytest.mark.usefixtures("on_kafka", "on_postgres")
def test_shuffled_through_kafka_and_four_processes_they_give_the_same(cli, parts, children, airline, tmp_path):
    records = json.loads(gzip.decompress(airline.read_bytes()))
    random.Random(1).shuffle(records)
    (tmp_path / "shuffled.json").write_text(json.dumps(records))
    for stage in Stage:
        children.start("worker", stage, batch_size=20)
    cli("learn", tmp_path / "shuffled.json", "--playbook", "airline")
    cli("learn", airline, "--playbook", "airline", home=tmp_path / "embedded", kafka="", database_url="")
    with Parts(Settings(home=tmp_path / "embedded")) as embedded:
        assert workload.learned(parts.ledger) == workload.learned(embedded.ledger)
    snapshot, exported = (
        json.loads(read_topic(parts.settings, Topic.SNAPSHOTS)[-1].value),
        cli.json("export", "airline"),
    )
    assert {key: snapshot[key] for key in exported} == exported
    assert digest_of(snapshot["strategies"]) == snapshot["digest"]


def test_an_injected_outage_does_not_become_a_ban(cli, parts, data):
    """Fault 17."""
    cli("learn", data / "trajectories/tau-bench/grok-3.json.gz", "--playbook", "retail")
    assert [s.pattern for s in strategies(parts, "retail") if "get_order_details" in s.pattern] == [
        "If `get_order_details` is unavailable (503), retry later. That is an outage, not a fault in the call."
    ]
