"""Each step of the commit order is followed, in one test, by a failure. Nothing may be lost or counted twice."""

import json

import pytest

from playbus.errors import UnavailableError
from playbus.schemas.messages import Stage, Topic
from playbus.storage.intake.arrivals import Intake
from playbus.storage.intake.reflections import Reflections
from playbus.storage.playbook import commits
from playbus.storage.playbook.commits import Commits
from playbus.storage.playbook.outbox import Outbox
from playbus.streams.commit_order import deliver
from playbus.streams.embedded import runner as embedded
from playbus.streams.kafka import faust_runner
from playbus.streams.kafka.producer import Producer
from tests.operations import maintenance
from tests.support import erring, strategies, wire, workers
from tools.processes import wait_for
from tools.topics import read_topic


@pytest.fixture
def survives(parts, monkeypatch):
    """Runs workers until `arm` has made one fail, then new ones, which start from what is durable."""

    def check(arm):
        fired = []

        def fail():
            fired.append(True)
            raise UnavailableError("the step after this one is never reached")

        parts.bus.send([wire(record) for record in [*erring(1, 2, 3), b"{"]])
        with monkeypatch.context() as patch:
            arm(patch, fail)
            with workers(parts.settings):
                wait_for(lambda: fired, what="the failure")
        with workers(parts.settings):
            wait_for(lambda: not maintenance.status(parts)["pending"], what="the pipeline to drain")
        assert [(s.status, s.evidence_count) for s in strategies(parts)] == [("active", 3)]
        assert parts.ledger.dead_letters.count() == 1
        playbook = parts.playbook("p")
        assert [v.version for v in parts.ledger.versions.history(playbook.id)] == list(range(playbook.version, 0, -1))
        if parts.settings.kafka:
            assert json.loads(read_topic(parts.settings, Topic.SNAPSHOTS)[-1].value)["digest"] == playbook.digest

    return check


def after(owner, name):
    def arm(patch, fail):
        original = getattr(owner, name)

        def failing(*arguments, **options):
            original(*arguments, **options)
            fail()

        patch.setattr(owner, name, failing)

    return arm


def after_sending(stage):
    def arm(patch, fail):
        async def failing(worker, batch, send, ack, *rest):
            async def never():
                fail()

            await deliver(worker, batch, send, never if worker.stage is stage else ack, *rest)

        for runner in (embedded, faust_runner):
            patch.setattr(runner, "deliver", failing)

    return arm


@pytest.mark.usefixtures("either_bus")
class TestOnBothRunners:
    def test_a_failure_after_the_runs_are_recorded(self, survives):
        survives(after(Intake, "record"))

    def test_a_failure_after_the_reflections_are_stored(self, survives):
        survives(after(Reflections, "store"))

    def test_a_failure_after_a_dead_letter_is_stored(self, survives):
        survives(after(Intake, "reject"))

    def test_a_failure_after_the_reflections_are_sent(self, survives):
        survives(after_sending(Stage.REFLECTOR))

    def test_a_failure_after_the_proposals_are_sent(self, survives):
        survives(after_sending(Stage.CURATOR))

    def test_a_failure_after_the_version_is_written_but_not_committed(self, survives):
        survives(after(commits, "_seal"))

    def test_a_failure_after_the_commit(self, survives):
        survives(after(Commits, "commit"))


@pytest.mark.usefixtures("on_kafka")
class TestThePublisher:
    def test_a_failure_after_events_are_written_to_an_open_transaction(self, survives):
        def arm(patch, fail):
            original = Producer._deliver

            async def failing(self, producer, messages):
                await original(self, producer, messages)
                if messages[0].topic is Topic.CHANGES:
                    fail()

            patch.setattr(Producer, "_deliver", failing)

        survives(arm)

    def test_a_failure_after_publishing_and_before_the_outbox_is_cleared(self, survives):
        survives(lambda patch, fail: patch.setattr(Outbox, "clear", lambda *_: fail()))

    def test_a_failure_after_the_outbox_is_cleared(self, survives):
        survives(after(Outbox, "clear"))
