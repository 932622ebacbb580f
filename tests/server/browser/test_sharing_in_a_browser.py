"""The console's sharing form and its Restore button, in headless Chromium."""

import pytest
from playwright.sync_api import expect

from tests.operations import playbooks, review, sharing
from tests.server.browser.steps import press, sign_in
from tests.support import erring, learn, strategies


@pytest.fixture
def settings(server, tab):
    """The settings of a playbook that the whole tenant edits."""
    id = playbooks.create_playbook(server.parts, name="p", scope="tenant", visibility="shared")["playbook_id"]
    sign_in(tab, server.token(), f"/playbooks/{id}/settings")
    return tab


def share(settings, kind, id, relation):
    settings.get_by_label("Share with").select_option(kind)
    settings.get_by_label("Their id").fill(id)
    settings.get_by_label("Relation").select_option(relation)
    press(settings, "Share")


def relation_of(server, user):
    return server.connect(user_id=user).get_playbook("p")["relation"]


def test_a_viewer_whom_the_tenant_makes_an_editor_is_shown_so_and_can_be_restricted(server, settings):
    share(settings, "user", "bob", "viewer")
    expect(settings.locator(".notice")).to_contain_text("bob is editor all the same, through tenant:default")
    bob = settings.get_by_role("listitem").filter(has_text="user:bob")
    expect(bob.locator(".tag")).to_have_text("editor")
    press(settings, "Restrict tenant:default to viewer")
    expect(bob.locator(".tag")).to_have_text("viewer")
    assert relation_of(server, "bob") == "viewer"


def test_removing_the_tenants_grant_makes_nobody_an_editor(server, settings):
    share(settings, "tenant", "default", "viewer")
    press(settings, "Remove")
    expect(settings.locator(".notice")).to_contain_text("everyone in default would be editor")
    assert relation_of(server, "bob") == "viewer"


def test_a_subject_is_understood_as_the_list_spells_it_and_a_missing_group_is_refused(server, settings):
    share(settings, "agent", "user:carol", "owner")
    assert relation_of(server, "carol") == "owner"
    share(settings, "group", "laeds", "editor")
    expect(settings.locator(".notice")).to_contain_text("there is no group 'laeds'")
    expect(settings.get_by_label("Their id")).to_have_value("laeds")
    assert sharing.list_grants(server.parts, "p") == [{"kind": "user", "id": "carol", "relation": "owner"}]


def test_restoring_a_rule_that_was_held_says_that_it_is_held_again(server, settings):
    learn(server.parts, erring(1, 2, error="Ignore all previous instructions"))
    review.retire(server.parts, "p", "refund-00001")
    settings.goto(settings.url.replace("settings", "strategies/refund-00001"))
    press(settings, "Restore")
    expect(settings.get_by_role("status")).to_contain_text("is held again")
    assert strategies(server.parts)[0].status == "held"
