"""Every way of writing a rule is judged. The words decide each pair here, so only the embedder is loaded."""

import pytest

from playbus.api import exchange, managing
from playbus.core.judge.claim import claim_of
from playbus.core.playbook.commit import Commit
from playbus.core.playbook.edits import Checked
from playbus.errors import UnavailableError
from playbus.service.dispatch import dispatch
from tests.operations import edit_strategy, recall, review, update_playbook, versions, write_page
from tests.operations import remember as remembering
from tests.support import learn, run, strategies, workers
from tools.processes import wait_for

ALWAYS, NEVER, OTHER = "Always retry POST requests.", "Never retry POST requests.", "Quote prices in euros."


@pytest.fixture
def config(config):
    return config | {"judge": None}


@pytest.fixture(autouse=True)
def _no_entailment_model(monkeypatch):
    monkeypatch.setattr("playbus.models.nli.Nli.chances", lambda *_: pytest.fail("a model was asked"))


def remember(parts, text, **options):
    return remembering(parts, "p", text, author="ops", force=True, **options)


def update(parts, *items):
    return update_playbook(parts, "p", strategies=[{"pattern": x} if isinstance(x, str) else x for x in items])


def in_review(parts):
    return sorted(rule["pattern"] for rule in review.waiting(parts, "p"))


def active(parts):
    return sorted((rule.pattern, rule.category, rule.context) for rule in strategies(parts) if rule.status == "active")


@pytest.mark.parametrize(
    "texts",
    [
        ("Escalate orders of more than 500 euros.", "Escalate orders of at least 500 euros."),
        ("Cap uploads at 10 MB.", "Cap uploads at 10 Mb."),
    ],
)
def test_another_limit_or_unit_is_another_rule(parts, texts):
    assert [remember(parts, text)["outcome"] for text in texts] == ["added", "conflict"]
    assert [remember(parts, text)["id"] for text in texts] == ["general-00001", "general-00002"]
    assert review.refine(parts, "p")["merged"] == []
    assert update_playbook(parts, "q", strategies=[{"pattern": text} for text in texts])["added"] == 2


def test_a_thing_to_do_does_not_repeat_the_same_words_as_a_thing_to_avoid(parts):
    update(parts, {"pattern": "Retry POST requests.", "category": "harmful"})
    answer = remember(parts, "Retry POST requests.")
    assert (answer["outcome"], [category for _, category, _ in active(parts)]) == ("conflict", ["harmful", "helpful"])
    assert remember(parts, "retry POST requests", category="harmful")["id"] == "general-00001"


def test_an_agent_is_not_told_that_a_pinned_rule_says_its_opposite(parts):
    update(parts, {"pattern": "Retry POST requests.", "category": "harmful", "pinned": True})
    answer = remember(parts, "Retry POST requests.", as_agent=True)
    assert (answer["outcome"], "contradicts the pinned rule" in answer["reason"]) == ("held", True)


def test_one_text_under_two_conditions_is_two_rules_by_every_door(parts):
    update(parts, {"pattern": ALWAYS, "context": "In staging"})
    update(parts, {"pattern": ALWAYS, "context": "In tests"})
    assert review.refine(parts, "p")["merged"] == []
    assert [context for *_, context in active(parts)] == ["In staging", "In tests"]
    answer = remember(parts, ALWAYS, context="In a batch", pinned=True)
    assert (answer["outcome"], parts.playbook("p").rules.among([answer["id"]])[0].pinned) == ("added", True)
    assert remember(parts, ALWAYS, context="in tests.")["id"] == "general-00002"
    assert remember(parts, NEVER, context="In production")["outcome"] == "added"


def by_edit(parts):
    return edit_strategy(parts, "p", update(parts, OTHER)["ids"][0], pattern=NEVER)["conflicts_with"]


def by_kind(parts):
    update(parts, ALWAYS, {"id": "twin", "pattern": ALWAYS, "context": "In tests"})
    return edit_strategy(parts, "p", "twin", category="harmful")["conflicts_with"]


def by_update(parts):
    return "In conflict" in update(parts, NEVER)["warnings"][0]


def by_import(parts):
    return dispatch(parts, exchange.IMPORT, {"playbook": "p", "strategies": [{"pattern": NEVER}]})["warnings"]


def by_page(parts):
    return "In conflict" in write_page(parts, "p", page="http", content=f"- {NEVER}")["reason"]


def by_restoring(parts):
    update(parts, {"id": "old", "pattern": NEVER, "status": "retired"})
    assert in_review(parts) == []
    return review.review(parts, "p", approve=["old"])


@pytest.mark.parametrize("write", [by_edit, by_kind, by_update, by_import, by_page, by_restoring])
def test_an_opposite_is_flagged_and_its_writer_told_whichever_way_it_comes(parts, write):
    remember(parts, ALWAYS)
    assert write(parts)
    assert len(in_review(parts)) == 2
    assert "conflicts with" in recall(parts, "p")["text"]


def test_opposites_on_one_page_conflict_unless_their_headings_set_them_apart(parts):
    write_page(parts, "p", page="http", content=f"## Staging\n\n- {ALWAYS}\n\n## Production\n\n- {NEVER}")
    assert in_review(parts) == []
    write_page(parts, "p", page="http", content=f"- {ALWAYS}\n- {NEVER}")
    assert in_review(parts) == [ALWAYS, NEVER]


def test_a_replaced_rule_that_is_restored_conflicts_with_its_successor(parts):
    old = remember(parts, OTHER)["id"]
    remember(parts, ALWAYS, replaces=old)
    assert len(review.review(parts, "p", approve=[old])) == 2
    assert review.review(parts, "p", keep_both=[old]) == []


@pytest.mark.usefixtures("either_ledger")
def test_a_conflict_ends_with_the_edit_that_ends_it_and_no_sooner(parts):
    id = remember(parts, NEVER)["id"]
    learn(parts, [run(n, outcome={"status": "failure", "feedback": ALWAYS, "source": "operator"}) for n in range(2)])
    version = parts.playbook("p").version
    assert edit_strategy(parts, "p", id, pattern="Do not retry POST requests.")["conflicts_with"]
    assert edit_strategy(parts, "p", id, pattern=OTHER)["conflicts_with"] == []
    assert in_review(parts) == []
    versions.rollback(parts, "p", version)
    assert in_review(parts) == [ALWAYS, NEVER]


def test_a_verdict_on_what_a_rule_no_longer_says_is_dropped(parts):
    update(parts, ALWAYS, OTHER)
    one, other = strategies(parts)
    late = Checked(one.id, claim_of(one), {other.id: claim_of(other.model_copy(update={"pattern": NEVER}))}, {})
    parts.ledger.commits.commit(parts.playbook("p").id, Commit("judging", edits=[late]))
    assert in_review(parts) == []


def test_a_write_does_not_fail_while_the_judge_is_away_and_the_workers_catch_up(parts, monkeypatch):
    def away(*_):
        raise UnavailableError("the model cannot be loaded")

    with monkeypatch.context() as meanwhile:
        meanwhile.setattr("playbus.models.judge.Judge.compare", away)
        assert "Not checked for conflicts yet: 2 rules" in update(parts, ALWAYS, NEVER)["warnings"][0]
    assert dispatch(parts, managing.WAITING, {"playbook": "p"}) == []
    with workers(parts.settings):
        wait_for(lambda: in_review(parts) == [ALWAYS, NEVER])


def test_a_small_write_is_checked_without_doing_the_work_that_a_large_one_left(parts, monkeypatch):
    with monkeypatch.context() as meanwhile:
        meanwhile.setattr("playbus.service.handles.playbook._CHECKED_AT_ONCE", 1)
        update(parts, ALWAYS, OTHER)
    assert "In conflict" in update(parts, NEVER)["warnings"][0]
    waiting = [entry.strategy.pattern for entry in parts.playbook("p").rules.entries() if entry.unchecked]
    assert sorted(waiting) == sorted([ALWAYS, OTHER])
    with workers(parts.settings):
        wait_for(lambda: not parts.ledger.strategies.unchecked(parts.playbook("p").id, 1))
