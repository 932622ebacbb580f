"""The console, in Chromium, loses no one's work."""

import json
import threading

import pytest
from playwright.sync_api import expect

from playbus.server.console.views import rules as rule_views
from tests.operations import dead_letters, page_writes, pages, upsert
from tests.server.browser.steps import notice, press
from tests.support import erring, run


def go_away_and_back(tab, meanwhile):
    with tab.expect_navigation():
        tab.get_by_role("link", name="History").click()
    meanwhile()
    tab.go_back()


def test_two_tabs_edit_why_a_learned_rule_holds(desk):
    desk.learn(erring(1, 2))
    first, second = (desk.open(f"/strategies/{desk.rules[0].id}/edit") for _ in range(2))
    desk.learn(erring(3))  # evidence is no edit
    for tab, why in ((first, "The bank locks it."), (second, "Audits lock it.")):
        tab.get_by_label("Why").fill(why)
        press(tab, "Save")
    expect(second.get_by_role("alert")).to_contain_text("nothing was saved")
    expect(second.get_by_label("Why")).to_have_value("Audits lock it.")
    expect(second.locator("section")).to_contain_text("The bank locks it.")
    assert desk.rules[0].rationale == "The bank locks it."


def test_a_rule_that_was_typed_before_going_back_overwrites_nothing(desk):
    (id,) = desk.state("Retry once.")
    tab = desk.open(f"/strategies/{id}/edit")
    tab.get_by_label("Rule", exact=True).fill("Retry twice.")
    go_away_and_back(
        tab, lambda: upsert.edit_strategy(desk.parts, desk.name, id, pattern="Never retry.", context="POST")
    )
    expect(tab.get_by_label("Rule", exact=True)).to_have_value("Retry twice.")
    press(tab, "Save")
    expect(tab.locator("section")).to_contain_text("Never retry.")
    assert desk.served == ["Never retry."]

    press(tab, "Save")
    assert (desk.served, desk.rules[0].context) == (["Retry twice."], "POST")
    tab.get_by_role("link", name="Edit").click()
    tab.wait_for_url("**/edit")
    expect(tab.get_by_text("typed earlier")).to_have_count(0)


def test_a_page_that_was_typed_before_going_back_retires_no_rule_of_anothers(desk):
    desk.write("ops", "- One.")
    tab = desk.open("/page/edit?name=ops")
    typed = tab.get_by_label("Markdown").input_value() + "- Mine.\n"
    tab.get_by_label("Markdown").fill(typed)
    go_away_and_back(tab, lambda: desk.write("ops", "- One.\n- Theirs."))
    press(tab, "Save")
    expect(tab.get_by_role("alert")).to_contain_text("nothing was saved")
    expect(tab.get_by_label("Markdown")).to_have_value(typed)
    assert desk.served == ["One.", "Theirs."]


@pytest.mark.parametrize("desk", [True, False], ids=["scripts", "no scripts"], indirect=True)
def test_what_was_typed_outlasts_the_session_and_keeps_its_state(desk):
    (id,) = desk.state("Retry once.")
    tab = desk.open(f"/strategies/{id}/edit")
    tab.get_by_label("Details").fill("Wait first.\n\n- Then retry.")
    desk.context.clear_cookies()
    press(tab, "Save")
    for token in ("mistyped", desk.token):
        tab.get_by_label("Token").fill(token)
        press(tab, "Sign in")
    expect(tab.get_by_role("main")).to_contain_text("Then retry.")
    assert desk.token not in tab.content()
    upsert.edit_strategy(desk.parts, desk.name, id, pattern="Never retry.")
    press(tab, "Send it again")
    expect(tab.get_by_role("alert")).to_contain_text("changed while you were editing")
    press(tab, "Save")
    assert (desk.served, desk.rules[0].body) == (["Never retry."], "Wait first.\n\n- Then retry.")


def test_back_from_the_sign_in_leads_to_what_was_typed(desk):
    tab = desk.open("/add")
    tab.get_by_label("Rule", exact=True).fill("Quote prices in euros.")
    desk.context.clear_cookies()
    press(tab, "Add the rule")
    tab.go_back()
    tab.get_by_label("Token").fill(desk.token)
    press(tab, "Sign in")
    expect(tab.get_by_label("Rule", exact=True)).to_have_value("Quote prices in euros.")


def test_saving_one_settings_form_keeps_the_others_edits(desk):
    tab = desk.open("/settings")
    tab.get_by_label("Description").fill("For the shop")
    tab.get_by_label("Tasks that a rule needs").fill("5")
    tab.get_by_label("New rules wait for approval").check()
    press(tab, "Save")
    expect(tab.get_by_text("typed earlier")).to_have_count(1)
    press(tab, "Save the policies")
    record = desk.parts.playbook(desk.name).record
    assert (record.description, record.policy.min_support, record.policy.review) == ("For the shop", 5, True)
    expect(tab.get_by_text("typed earlier")).to_have_count(0)


def send_twice(tab, button):
    """As a double click does: the first request is carried out, and the browser shows the second's answer."""
    control = tab.get_by_role("button", name=button, exact=True)
    control.evaluate(
        """button => fetch(location.href, {
            method: 'POST', body: new URLSearchParams(new FormData(button.form, button)), redirect: 'manual'
        })"""
    )
    with tab.expect_navigation() as second:
        control.click()
    # The first's notice would show on a refusal too.
    assert second.value.status == 200, tab.get_by_role("main").inner_text()


def test_a_form_that_is_sent_twice_is_carried_out_once(desk):
    (id,) = desk.state("Retry once.")
    tab = desk.open(f"/strategies/{id}/edit")
    tab.get_by_label("Rule", exact=True).fill("Retry twice.")
    send_twice(tab, "Save")
    expect(notice(tab)).to_have_text("Saved.")
    assert desk.parts.playbook(desk.name).version == 2


def test_a_page_that_is_saved_twice_is_said_to_be_saved(desk):
    desk.write("ops", "- One.")
    tab = desk.open("/page/edit?name=ops")
    tab.get_by_label("Markdown").fill(tab.get_by_label("Markdown").input_value() + "- Two.\n")
    send_twice(tab, "Save")
    expect(notice(tab)).to_have_text("Saved: 1 added.")
    assert (desk.served, desk.parts.playbook(desk.name).version) == (["One.", "Two."], 2)


def test_a_slow_form_says_so_and_its_repeat_waits_for_it(desk, monkeypatch):
    entered, loaded, told = [], threading.Event(), rule_views.told
    monkeypatch.setattr(rule_views, "told", lambda *said: entered.append(1) or (loaded.wait(60) and told(*said)))
    tab = desk.open("/add")
    tab.get_by_label("Rule", exact=True).fill("Quote prices in euros.")
    # While a page waits for the next, the test cannot look at it, so its script does the looking and the second click.
    shown = tab.get_by_role("button", name="Add the rule").evaluate(
        """button => new Promise((resolve) => {
            new MutationObserver(() => (button.click(), resolve(document.querySelector('.working').textContent)))
                .observe(document.body, {childList: true});
            button.click();
        })"""
    )
    loaded.set()
    assert "loading a model" in shown
    expect(notice(tab)).to_have_text("Added general-00001.")
    assert entered == [1]


def test_a_dead_letter_is_laid_out_and_replayed_once(desk):
    desk.learn([run("broken", task="")])
    (letter,) = dead_letters.list_letters(desk.parts)
    tab = desk.open(f"/pipeline/letters/{letter['id']}")
    record = tab.get_by_label("Record").input_value()
    assert '\n  "task": ""' in record
    tab.get_by_label("Record").fill(json.dumps(json.loads(record) | {"task": "Mended"}))
    send_twice(tab, "Replay")
    expect(notice(tab)).to_contain_text("Replayed")


def test_each_version_of_a_page_reads_as_it_was_written(desk):
    tab = desk.open("/page/edit")
    tab.get_by_label("Name").fill("ops")
    table, code = "## Limits\n\n| a |\n|---|\n| 10 |", "## Commands\n\n```sh\nmake\n```"
    tab.get_by_label("Markdown").fill(f"- Drain.\n- Stop.\n- Start.\n\n{table}\n\n{code}\n\n## Notes")
    press(tab, "Save")
    article = tab.get_by_role("article")
    expect(article.get_by_role("heading")).to_have_text(["ops", "Limits", "Commands", "Notes"])
    assert [article.inner_text().count(heading) for heading in ("Limits", "Commands")] == [1, 1]
    assert "Notes" not in desk.served

    desk.write("ops", "- Stop.\n- Start.")
    tab.get_by_role("link", name="Edit the page").click()
    tab.get_by_label("Markdown").fill("- Start.\n- Stop.")
    press(tab, "Save")
    expect(notice(tab)).to_have_text("Saved its new order and headings.")
    for version, steps in {1: ["Drain", "Stop", "Start"], 2: ["Stop", "Start"], 3: ["Start", "Stop"]}.items():
        tab.get_by_role("link", name=f"v{version}", exact=True).click()
        tab.wait_for_url(f"**version={version}")
        expect(article.get_by_role("listitem")).to_contain_text(steps)


def test_a_deleted_page_has_its_whole_history(desk):
    for number in range(11):
        desk.write("ops", f"- Wait {number} minutes.")
    page_writes.delete_page(desk.parts, desk.name, page="ops")
    tab = desk.open("/pages")
    tab.get_by_role("link", name="ops").click()
    expect(tab.get_by_text("This page has been deleted")).to_be_visible()
    tab.get_by_role("link", name="Next").click()
    tab.get_by_role("link", name="v1", exact=True).click()
    expect(tab.get_by_role("article")).to_contain_text("Wait 0 minutes.")


def test_a_refused_name_of_a_page_can_be_changed(desk):
    desk.write("ops", "- Theirs.")
    tab = desk.open("/page/edit")
    tab.get_by_label("Markdown").fill("- Mine.")
    for name in ("ops", "ops-2"):
        tab.get_by_label("Name").fill(name)
        press(tab, "Save")
    assert [page["page"] for page in pages.list_pages(desk.parts, desk.name)] == ["ops", "ops-2"]
    assert sorted(desk.served) == ["Mine.", "Theirs."]
